"""What rlmd itself knows that could change a run's answer."""

import re
from collections import Counter
from collections.abc import Iterator

from rlmd.contract.events import RunPrepared, SandboxRebuilt
from rlmd.contract.explanation import Explanation, RunWarning
from rlmd.contract.handles import variable_of
from rlmd.contract.history import History
from rlmd.contract.sources import FileSource, FolderSource
from rlmd.contract.workbooks import Listing
from rlmd_formats.wording import first_few, quoted
from rlmd_worker.checks import failed_calls
from rlmd_worker.checks.second_opinion import dissent
from rlmd_worker.checks.stand_in_use import misused_column
from rlmd_worker.engine.remarks import remarks_of_conversation
from rlmd_worker.recipes.reach import Reach

MAX_WARNINGS = 50
LISTED = 5
_READ_BY_RLMD = re.compile(r"(?<![\w\[\]'\"])([\w\[\]'\"]*)\.(?:tables?|text)\(")
_OTHER_READERS = re.compile(r"\b(?:read|scan)_\w+\(|\bopen\(|load_workbook|ExcelFile|duckdb")


def warnings_of(history: History, explanation: Explanation | None) -> list[RunWarning]:
    remarks = remarks_of_conversation(history)
    of_cells = [warning for each in remarks for warning in each.warnings]
    if explanation:
        of_cells = [
            *_of_folders(history, explanation),
            *_with_files_read_otherwise(history, explanation, of_cells),
        ]
    found = [*_of_submission(history), *_of_rebuilds(history), *_of_memory(history)]
    found += [*_of_outdated_inputs(history), *of_cells]
    if (prepared := history.last(RunPrepared)) and prepared.masked:
        found += prepared.masked.warnings
        script = explanation.script if explanation else ""
        if column := misused_column(script, prepared.masked.columns.values()):
            message = (
                f"The script sorts, compares or searches the masked column {column!r}. "
                "It did so on stand-ins, so any order or match that comes from it is arbitrary."
            )
            found.append(RunWarning(code="stand_in_use", message=message))
    unique = list({warning.message: warning for warning in found}.values())
    if len(unique) > MAX_WARNINGS:
        message = f"There are at least {len(unique) - MAX_WARNINGS:,} more warnings."
        return [*_of_each_code(unique), RunWarning(code="more_warnings", message=message)]
    return unique


def _of_each_code(warnings: list[RunWarning]) -> list[RunWarning]:
    """The codes take turns, so that one which many files share cannot hide a rare one."""
    seen: Counter[str] = Counter()
    turns = []
    for place, warning in enumerate(warnings):
        seen[warning.code] += 1
        turns.append((seen[warning.code], place))
    return [warnings[place] for place in sorted(at for _, at in sorted(turns)[:MAX_WARNINGS])]


def _is_used(where: str, explanation: Explanation) -> bool:
    names = {where, variable_of(where)}
    return any(names.intersection(each.inputs) for each in explanation.lineage.values())


def _used_folders(prepared: RunPrepared, explanation: Explanation) -> list[FolderSource]:
    folders = [each for each in prepared.sources if isinstance(each, FolderSource)]
    return [each for each in folders if _is_used(each.input, explanation)]


def _of_folders(history: History, explanation: Explanation) -> Iterator[RunWarning]:
    [prepared] = history.all(RunPrepared)
    for folder in _used_folders(prepared, explanation):
        if folder.left_out:
            names = quoted(folder.left_out, LISTED)
            message = f"{folder.input}: left out, as links or not plain files: {names}."
            yield RunWarning(code="files_left_out", message=message)
        reach = Reach(explanation.script)
        for copies in prepared.copies.get(folder.input, []):
            if len(read := list(filter(reach.covers, copies))) > 1:
                message = (
                    f"{read[-1]}: it has the same content as {quoted(read[:-1], LISTED)}, "
                    "so its rows may have been counted more than once."
                )
                yield RunWarning(code="exact_copies", message=message)


