"""The first turn of a run that starts from a script."""

from dataclasses import dataclass

from rlmd.contract.events import FeedbackSent, ModelReplied, RecipeCompared
from rlmd.contract.history import History
from rlmd.contract.recipes import Plan
from rlmd.contract.results import last_error_line
from rlmd.errors import RunFailure
from rlmd_worker.engine.ports import Log, Replies
from rlmd_worker.recipes.fitting import best_fit
from rlmd_worker.sources.inputs import Inputs
from rlmd_worker.workspace.working import RunWorkspace


@dataclass
class ScriptFirst:
    """Replies that start with a script, and go on with the model's."""

    log: Log
    script: str
    model: Replies

    def next_reply(self) -> ModelReplied:
        return self.model.next_reply() if self.log.history.turns else _scripted_turn(self.script)


@dataclass
class RecipeFirst:
    """Replies that start with the first script that fits the inputs, and may go on with a model."""

    log: Log
    plans: list[Plan]
    model: Replies
    inputs: Inputs
    workspace: RunWorkspace

    def next_reply(self) -> ModelReplied:
        history = self.log.history
        if not history.turns:
            fit = best_fit(self.plans, history, self.inputs, self.workspace)
            compared = RecipeCompared(recipe=fit.plan.used, changes=fit.changes)
            if not fit.changes:
                self.log.append(compared)
                return _scripted_turn(fit.plan.script)
            text = (
                "That script solved this task before, but was not run, as the inputs have "
                f"changed: {' '.join(fit.changes)} Adapt it, and reply with the whole script."
            )
            told = FeedbackSent(turn=1, text=text)
            self.log.append(compared, _scripted_turn(fit.plan.script, runs=False), told)
        if not history.spec.repair:
            raise RunFailure("recipe_failed", _why(history))
        return self.model.next_reply()


def _scripted_turn(script: str, *, runs: bool = True) -> ModelReplied:
    """A first turn that costs nothing. If it fails, the model takes it for its own."""
    content = f"```python\n{script}```"
    code = script if runs else None
    return ModelReplied(
        turn=1, content=content, finish_reason="stop", code=code, usage=None, seconds=0
    )


def _why(history: History) -> str:
    turn, compared = history.turns[0], history.last(RecipeCompared)
    if turn.submission:
        fault = next(check for check in turn.submission.checks if check.verdict != "passed")
        return f"The recipe's answer was rejected by {fault.name}: {fault.message}"
    if turn.cell:
        return f"The recipe's script failed: {last_error_line(turn.cell.error or 'No SUBMIT.')}"
    changes = " ".join(compared.changes) if compared else "They have changed."
    return f"The inputs are not what the recipe relies on: {changes}"
