"""Making a recipe. It is a run like any other, whose every turn is a whole script."""

import json
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rlmd.contract.events import ModelReplied
from rlmd.contract.history import History
from rlmd.contract.results import CheckResult
from rlmd_worker.engine.prompts import clip
from rlmd_worker.ports import Checks, Submission
from rlmd_worker.recipes.review import Review
from rlmd_worker.workspace import RunWorkspace, Sandboxes, take_file

NAME = "recipe"
SHARES_OF_ROWS = (0.6, 0.15, 0)


def scripted_turn(script: str, *, runs: bool = True) -> ModelReplied:
    """A first turn that costs nothing. If it fails, the model takes it for its own."""
    content = f"```python\n{script}```"
    code = script if runs else None
    return ModelReplied(
        turn=1, content=content, finish_reason="stop", code=code, usage=None, seconds=0
    )


@dataclass
class RecipeChecks:
    """The run's own checks, and then whether the script deserves to be kept."""

    checks: Checks
    history: History
    source: History
    review: Review
    sandboxes: Sandboxes
    workspace: RunWorkspace

    def run(self, submission: Submission) -> tuple[Submission, list[CheckResult]]:
        submission, results = self.checks.run(submission)
        fault = self._fault(self.history.turns[-1].reply.code or "", submission)
        verdict = CheckResult(name=NAME, verdict="failed" if fault else "passed", message=fault)
        return submission, [*results, verdict]

    def _fault(self, script: str, submission: Submission) -> str | None:
        accepted = self.source.accepted
        if faults := self.review.faults(script):
            return " ".join(faults)
        # Showing the wanted payload would invite the model to type it.
        if not accepted or not _same(submission.payload, accepted.payload):
            shown = clip(json.dumps(submission.payload, ensure_ascii=False), 500)
            return f"It gave {shown}, which is not what the run's accepted answer was."
        if missing := {f.name for f in accepted.files if f.name in json.dumps(accepted.payload)} - {
            file.name for file in submission.files
        }:
            return f"It did not write {min(missing)}."
        if not any(self._answers_otherwise(script, submission, share) for share in SHARES_OF_ROWS):
            return "It gives the same answer on altered and on empty copies of the inputs."
        return None

    def _answers_otherwise(self, script: str, submission: Submission, share: float) -> bool:
        """With other rows it must answer differently. With no data at all, failing will do."""
        sandboxes = self.sandboxes
        altered: dict[str, Path] = {}
        for where, file in sandboxes.inputs.by_input.items() if share else ():
            altered[where] = target = sandboxes.new_folder() / file.snapshot.name
            sandboxes.call(
                "altering:write_altered",
                {"path": str(file.snapshot), "share": share},
                collect=partial(take_file, target=target),
            )
        if share and not any(path.exists() for path in altered.values()):
            return False
        payload = self.workspace.try_script(script, altered if share else None)
        return not share if payload is None else not _same(payload, submission.payload)


def _same(first: Any, second: Any) -> bool:
    """Sums in another order differ in their last digits."""
    match first, second:
        case dict(), dict():
            return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
        case list(), list():
            return len(first) == len(second) and all(map(_same, first, second))
        case (float(), int() | float()) | (int(), float()):
            return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)
    return bool(first == second)
