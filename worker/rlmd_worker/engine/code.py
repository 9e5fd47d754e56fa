"""What every reader of a cell's code needs. None of them runs it."""

import ast
import re

from rlmd.contract.history import Turn
from rlmd.contract.syntax import UNPARSABLE, parse_python

_TABLES = re.compile(
    r'(?i)(?:\b(?:from|join|pivot|unpivot|summarize)|@)\s*((?:"?\w+"?(?:\s+as)?(?:\s+\w+)?\s*,\s*)*"?\w+)'
)


def parse(code: str | None) -> ast.Module:
    """An empty module for code that does not parse."""
    try:
        return parse_python(code or "")
    except UNPARSABLE:
        return ast.Module([], [])


def submit_calls(tree: ast.AST) -> list[ast.Call]:
    return calls_of("SUBMIT", tree)


def calls_of(name: str, tree: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and called(node) == name]


def called(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def names_used(node: ast.AST) -> set[str]:
    """Words in SQL count too, since DuckDB finds a DataFrame by its variable's name."""
    names = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store):
            names.add(part.id)
        elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
            names.add(part.target.id)
        elif isinstance(part, ast.Constant) and isinstance(part.value, str):
            for tables in _TABLES.findall(part.value):
                names.update(re.findall(r'(?:^|,)\s*"?(\w+)', tables))
    return names


def line_stopped_at(turn: Turn) -> int | None:
    """The line of its own code at which an error or an interrupt ended the turn's cell."""
    error = turn.cell.error if turn.cell else None
    found = re.search(rf'<turn {turn.number}>", line (\d+)', error or "")
    return int(found[1]) if found else None
