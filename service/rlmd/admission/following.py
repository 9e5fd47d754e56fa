"""What a follow-up takes over from the run that it follows."""

from rlmd.admission.extensions import Extensions
from rlmd.contract.events import RunFinished, RunPrepared
from rlmd.contract.history import History
from rlmd.contract.spec import INHERITED_CHOICES, RunSpec
from rlmd.errors import Conflict, Invalid

MAX_EARLIER_RUNS = 100
INHERITED = {"inputs", "json_inputs", "tools", *INHERITED_CHOICES}


def follow_up(spec: RunSpec, earlier: History, extensions: Extensions) -> tuple[RunSpec, list[str]]:
    """The whole spec, and the ids of the runs before it, oldest first."""
    _require_followable(earlier)
    if spec.recipe is not None:
        raise Invalid("cannot follow a run, as it starts from its own script", field="recipe")
    inherited = earlier.spec.model_dump(include=INHERITED)
    inherited["limits"] = {"memory_mb": earlier.spec.limits.memory_mb}  # Its variables must fit.
    spec = extensions.complete(spec, inherited)
    for name, value in earlier.spec.inputs.items():
        if spec.inputs[name] != value:
            message = "is already an input of the earlier run; give the new one another name"
            raise Invalid(message, field=f"inputs.{name}")
    return spec, [*earlier.queued.earlier, earlier.summary.id]


def _require_followable(earlier: History) -> None:
    queued = earlier.queued
    if other := queued.root_id or queued.parent_id or queued.replay_of or queued.recipe_of:
        message = f"is a child, a replay or a recipe's trial; follow {other} instead"
        raise Invalid(message, field="follows")
    if not earlier.last(RunFinished):
        way_on = "reply to it" if earlier.summary.question else "wait for it"
        raise Conflict(f"is {earlier.summary.status}; {way_on} or cancel it", field="follows")
    if not earlier.last(RunPrepared):
        way_on = f"follow {queued.earlier[-1]} instead" if queued.earlier else "start a new run"
        raise Invalid(f"ended before it had read its inputs; {way_on}", field="follows")
    if len(queued.earlier) >= MAX_EARLIER_RUNS:
        message = f"already has {MAX_EARLIER_RUNS} runs before it; start a new run"
        raise Invalid(message, field="follows")
