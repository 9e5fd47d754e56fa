"""The events of a run. The log of these is the run: everything else is read from it."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from rlmd.contract.definitions import ShownDefinition
from rlmd.contract.documents import FailsFast
from rlmd.contract.explanation import Explanation, Remarks, RunWarning
from rlmd.contract.feedback import ShownFeedback
from rlmd.contract.guidelines import ShownGuideline
from rlmd.contract.masks import MaskedInputs, MaskedSubmission, absent_unless_masked
from rlmd.contract.questions import Question
from rlmd.contract.recipes import Plan, RecipeUsed
from rlmd.contract.reliance import Reliance
from rlmd.contract.results import (
    CheckResult,
    Divergence,
    Ending,
    FileFacts,
    Outcome,
    RunError,
)
from rlmd.contract.sources import Publication, Source
from rlmd.contract.spec import RunSpec
from rlmd.contract.usage import CallUsage, Usage
from rlmd.contract.workbooks import WorkbookReport

CallKind = Literal["model", "child", "tool", "source", "caller"]


class BaseEvent(FailsFast):
    """What every event has."""

    number: int = Field(0, description="The place in the log, from 1, with no gaps.")
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class RunQueued(BaseEvent):
    """Always the first event."""

    type: Literal["run.queued"] = "run.queued"
    format: Literal[1] = Field(1, description="The version of the log's format.")
    run_id: str
    spec: RunSpec
    created_by: str | None = Field(None, description="Who asked for the run.")
    traceparent: str | None = Field(None, description="The caller's trace, which the run joins.")
    replay_of: str | None = Field(None, description="The run whose replies this one is served.")
    recipe_of: str | None = Field(None, description="The run that this one makes a recipe of.")
    plan: Plan | None = Field(None, description="The recipe that this one starts from.")
    other_plans: list[Plan] = Field([], description="A batch's scripts for inputs that misfit it.")
    batch_id: str | None = None
    earlier: list[str] = Field([], description="The runs that this one follows, oldest first.")
    parent_id: str | None = None
    root_id: str | None = Field(None, description="The top run, if this one is a child.")
    depth: int = 0


class RunStarted(BaseEvent):
    """A worker took the run. This event's number is that worker's fencing token."""

    type: Literal["run.started"] = "run.started"
    worker: str


class RunRequeued(BaseEvent):
    """The run lost its worker and waits for another."""

    type: Literal["run.requeued"] = "run.requeued"
    reason: Literal["shutdown", "worker_lost"]


class RunWaiting(BaseEvent):
    """A host call cannot be answered yet, so the run has let go of its worker."""

    type: Literal["run.waiting"] = "run.waiting"
    turn: int
    key: str = Field(description="That of the host call.")
    question: Question
    masked: Question | None = absent_unless_masked()
    reply_by: datetime


class RunReplied(BaseEvent):
    """The caller answered the last question, and the run is queued again."""

    type: Literal["run.replied"] = "run.replied"
    text: str


class RunPrepared(BaseEvent):
    """The inputs are pinned and the first prompt is fixed."""

    type: Literal["run.prepared"] = "run.prepared"
    seed: int
    sources: list[Source]
    columns: dict[str, dict[str, str]] = Field({}, description="The types in each table input.")
    situation: str = Field("", description="The text by which guidelines were looked up.")
    definitions: list[ShownDefinition] = []
    feedback: list[ShownFeedback] = []
    outdated_inputs: list[str] = Field(
        [], description="Files that have changed, of which a follow-up reads the earlier copies."
    )
    left_out: list[str] = Field([], description="Definitions and corrections that had no room.")
    guidelines: list[ShownGuideline] = []
    skills: list[str] = []
    verifiers: dict[str, str] = Field({}, description="The code of the skills' checks.")
    previews: dict[str, str] = Field({}, description="What the prompt shows of each input's data.")
    warnings: dict[str, list[RunWarning]] = Field(
        {}, description="The previews', by input. A folder's file is `input/name`."
    )
    copies: dict[str, list[list[str]]] = Field({}, description="Each folder's identical tables.")
    masked: MaskedInputs | None = absent_unless_masked()
    system: str
    prompt: str

    @model_validator(mode="after")
    def _with_previews(self) -> Self:
        """Version 0.1 kept them only in the prompt, as its indented lines."""
        if "previews" not in self.model_fields_set:
            lines = [line[2:] for line in self.prompt.splitlines() if line.startswith("  ")]
            self.previews = {"inputs": "\n".join(lines)}
        return self


class RecipeSurveyed(BaseEvent):
    """A recipe's script has passed its trials, and this is what it needs in order to run."""

    type: Literal["recipe.surveyed"] = "recipe.surveyed"
    relies_on: list[Reliance]
    calls_models: bool


