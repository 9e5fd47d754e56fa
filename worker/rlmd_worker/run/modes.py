"""The kinds of run. One is chosen when a worker takes a run, and the loop never asks which."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from rlmd.contract.events import ContextFolded, RunPrepared, RunQueued
from rlmd.contract.history import History
from rlmd.contract.recipes import Plan
from rlmd_worker.checks.suite import CheckSuite
from rlmd_worker.engine.conversation import earlier_messages
from rlmd_worker.engine.loop import Loop
from rlmd_worker.engine.ports import Log, Replies
from rlmd_worker.engine.prompts import render
from rlmd_worker.engine.replay import Replay
from rlmd_worker.recipes.building import RecipeCheck
from rlmd_worker.recipes.flattening import flattened
from rlmd_worker.recipes.review import Review
from rlmd_worker.recipes.running import RecipeFirst, ScriptFirst
from rlmd_worker.recipes.script import script_of
from rlmd_worker.tenant import TenantContext
from rlmd_worker.workspace.working import RunWorkspace


@dataclass(frozen=True)
class LoopParts:
    """What a mode makes its loop from."""

    log: Log
    workspace: RunWorkspace
    checks: CheckSuite
    tenant: TenantContext
    engine: Callable[[], Replies]


class RunMode:
    """A fresh run, which asks its model. The other modes say how they differ from it."""

    publishes = True
    replayed: History | None = None

    def inherited(self) -> RunPrepared | None:
        """The pinned inputs and first prompt, if they come from an earlier run."""
        return None

    def loop(self, parts: LoopParts) -> Loop:
        return Loop(parts.log, parts.engine(), parts.workspace, parts.checks, parts.tenant.advice)


class FollowUp(RunMode):
    """Goes on from earlier runs, whose cells run again while the model writes its first reply."""

    def loop(self, parts: LoopParts) -> Loop:
        return replace(super().loop(parts), asks_while_rebuilding=True)


@dataclass
class ReplayRun(RunMode):
    """Runs an earlier run's cells again, with its replies and host calls served from its log."""

    recorded: History
    publishes = False

    def __post_init__(self) -> None:
        self.replayed = self.recorded

    def inherited(self) -> RunPrepared | None:
        return _copy_of_prepared(self.recorded)

    def loop(self, parts: LoopParts) -> Loop:
        replay = Replay(parts.log, self.recorded)
        return Loop(replay, replay, parts.workspace, parts.checks, holds_cells_back=False)


@dataclass
class RecipeBuild(RunMode):
    """Tries an earlier run's code as one script, which the model rewrites if it must."""

    recorded: History
    publishes = False

    @cached_property
    def source(self) -> History:
        """A copy, which must not be made before a mask's values are hidden in the log."""
        return flattened(self.recorded)

    def inherited(self) -> RunPrepared | None:
        # The script is tried on the table versions that its run saw.
        if prepared := _copy_of_prepared(self.source):
            prepared.sources += [each for each in self.source.sources if each.type == "delta_table"]
            if self.source.earlier or self.source.replies:
                prepared.prompt = _standing_alone(self.source, prepared.prompt)
        return prepared

    def loop(self, parts: LoopParts) -> Loop:
        review = Review(self.source, set(parts.tenant.extensions.agents))
        replies = ScriptFirst(parts.log, script_of(self.source, review.is_retyped), parts.engine())
        parts.checks.leave_out_costly()  # The script must only match an answer that passed them.
        context = parts.checks.context
        parts.checks.add(RecipeCheck(context, self.source, review, parts.workspace, parts.log))
        return Loop(parts.log, replies, parts.workspace, parts.checks, cells_stand_alone=True)


@dataclass
class RecipeRun(RunMode):
    """Starts from a recipe's script, and asks the model only if that fails."""

    plans: list[Plan]

    def loop(self, parts: LoopParts) -> Loop:
        inputs = parts.checks.context.sandboxes.inputs
        replies = RecipeFirst(parts.log, self.plans, parts.engine(), inputs, parts.workspace)
        return Loop(parts.log, replies, parts.workspace, parts.checks, parts.tenant.advice)


def mode_of(queued: RunQueued, recorded: History | None) -> RunMode:
    """`recorded` is the run that this one replays or makes a recipe of."""
    if recorded:
        return ReplayRun(recorded) if queued.replay_of else RecipeBuild(recorded)
    if queued.earlier:
        return FollowUp()
    return RecipeRun([queued.plan, *queued.other_plans]) if queued.plan else RunMode()


def _standing_alone(source: History, prompt: str) -> str:
    """A model that rewrites the script has not seen the conversation."""
    summarised = ContextFolded(cut_through=0, dropped_through=0, shortens_earlier=True)
    before = [message.content for message in earlier_messages(source, summarised)]
    replies = render("replies", replies=source.replies)
    return "\n\n".join([*before, prompt, replies])


def _copy_of_prepared(earlier: History) -> RunPrepared | None:
    prepared = earlier.last(RunPrepared)
    return prepared and RunPrepared(**prepared.model_dump(exclude={"at"}))
