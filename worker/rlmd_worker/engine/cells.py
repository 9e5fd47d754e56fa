"""Running cells in a sandbox whose state is always its inputs plus the logged cells."""

import contextvars
import json
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rlmd.contract.events import CellFinished, SandboxRebuilt, SubmissionChecked
from rlmd.contract.history import History, Turn
from rlmd.contract.plain_words import is_same
from rlmd.contract.results import SURVIVED, last_error_line
from rlmd.errors import SandboxUnavailable
from rlmd_confined.cell.clip import clip
from rlmd_worker.engine.interrupted import code_that_finished, half_done_and_read
from rlmd_worker.engine.ports import CellResult, Log, Workspace
from rlmd_worker.engine.prompts import shown_answer

# A SIGKILL from outside says nothing about the cell, until it keeps coming.
KILLED_TRIES = 3
SHOWN_CHARACTERS = 600
AS_AT_FIRST = "Your cells again give what they printed the first time."


@dataclass(frozen=True)
class _LoggedCell:
    """A cell to run again."""

    turn: Turn
    request: int | None
    """Its run's place in the conversation, if that is an earlier run."""
    later: list[Turn]
    """The turns of its run that came after it."""

    @property
    def label(self) -> str:
        return f"Turn {self.turn.number}" + (f" of request {self.request}" if self.request else "")

    @property
    def is_cut_short(self) -> bool:
        """Or every follow-up would sit out the same timeout."""
        return bool(self.request and self.turn.cell and self.turn.cell.ending == "timeout")

    @property
    def code(self) -> str:
        return code_that_finished(self.turn) if self.is_cut_short else self.turn.reply.code or ""

    def difference_in(self, again: CellResult) -> str | None:
        logged, submission = self.turn.cell, self.turn.submission
        if self.is_cut_short and (names := half_done_and_read(self.turn, self.later)):
            return (
                f"ran out of time, and its work on {', '.join(names)} is missing now, "
                "so what later turns computed from that may be wrong."
            )
        if self.is_cut_short or logged is None:
            return again.error and f"failed this time: {last_error_line(again.error)}"
        if difference := _difference(logged, again):
            return difference
        if self.request and submission and not _submits_the_same(submission, again.payload or {}):
            return f"submitted something else: {shown_answer(again.payload)}"
        return None


class Cells:
    """Runs a run's cells, and rebuilds their sandbox when it is gone."""

    def __init__(self, log: Log, workspace: Workspace, stand_alone: bool, hold_back: bool) -> None:
        self._stand_alone, self._hold_back = stand_alone, hold_back
        self._log = log
        self._workspace = workspace
        self._left_out: dict[str, str] = {}
        self._attempt = log.history.attempt

    def run(self, turn: int, code: str) -> tuple[CellFinished, CellResult] | None:
        """None if the cell must not run, as it was written for values that have since changed."""
        for _ in range(KILLED_TRIES):
            self.restore()
            if self._hold_back and self._log.history.untold_differences:
                return None
            started = time.monotonic()
            result = self._workspace.run_cell(code, turn)
            if result.ending != "killed":
                break
        finished = CellFinished(
            turn=turn,
            ending=result.ending,
            output=result.output,
            error=result.error,
            remarks=result.remarks,
            abstention=result.abstention,
            seconds=time.monotonic() - started,
        )
        return finished, result

    def restore(self) -> None:
        """Have a live sandbox, by running the logged cells again if the last one is gone."""
        if rebuilt := self._rebuild():
            self._log.append(rebuilt)

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """The same, on another thread, while the caller waits for something else."""
        with ThreadPoolExecutor(1, "rebuild") as helper:
            rebuilding = helper.submit(contextvars.copy_context().run, self._rebuild)
            yield
        if rebuilt := rebuilding.result():
            self._log.append(rebuilt)

    def _rebuild(self) -> SandboxRebuilt | None:
        history = self._log.history
        if self._stand_alone:
            self._workspace.reset()
            return None
        if self._workspace.alive and self._attempt is history.attempt:
            return None
        self._attempt = history.attempt
        runs = [_cells_of(run, history) for run in history.chain]
        has_run_cells = any(turn.cell for run in history.chain for turn in run.attempt_turns)
        for _ in range(sum(map(len, runs)) + KILLED_TRIES):
            self._workspace.reset()
            kept = [[cell for cell in run if cell.label not in self._left_out] for run in runs]
            if (differences := self._run_again(kept)) is None:
                continue
            differences = [*self._left_out.values(), *differences]
            if not differences and self._differed_last_time():
                differences = [AS_AT_FIRST]
            rebuilt = SandboxRebuilt(cells=sum(map(len, kept)), differences=differences)
            return rebuilt if has_run_cells else None
        raise SandboxUnavailable("The sandbox keeps being killed while it is rebuilt.")

    def _differed_last_time(self) -> bool:
        history = self._log.history
        last = history.last(SandboxRebuilt)
        is_of_this_attempt = last and not (history.attempt and last.number < history.attempt.number)
        return bool(last and is_of_this_attempt and last.differences not in ([], [AS_AT_FIRST]))

    def _run_again(self, runs: list[list[_LoggedCell]]) -> list[str] | None:
        """What differs from the first time, or None if the sandbox died."""
        differences = []
        for position, cells in enumerate(runs):
            if position:
                self._workspace.move_on()
            for cell in cells:
                new_calls = self._workspace.new_calls
                result = self._workspace.run_cell(cell.code, cell.turn.number)
                if result.ending not in SURVIVED:
                    if result.ending != "killed":
                        self._left_out[cell.label] = (
                            f"{cell.label} ended the sandbox this time and was left out, "
                            "so its variables are missing."
                        )
                    return None
                if self._workspace.new_calls > new_calls:
                    differences.append(f"{cell.label} made calls that it had not made before.")
                if difference := cell.difference_in(result):
                    differences.append(f"{cell.label} {difference}")
        return differences


def _cells_of(run: History, current: History) -> list[_LoggedCell]:
    request = None if run is current else len(run.earlier) + 1
    turns = run.standing_turns
    return [_LoggedCell(turn, request, turns[at:]) for at, turn in enumerate(turns, 1)]


def _submits_the_same(submission: SubmissionChecked, payload: dict[str, Any]) -> bool:
    """A follow-up builds on the answer itself. Checks respell the names of files in it."""
    return all(
        is_same(value, payload.get(name))
        or any(file.name in json.dumps(value, ensure_ascii=False) for file in submission.files)
        for name, value in (submission.masked or submission).payload.items()
    )


def _difference(logged: CellFinished, again: CellResult) -> str | None:
    if "timeout" in (logged.ending, again.ending):
        return "was interrupted, and may have stopped at another point."
    if again.error and _comparable(again.error) != _comparable(logged.error or ""):
        return f"failed this time: {last_error_line(again.error)}"
    if again.ending != logged.ending or _comparable(again.output) != _comparable(logged.output):
        return f"printed something else: {clip(again.output.strip(), SHOWN_CHARACTERS)!r}"
    return None


def _comparable(output: str) -> str:
    """An object's address in memory is no result, nor is the name that a traceback gives a cell."""
    return re.sub(r"<request \d+, ", "<", re.sub(r" at 0x[0-9a-f]+>", ">", output))
