"""Running cells in a sandbox whose state is always its inputs plus the logged cells."""

import time

from rlmd.contract.events import CellFinished, SandboxRebuilt
from rlmd.contract.history import Turn
from rlmd.contract.results import SURVIVED, last_error_line
from rlmd.errors import SandboxUnavailable
from rlmd_worker.ports import CellResult, Log, Workspace

# A SIGKILL from outside says nothing about the cell, until it keeps coming.
KILLED_TRIES = 3


class Cells:
    def __init__(self, log: Log, workspace: Workspace) -> None:
        self._log = log
        self._workspace = workspace
        self._left_out: dict[int, str] = {}
        self._attempt = log.history.attempt

    def run(self, turn: int, code: str) -> tuple[CellFinished, CellResult]:
        for _ in range(KILLED_TRIES):
            self.restore()
            started = time.monotonic()
            result = self._workspace.run_cell(code, turn)
            if result.ending != "killed":
                break
        finished = CellFinished(
            turn=turn,
            ending=result.ending,
            output=result.output,
            error=result.error,
            seconds=time.monotonic() - started,
        )
        return finished, result

    def restore(self) -> None:
        """Have a live sandbox, by running the logged cells again if the last one is gone."""
        history = self._log.history
        if history.queued.recipe_of:  # Each turn must be a script that stands alone.
            return self._workspace.reset()
        if self._workspace.alive and self._attempt is history.attempt:
            return None
        self._attempt = history.attempt
        turns = [t for t in history.attempt_turns if t.cell and t.cell.ending in SURVIVED]
        for _ in range(len(turns) + KILLED_TRIES):
            self._workspace.reset()
            kept = [turn for turn in turns if turn.number not in self._left_out]
            if (differences := self._run_again(kept)) is not None:
                if any(turn.cell for turn in history.attempt_turns):
                    differences = [*self._left_out.values(), *differences]
                    self._log.append(SandboxRebuilt(cells=len(kept), differences=differences))
                return None
        raise SandboxUnavailable("The sandbox keeps being killed while it is rebuilt.")

    def _run_again(self, turns: list[Turn]) -> list[str] | None:
        """What differs from the first time, or None if the sandbox died."""
        differences = []
        for turn in turns:
            new_calls = self._workspace.new_calls
            result = self._workspace.run_cell(turn.reply.code or "", turn.number)
            if result.ending not in SURVIVED:
                if result.ending != "killed":
                    self._left_out[turn.number] = (
                        f"Turn {turn.number} ended the sandbox this time and was left out, "
                        "so its variables are missing."
                    )
                return None
            if self._workspace.new_calls > new_calls:
                differences.append(f"Turn {turn.number} made calls that it had not made before.")
            if turn.cell and (difference := _difference(turn.cell, result)):
                differences.append(f"Turn {turn.number} {difference}.")
        return differences


def _difference(logged: CellFinished, again: CellResult) -> str | None:
    if "timeout" in (logged.ending, again.ending):
        return "was interrupted, and may have stopped at another point"
    if again.error and again.error != logged.error:
        return f"failed this time: {last_error_line(again.error)}"
    if (again.ending, again.output) != (logged.ending, logged.output):
        return "printed something else"
    return None