class RecipeCompared(BaseEvent):
    """The inputs were compared with what a recipe's script needs."""

    type: Literal["recipe.compared"] = "recipe.compared"
    recipe: RecipeUsed
    changes: list[str] = Field(description="With any of these, the script is not run.")


class BudgetReserved(BaseEvent):
    """The worst case of a model call, logged before the call when the run has a cap.

    If it is never settled, all of it counts as spent.
    """

    type: Literal["budget.reserved"] = "budget.reserved"
    tokens: int
    cost_usd: float


class BudgetSettled(BaseEvent):
    """What the call really took. The rest of its reservation is free again."""

    type: Literal["budget.settled"] = "budget.settled"
    reservation: int = Field(description="The number of the `budget.reserved` event.")
    tokens: int
    cost_usd: float


class AttemptStarted(BaseEvent):
    """The adaptive engine tries harder."""

    type: Literal["attempt.started"] = "attempt.started"
    strategy: str
    after_turn: int
    model: str
    effort: str | None
    carried: str | None = Field(
        description="What failed, for a new conversation and sandbox. Null if they go on."
    )


class ChildStarted(BaseEvent):
    """A child run is about to be created."""

    type: Literal["child.started"] = "child.started"
    run_id: str
    turn: int | None = None


class ChildFinished(BaseEvent):
    """A child run ended, and its cost now counts for this one."""

    type: Literal["child.finished"] = "child.finished"
    run_id: str
    status: str
    usage: Usage


class ModelRetrying(BaseEvent):
    """A model call failed, and will be made again after a wait."""

    type: Literal["model.retrying"] = "model.retrying"
    failure: str = Field(description="What the provider said.")
    attempt: int = Field(description="The one that is next, from 2.")
    attempts: int = Field(description="The most that will be made.")
    wait_s: float

    @property
    def sentence(self) -> str:
        next_try = f"attempt {self.attempt} of {self.attempts}"
        return f"{self.failure.rstrip('.')}. Trying again after {self.wait_s:.1f} s ({next_try})."


class ModelReplied(BaseEvent):
    """A turn begins."""

    type: Literal["model.replied"] = "model.replied"
    turn: int
    content: str
    finish_reason: str
    code: str | None = Field(description="The cell found in the reply.")
    usage: CallUsage | None = Field(description="Null when the reply came from a log.")
    seconds: float


class HostCalled(BaseEvent):
    """Code asked the worker for something: a query, a nested model call, a tool."""

    type: Literal["host.called"] = "host.called"
    turn: int
    name: str
    kind: CallKind | None = Field(None, description="Null in the logs of version 0.1.")
    key: str = Field(description="A digest of the call, and which occurrence of it this is.")
    arguments: str = Field(description="Their start and end, as JSON.")
    value: Any = None
    error: str | None = None
    sources: list[Source] = []
    files: list[FileFacts] = Field([], description="What it wrote into the working folder.")
    removed: list[str] = []
    remarks: Remarks | None = None
    usage: CallUsage | None = None
    seconds: float

    @property
    def digest(self) -> str:
        """The same for all calls with this name and these arguments."""
        return self.key.rpartition("-")[0]

    @property
    def progress(self) -> str | None:
        """How far `predict_each` has come, if this call is its report of that."""
        if self.name != "predict_each.progress" or self.error:
            return None
        return f"{self.value['done']:,} of {self.value['total']:,} items are done."

    @property
    def is_failed_tool(self) -> bool:
        """A tool reports failure in its envelope. A child's payload may only look like one."""
        is_tool = self.kind == "tool" or (self.kind is None and self.name != "spawn_subagent")
        return is_tool and isinstance(self.value, dict) and self.value.get("ok") is False


