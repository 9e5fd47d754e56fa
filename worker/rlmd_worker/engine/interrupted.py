"""A cell that timed out, as a follow-up runs it: only up to the statement that was interrupted."""

import ast
from collections.abc import Iterable

from rlmd.contract.history import Turn
from rlmd_worker.engine.code import line_stopped_at, parse

_FILLING = {"append", "extend", "insert", "add", "update", "setdefault", "write"}


def code_that_finished(turn: Turn) -> str:
    finished, _ = _split(turn)
    last_line = finished[-1].end_lineno if finished else 0
    return "\n".join((turn.reply.code or "").split("\n")[:last_line])


def half_done_and_read(turn: Turn, later: Iterable[Turn]) -> list[str]:
    """The variables that the interrupted block was filling, and that later cells went on with."""
    _, unfinished = _split(turn)
    half_done = {name for s in unfinished[:1] if hasattr(s, "body") for name in _changed(s)}
    read: set[str] = set()
    for statement in (each for cell in later for each in parse(cell.reply.code).body):
        read |= half_done & _read(statement)
        half_done -= _names(statement, ast.Store)
    return sorted(read)


def _split(turn: Turn) -> tuple[list[ast.stmt], list[ast.stmt]]:
    statements, line = parse(turn.reply.code).body, line_stopped_at(turn) or 0
    count = sum((each.end_lineno or 0) < line for each in statements)
    return statements[:count], statements[count:]


def _changed(block: ast.stmt) -> set[str]:
    names = _names(block, ast.Store)
    for node in ast.walk(block):
        match node:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                names |= _names(node.value, ast.Load)
            case ast.Attribute(attr=method) if method in _FILLING:
                names |= _names(node.value, ast.Load)
    return names


def _read(statement: ast.stmt) -> set[str]:
    """A loop is taken to read the names that it sets only after setting them."""
    nodes, read = list(ast.walk(statement)), _names(statement, ast.Load)
    for loop in (each for each in nodes if isinstance(each, ast.For | ast.comprehension)):
        read -= _names(loop, ast.Store)
    added_to = (each.target for each in nodes if isinstance(each, ast.AugAssign))
    return read | {each.id for each in added_to if isinstance(each, ast.Name)}


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, use)}
