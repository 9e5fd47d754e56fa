"""Cutting a run's cells down to the one script that makes its answer."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlmd.contract.history import History, Turn
from rlmd_worker.engine.code import called, calls_of, line_stopped_at, names_used, parse
from rlmd_worker.engine.remarks import restated_turns, reversed_choices

_LOOKING = {
    "print",
    "pprint",
    "display",
    "head",
    "tail",
    "info",
    "describe",
    "show",
    "value_counts",
}
_LOOKING |= {"len", "type", "list", "dir", "sorted", "sum", "unique", "nunique", "mean", "tolist"}
# Their results may go unused, but the script would not be the same without them.
_ACTING = {"publish", "stage", "save", "write", "write_text", "write_bytes", "write_rows", "pop"}
_ACTING |= {"to_csv", "to_excel", "to_parquet", "savefig", "execute", "sql", "register", "next"}
_ACTING |= {"create_sheet", "cell", "plot", "subplots", "figure", "fit", "copy", "readline"}
_ACTING |= {"add_paragraph", "add_heading", "add_table", "add_picture", "add_slide", "add_run"}
_ACTING |= {"bar", "barh", "hist", "scatter", "pie"}
_ACTING |= {"ASSUME", "CITE", "ABSTAIN", "write_table"}


@dataclass(frozen=True)
class Statement:
    """A top-level statement of a cell, with its text."""

    node: ast.stmt
    text: str


def script_of(history: History, is_retyped: Callable[[ast.Constant], bool]) -> str:
    """Without what only looked around, what nothing uses, and asserts about this data alone."""
    turns = history.attempt_turns
    restated = restated_turns(history)
    undone = {each.text for each in reversed_choices(history)}
    submitting = {"SUBMIT"}
    statements = [
        each
        for turn in turns
        for each in statements_run(turn, turn is turns[-1], submitting)
        if not (_only_assumes(each.node) and (turn.number in restated or _says(each.node, undone)))
    ]
    needed: set[str] = set()
    # A function may use a name that is set after its definition.
    lasting = {name for s in statements if _defines_code(s.node) for name in names_used(s.node)}
    own = {name for s in statements for name in _functions_defined_by(s.node)}
    kept = []
    for statement in reversed(statements):
        node = statement.node
        # What the run's own functions and tools do besides returning a value is unknown.
        acts = _acts(node, {*own, *history.spec.tools}) and not _defines_code(node)
        if (_only_looks(node) and not acts) or (
            isinstance(node, ast.Assert) and _fits_this_data(node, is_retyped)
        ):
            continue
        if (bound := bound_by(node)) is not None:
            if not (bound & (needed | lasting) or acts or _acts(node, _ACTING)):
                continue
            needed -= bound
        needed |= names_used(node)
        kept.append(statement)
    kept.reverse()
    imports = dict.fromkeys(s.text for s in kept if isinstance(s.node, ast.Import))
    lines = [s.text for s in kept if s.text not in imports]
    # An import that follows a change of the search path must stay where it is.
    if any("sys.path" in line for line in lines):
        return "\n".join(s.text for s in kept) + "\n"
    return "\n".join([*imports, *([""] if imports else []), *lines]) + "\n"


def statements_run(turn: Turn, is_last: bool, submitting: set[str]) -> list[Statement]:
    """What really ran: a cell stops at its error or its SUBMIT, and keeps what it had set.

    `submitting` gains the names of the cell's functions that submit.
    """
    code, cell = turn.reply.code or "", turn.cell
    if cell is None or cell.ending not in ("ok", "error"):
        return []
    failed_at = line_stopped_at(turn)
    if cell.error and not failed_at:
        return []
    last_line = failed_at - 1 if failed_at else len(code)
    found, lines = [], code.encode(errors="replace").splitlines()
    nodes, submits = parse(code).body, []
    for node in nodes:
        if _defines_code(node) and any(called(call) in submitting for call in _calls(node)):
            submitting |= bound_by(node) or set()
        elif turn.submission and any(called(call) in submitting for call in _calls(node)):
            submits.append(node)
    # One within a condition need not have run, unless it is the last.
    end = next(
        (each for each in submits if isinstance(each, ast.Expr) or each is submits[-1]), None
    )
    for node in nodes:
        if (node.end_lineno or 0) > last_line:
            break
        if node in submits and not is_last:
            if not isinstance(node, ast.Expr):
                rest = _Unsubmitted(submitting).visit(node)
                found.append(Statement(rest, ast.unparse(rest)))
            if node is end:
                break
            continue
        text = ast.unparse(node) if getattr(node, "decorator_list", None) else _source(node, lines)
        above = lines[node.lineno - 2].decode() if node.lineno > 1 and not node.col_offset else ""
        found.append(Statement(node, f"{above}\n{text}" if above.startswith("#") else text))
        if node is end and isinstance(node, ast.Expr):
            break  # After a condition, other data may need what follows, such as an ABSTAIN.
    return found


def _source(node: ast.stmt, lines: list[bytes]) -> str:
    """`ast.get_source_segment` would split the whole cell again for each statement."""
    own = lines[node.lineno - 1 : node.end_lineno]
    own[-1] = own[-1][: node.end_col_offset]
    return b"\n".join(own)[node.col_offset :].decode()


class _Unsubmitted(ast.NodeTransformer):
    """Takes a rejected submission out of the block that holds it."""

    def __init__(self, submitting: set[str]) -> None:
        self._submitting = submitting

    def visit(self, node: ast.AST) -> Any:
        is_simple = isinstance(node, ast.Expr | ast.Assign)
        if is_simple and any(called(call) in self._submitting for call in _calls(node)):
            return ast.Pass()
        return self.generic_visit(node)


def _says(node: ast.stmt, texts: set[str]) -> bool:
    return any(isinstance(each, ast.Constant) and each.value in texts for each in ast.walk(node))


def _only_assumes(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return all(map(_only_assumes, node.body + node.orelse))
    return isinstance(node, ast.Expr) and bool(calls_of("ASSUME", node))


def _acts(node: ast.AST, names: set[str]) -> bool:
    calls = _calls(node)
    in_place = any(keyword.arg == "inplace" for call in calls for keyword in call.keywords)
    return in_place or any(called(call) in names for call in calls)


def _functions_defined_by(node: ast.stmt) -> set[str]:
    is_lambda = isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda)
    return (bound_by(node) or set()) if is_lambda or _defines_code(node) else set()


def _only_looks(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=value):
            outermost = value.elts if isinstance(value, ast.Tuple) else [value]
            acts = _acts(value, {*_ACTING, "SUBMIT"} - {"sql"})
            calls = [each for each in outermost if isinstance(each, ast.Call | ast.Await)]
            return not acts and all(
                isinstance(c, ast.Call) and called(c) in _LOOKING for c in calls
            )
        case ast.For() | ast.If():
            return all(map(_only_looks, node.body + node.orelse))
    return False


def _fits_this_data(node: ast.Assert, is_retyped: Callable[[ast.Constant], bool]) -> bool:
    """Such as `assert len(rows) == 12`, which next month's file would fail."""
    exact = any(isinstance(each, ast.Eq) for each in ast.walk(node.test))
    constants = [each for each in ast.walk(node.test) if isinstance(each, ast.Constant)]
    counts = any(type(each.value) is int and each.value > 1 for each in constants)
    return (exact and counts) or any(map(is_retyped, constants))


def bound_by(node: ast.stmt) -> set[str] | None:
    """The names that a statement sets, or None if it may do more than that."""
    match node:
        case ast.Import(names=names) | ast.ImportFrom(names=names) if names[0].name != "*":
            if any("." in each.name and not each.asname for each in names):
                return None
            return {each.asname or each.name for each in names}
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Assign(targets=targets):
            parts = [part for target in targets for part in ast.walk(target)]
            if not any(isinstance(part, ast.Subscript | ast.Attribute) for part in parts):
                return {part.id for part in parts if isinstance(part, ast.Name)}
    return None


def _defines_code(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)


def _calls(node: ast.AST) -> list[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call)]