class SandboxRebuilt(BaseEvent):
    """The earlier cells ran again in a new sandbox."""

    type: Literal["sandbox.rebuilt"] = "sandbox.rebuilt"
    cells: int = Field(description="How many earlier cells ran again.")
    differences: list[str] = Field(description="What may not be as it was. The model is told.")


class CellFinished(BaseEvent):
    """A turn's code ended."""

    type: Literal["cell.finished"] = "cell.finished"
    turn: int
    ending: Ending
    output: str
    error: str | None
    remarks: Remarks | None = None
    abstention: str | None = Field(None, description="The reason that it gave to ABSTAIN.")
    seconds: float


class SubmissionChecked(BaseEvent):
    """The checks accepted a submission, or sent it back."""

    type: Literal["submission.checked"] = "submission.checked"
    turn: int
    accepted: bool
    payload: dict[str, Any]
    files: list[FileFacts]
    workbooks: list[WorkbookReport] = []
    publications: list[Publication] = []
    sources: list[Source] = Field([], description="The tables that SQL checks read.")
    masked: MaskedSubmission | None = absent_unless_masked()
    checks: list[CheckResult]
    seconds: float


class FilePublished(BaseEvent, Publication):
    """A file reached its destination."""

    type: Literal["file.published"] = "file.published"


class FeedbackSent(BaseEvent):
    """What the model is told about a turn that did not end the run.

    A second one for a turn replaces the first's text, after a rebuild that the model must hear of.
    """

    type: Literal["feedback.sent"] = "feedback.sent"
    turn: int
    text: str
    guidelines: list[ShownGuideline] = []


class ContextFolded(BaseEvent):
    """The prompt overflowed the model's window, so older turns are shortened from here on."""

    type: Literal["context.folded"] = "context.folded"
    cut_through: int = Field(description="Turns up to this one keep only the ends of their output.")
    dropped_through: int = Field(description="Turns up to this one are left out.")
    shortens_earlier: bool = Field(False, description="The runs it follows are only summarised.")


class ReplayDiverged(BaseEvent, Divergence):
    """A replay came out otherwise than the recorded run."""

    type: Literal["replay.diverged"] = "replay.diverged"


class RunFinished(BaseEvent):
    """Always the last event."""

    type: Literal["run.finished"] = "run.finished"
    status: Literal["succeeded", "failed", "cancelled"]
    outcome: Outcome
    error: RunError | None
    payload: dict[str, Any] | None
    checks: list[CheckResult]
    artifacts: list[FileFacts]
    workbooks: list[WorkbookReport] = []
    published: list[Publication] = []
    sources: list[Source]
    divergences: list[Divergence] = []
    explanation: Explanation | None = None
    warnings: list[RunWarning] = []
    turns: int
    usage: Usage


Event = Annotated[
    RunQueued
    | RunStarted
    | RunRequeued
    | RunWaiting
    | RunReplied
    | RunPrepared
    | RecipeSurveyed
    | RecipeCompared
    | BudgetReserved
    | BudgetSettled
    | AttemptStarted
    | ChildStarted
    | ChildFinished
    | ModelRetrying
    | ModelReplied
    | HostCalled
    | SandboxRebuilt
    | CellFinished
    | SubmissionChecked
    | FilePublished
    | FeedbackSent
    | ContextFolded
    | ReplayDiverged
    | RunFinished,
    Field(discriminator="type"),
]
EVENT: TypeAdapter[Event] = TypeAdapter(Event)
