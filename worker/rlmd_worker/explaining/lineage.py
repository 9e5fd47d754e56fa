"""Each output's inputs and columns, read from the script. The model is never asked."""

import ast
import re

from rlmd.contract.events import RunPrepared
from rlmd.contract.explanation import Lineage
from rlmd.contract.handles import find_handles, variable_of
from rlmd.contract.history import History
from rlmd.contract.sources import DatabaseTableSource, FileSource, FolderSource, TableSource
from rlmd_formats.registry import format_of
from rlmd_worker.engine.code import parse, submit_calls
from rlmd_worker.explaining.flow import Flow, Origin

NO_INPUT = "The script does not compute it from an input, so it may have been typed in."
DYNAMIC = "The script runs code, or finds files, that cannot be known without running it."
INTERRUPTED = "A cell ran out of time, and what it had computed is not in the script."
UNNAMED = "The script may use further columns, which it picks by position or takes all at once."


def lineage_of(script: str, history: History) -> dict[str, Lineage]:
    [prepared], outputs = history.all(RunPrepared), list(history.spec.outputs)
    names = {name: name for name in (*history.spec.inputs, *find_handles(history.spec.inputs))}
    names |= {each.name: each.input for each in _copied(prepared)}
    files = {file.name for file in history.accepted.files} if history.accepted else set()
    flow = Flow(names, files | {name.rpartition("/")[2] for name in files})
    statements = parse(script).body
    for statement in statements:
        flow.follow(statement)
    # The script ends with what submitted. Within a condition or a function, all of that counts.
    whole = flow.origin_of(statements[-1]) if statements else Origin()
    given = _given_to_submit(statements[-1], outputs) if statements else {}
    return {
        output: _lineage(flow.origin_of(given[output]) if output in given else whole, history)
        for output in outputs
    }


def _copied(prepared: RunPrepared) -> list[FileSource | FolderSource]:
    return [each for each in prepared.sources if isinstance(each, FileSource | FolderSource)]


def _given_to_submit(statement: ast.stmt, outputs: list[str]) -> dict[str, ast.expr]:
    """The expression of each output, where the call shows it."""
    if not (isinstance(statement, ast.Expr) and (calls := submit_calls(statement))):
        return {}
    arguments, keywords = calls[0].args, calls[0].keywords
    if any(isinstance(each, ast.Starred) for each in arguments):
        return {}
    if len(arguments) == 1 and len(outputs) > 1 and not keywords:
        if not isinstance(fields := arguments[0], ast.Dict):
            return {}
        pairs = zip(fields.keys, fields.values, strict=True)
        return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}
    named = {keyword.arg: keyword.value for keyword in keywords if keyword.arg}
    return dict(zip(outputs, arguments, strict=False)) | named


def _lineage(origin: Origin, history: History) -> Lineage:
    [prepared] = history.all(RunPrepared)
    words = set(map(_plain, origin.words))
    tables = {
        where: columns
        for where, columns in prepared.columns.items()
        if origin.inputs & {where, variable_of(where)}
    }
    files = {each.input for each in _copied(prepared)}
    columns: dict[str, None] = {}
    reasons = []
    for where, known in tables.items():
        found = _of_file(known, words) if where in files else _of_source(known, words)
        columns |= dict.fromkeys(found)
        if not found:
            reasons.append(f"The script names no column of {where}, so it may use any or none.")
    reasons += _undescribed(origin, history, words)
    reasons += [UNNAMED] if origin.has_unnamed_columns and columns else []
    reasons += [DYNAMIC] if origin.is_dynamic else []
    reasons += [NO_INPUT] if not origin.inputs and not origin.is_dynamic else []
    if any(turn.cell and turn.cell.ending == "timeout" for turn in history.attempt_turns):
        reasons.append(INTERRUPTED)
    unknown = " ".join(reasons[:3]) or None
    return Lineage(inputs=sorted(origin.inputs), columns=list(columns), unknown=unknown)


def _of_file(known: dict[str, str], words: set[str]) -> list[str]:
    """A workbook's columns are known as `sheet!column`, and a folder's as `pattern!column`."""
    names = [name if _plain(name) in words else name.partition("!")[2] for name in known]
    return [name for name in names if name and _plain(name) in words]


def _of_source(known: dict[str, str], words: set[str]) -> list[str]:
    """A lakehouse's are known as `table.column`, and many of its tables may share a name."""
    named = [name for name in known if _plain(name.rpartition(".")[2]) in words]
    of_named_tables = [name for name in named if _plain(name.split(".")[-2:][0]) in words]
    return of_named_tables or named


def _undescribed(origin: Origin, history: History, words: set[str]) -> list[str]:
    """Tables whose columns the first prompt did not list."""
    [prepared] = history.all(RunPrepared)
    names = []
    for source in history.sources:
        if not origin.inputs & {source.input, variable_of(source.input)}:
            continue
        known = prepared.columns.get(source.input, {})
        if (
            isinstance(source, TableSource | DatabaseTableSource)
            and _plain(source.name.rpartition(".")[2]) in words
        ):
            is_described = any(name.startswith(f"{source.name}.") for name in known)
            names += [] if is_described else [source.name]
        elif isinstance(source, FileSource) and (not known or source not in prepared.sources):
            kind = format_of(source.name)
            names += [source.name] if kind.may_hold_tables and not kind.is_document else []
    return [f"The columns of {', '.join(names[:5])} are not known."] if names else []


def _plain(name: str) -> str:
    """Scripts often tidy names first, so that `Order Date` becomes `order_date`."""
    return re.sub(r"[\W_]+", "", name).casefold() or name