def _of_memory(history: History) -> Iterator[RunWarning]:
    if (prepared := history.last(RunPrepared)) and (left_out := prepared.left_out):
        message = f"The prompt had no room for {first_few(left_out, LISTED)}."
        yield RunWarning(code="memory_left_out", message=message)


def _of_outdated_inputs(history: History) -> Iterator[RunWarning]:
    for where in (at for each in history.all(RunPrepared) for at in each.outdated_inputs):
        message = (
            f"{where}: the file has changed, and this answer uses it as it was first read. "
            "Start a new run to use today's."
        )
        yield RunWarning(code="input_outdated", message=message)


def _of_submission(history: History) -> Iterator[RunWarning]:
    if not (accepted := history.accepted):
        return
    # A follow-up inherits the variables that an earlier run's failed calls left incomplete.
    for check in (c for run in history.chain if run.accepted for c in run.accepted.checks):
        if check.name == failed_calls.NAME and check.message:
            yield RunWarning(code="failed_calls", message=check.message)
    for other in dissent(history, accepted.payload):
        message = f"One blind solution agrees with this answer, but another gave {other}."
        yield RunWarning(code="solutions_differed", message=message)
    for report in accepted.workbooks:
        for code, listing, text in (
            ("left_for_excel", report.left_for_excel, "formulas are blank until Excel opens it"),
            ("formula_errors", report.new_errors, "formulas now give an error"),
            ("workbook_losses", report.losses, "parts of the original were left out on purpose"),
            ("unmoved_references", report.unmoved_references, "INDIRECT did not follow a move"),
        ):
            if listing.total:
                yield RunWarning(code=code, message=f"{report.name}: {text}: {_few(listing)}")


def _of_rebuilds(history: History) -> Iterator[RunWarning]:
    began = history.attempt.number if history.attempt else 0
    if any(each.differences for each in history.all(SandboxRebuilt) if each.number > began):
        message = (
            "The run was restarted, and some of its steps came out differently the second time. "
            "The model was told, but running the script again may not give the same answer."
        )
        yield RunWarning(code="rebuild_differed", message=message)


def _with_files_read_otherwise(
    history: History, explanation: Explanation, of_cells: list[RunWarning]
) -> list[RunWarning]:
    """The preview found something, such as a row of totals, and the code went round the reader."""
    [prepared] = history.all(RunPrepared)
    names = {each.input: each.name for each in prepared.sources if isinstance(each, FileSource)}
    read = set(_READ_BY_RLMD.findall(explanation.script))
    used = {at: name for at, name in names.items() if _is_used(at, explanation) and at not in read}
    goes_round = not read or _OTHER_READERS.search(explanation.script)
    for folder in _used_folders(prepared, explanation) if goes_round else ():
        start, reach = f"{folder.input}/", Reach(explanation.script)
        files = {at: at.removeprefix(start) for at in prepared.warnings if at.startswith(start)}
        # A cell lists only so many of a kind, so one that is not listed may have been read well.
        reported = Counter(each.code for each in of_cells if read - names.keys())
        used |= {
            at: name
            for at, name in files.items()
            if reach.covers(name)
            and any(reported[each.code] < MAX_WARNINGS for each in prepared.warnings[at])
        }
    found = list(of_cells)
    for where, warnings in prepared.warnings.items():
        if where not in used:
            continue
        start = f"{used[where]}: "
        # As in `for file in files: file.table()`, where the script does not show which file it is.
        if read - names.keys() and any(each.message.startswith(start) for each in of_cells):
            continue
        # A cell that only looked at the file set nothing aside from the answer.
        found = [
            each for each in found if each.message not in (start + w.message for w in warnings)
        ]
        for warning in warnings:
            message = (
                f"{start}the code read this file in its own way, and may have missed "
                f"what rlmd's reader found. {warning.message}"
            )
            found.append(RunWarning(code=warning.code, message=message))
    return found


def _few(listing: Listing[str]) -> str:
    shown = ", ".join(listing.items[:LISTED])
    return f"{shown} and {listing.total - LISTED:,} more" if listing.total > LISTED else shown
