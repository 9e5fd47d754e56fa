"""Making a recipe. It is a run like any other, whose every turn is a whole script."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from rlmd.contract.events import RecipeSurveyed
from rlmd.contract.history import History
from rlmd.contract.plain_words import is_same
from rlmd.contract.results import CheckResult
from rlmd_confined.cell.clip import clip
from rlmd_formats.registry import can_drop_rows
from rlmd_worker.checks.check import Check, CheckContext
from rlmd_worker.checks.suite import RECIPE
from rlmd_worker.engine.ports import Log, Submission
from rlmd_worker.recipes import reliance
from rlmd_worker.recipes.review import Review, calls_models
from rlmd_worker.workspace.sandboxes import take_file
from rlmd_worker.workspace.working import RunWorkspace

SHARES_OF_ROWS = (0.6, 1, 0.15)


class RecipeCheck(Check):
    """The turn's script gives the source run's answer, and would follow other data."""

    name = RECIPE

    def __init__(
        self,
        context: CheckContext,
        source: History,
        review: Review,
        workspace: RunWorkspace,
        log: Log,
    ) -> None:
        super().__init__(context)
        self.history, self.sandboxes = context.history, context.sandboxes
        self.source, self.review, self.workspace = source, review, workspace
        self.log = log

    def judge(self, submission: Submission) -> CheckResult:
        script, queued = self.history.turns[-1].reply.code or "", self.source.queued
        if not (fault := self._fault(script, submission)):
            earlier = [queued.plan, *queued.other_plans] if queued.plan else []
            relied = reliance.record(script, self.sandboxes, earlier)
            self.log.append(RecipeSurveyed(relies_on=relied, calls_models=calls_models(script)))
        return self.result("failed" if fault else "passed", fault)

    def _fault(self, script: str, submission: Submission) -> str | None:
        accepted = self.source.accepted
        faults = self.review.faults(script)
        if not faults and len(self.history.turns) == 1:
            faults = self.review.doubts(script)
        if faults:
            return " ".join(faults)
        # Showing the wanted payload would invite the model to type it.
        if not accepted or not _same(submission.payload, accepted.payload):
            shown = clip(json.dumps(submission.as_submitted, ensure_ascii=False), 500)
            return f"It gave {shown}, which is not what the run's accepted answer was."
        named = {file.name for file in accepted.files if file.name in json.dumps(accepted.payload)}
        if missing := named - {file.name for file in submission.files}:
            return f"It did not write {min(missing)}."
        if not self._follows_the_inputs(script, submission.as_submitted):
            return "Its answer does not move when rows are left out or figures are changed."
        return None

    def _follows_the_inputs(self, script: str, payload: dict[str, Any]) -> bool:
        files = self.sandboxes.inputs.by_input
        tables = [at for at, file in files.items() if can_drop_rows(file.snapshot.name)]
        answered = False
        for share in SHARES_OF_ROWS if tables else ():
            paths = {at: file.snapshot for at, file in files.items()}
            paths |= {at: self._altered(paths[at], share) for at in tables}
            if (answer := self.workspace.try_script(script, paths)) is not None:
                if not _same(answer, payload):
                    return True
                answered = True
        # A figure must move with its table. A label may not, and other inputs cannot be altered,
        # so there it is enough that no answer comes without data.
        if answered and len(tables) == len(self.history.spec.inputs) and _has_a_number(payload):
            return False
        answer = self.workspace.try_script(script, None)
        return answer is None or not _same(answer, payload)

    def _altered(self, path: Path, share: float) -> Path:
        target = self.sandboxes.new_folder() / path.name
        arguments, collect = {"path": str(path), "share": share}, partial(take_file, target=target)
        self.sandboxes.call("altering:write_altered", arguments, collect=collect)
        return target if target.exists() else path


def _has_a_number(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_a_number, value.values() if isinstance(value, dict) else value))
    return type(value) in (int, float) and value != 0  # A count of faults may stay at 0.


def _same(first: Any, second: Any) -> bool:
    """A script may add up in another order than the cells that it was cut from."""
    return is_same(first, second, rel_tol=1e-9, abs_tol=1e-12)
