"""The figures that a run's code typed, and so may have put into a document."""

import ast
import re
from collections.abc import Iterable

from rlmd_worker.checks.figures import figures_in, is_commonplace
from rlmd_worker.checks.literals import WRAPPERS
from rlmd_worker.engine.code import called

_SQL = re.compile(
    r"(?is)^\s*(?:select|create|with\s+\w+\s+as)\b.*\bfrom\b"
    r"""|\b(?:where|and|having)\s+[\w."]+\s*(?:[<>=]+|between)\s*\d"""
)
_NAMED_BY_NUMBER = re.compile(
    r"\b(?:[A-Z&]{2,}|Form|Rule)[ -]\d+\b(?![.,]\d)"
    r"|\b(?:Section|Article|Clause|Table|Figure) \d{1,3}(?:\.\d\d?)*\b(?![.,]\d)"
    r"|\b\d\d?\.\d\d?\.(?:\d\d){1,2}\b"  # A date.
    r"|(?m:^[#* ]*[1-9](?:\.[1-9])+\.? (?![MB]illion)(?=[A-Z][a-z]))"  # A heading.
)
_CURRENCIES = ("USD", "EUR", "GBP", "CHF", "JPY", "INR", "CAD", "AUD")
_HANDING_ON = {*WRAPPERS, "append", "extend", "update", "dumps", "render", "substitute", "get"}


def without_names(text: str) -> str:
    """`ISO 9001` is no figure, but `EUR 9001` is."""
    return _NAMED_BY_NUMBER.sub(lambda m: m[0] if m[0].startswith(_CURRENCIES) else "", text)


def copied_into(pages: list[str], typed: Iterable[float]) -> list[float]:
    """The typed figures that a document shows, perhaps rounded or as a percentage."""
    written = {figure for page in pages for figure in figures_in(without_names(page))}
    written = {figure for figure in written if not is_commonplace(figure)}

    def spellings(figure: float) -> set[float]:
        scaled = [figure, figure * 100] if figure < 1 else [figure]
        rounded = {round(each, decimals) for each in scaled for decimals in range(7)}
        return {figure, *(each for each in rounded if each >= 1)}

    return sorted(each for each in typed if not is_commonplace(each) and spellings(each) & written)


class TypedFigures:
    """Collects the figures of literals, apart from those that steer a computation or a layout."""

    def __init__(self) -> None:
        self._typed: set[float] = set()
        self._steering: set[float] = set()
        self._variables: dict[str, set[float]] = {}
        self._steering_variables: set[str] = set()

    def read(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            for node in ast.walk(statement):
                match node:
                    case ast.Constant(value=str(text)):
                        found = self._steering if _SQL.search(text) else self._typed
                        found.update(figures_in(without_names(text)))
                    case ast.Constant(value=value):
                        self._typed.update(figures_in(value))
                    case ast.Assign(targets=[ast.Name(id=name)], value=value):
                        self._variables.setdefault(name, set()).update(_numbers(value))
                    case ast.Compare() if not isinstance(statement, ast.Assert):
                        self._steer([node.left, *node.comparators])
                    case ast.BinOp(op=ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Pow()):
                        self._steer([node.left, node.right])
                    case ast.Call(args=[ast.Constant(value=str(text)), *_]) if (
                        called(node) == "query"
                    ):
                        self._steering.update(figures_in(text))
                    case ast.Call() if _is_of_a_library(node):
                        self._steer([*node.args, *(each.value for each in node.keywords)])

    @property
    def figures(self) -> set[float]:
        through_variables = (self._variables.get(name, ()) for name in self._steering_variables)
        return self._typed.difference(self._steering, *through_variables)

    def _steer(self, operands: list[ast.expr]) -> None:
        for operand in operands:
            self._steering.update(_numbers(operand))
            if isinstance(operand, ast.Name):
                self._steering_variables.add(operand.id)


def _is_of_a_library(call: ast.Call) -> bool:
    """Such as `between(250, 750)` or `Inches(6.5)`, whose numbers are settings."""
    name = called(call)
    is_method_or_class = isinstance(call.func, ast.Attribute) or name.istitle() or "RGB" in name
    return is_method_or_class and name not in _HANDING_ON


def _numbers(node: ast.expr) -> list[float]:
    """Those of a number, or of a flat list such as the edges of bins."""
    items = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
    values = [each.value for each in items if isinstance(each, ast.Constant)]
    return list(figures_in([each for each in values if not isinstance(each, str)]))
