"""A run's events, arranged by turn."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from rlmd.contract.events import (
    EVENT,
    AttemptStarted,
    BaseEvent,
    CellFinished,
    ChildFinished,
    ChildStarted,
    Event,
    FeedbackSent,
    FilePublished,
    HostCalled,
    ModelReplied,
    ReplayDiverged,
    RunFinished,
    RunPrepared,
    RunQueued,
    RunReplied,
    RunStarted,
    RunWaiting,
    SandboxRebuilt,
    SubmissionChecked,
)
from rlmd.contract.guidelines import ShownGuideline
from rlmd.contract.results import SURVIVED, Divergence, RunError
from rlmd.contract.run import RunSummary
from rlmd.contract.sources import Publication, Source
from rlmd.errors import Invalid

Kind = TypeVar("Kind", bound=BaseEvent)


@dataclass
class Turn:
    """One reply, and the events that followed from it."""

    reply: ModelReplied
    cell: CellFinished | None = None
    submission: SubmissionChecked | None = None
    feedback: FeedbackSent | None = None
    calls: list[HostCalled] = field(default_factory=list)

    @property
    def number(self) -> int:
        return self.reply.turn

    @property
    def failed_calls(self) -> list[HostCalled]:
        return [call for call in self.calls if call.is_failed_tool]

    @property
    def went_wrong(self) -> bool:
        rejected = self.submission is not None and not self.submission.accepted
        return rejected or bool(self.failed_calls) or self.cell is None or self.cell.ending != "ok"


class History:
    """A run's log so far, and the facts that follow from it."""

    def __init__(self, events: Iterable[Event]) -> None:
        first, *rest = events
        if not isinstance(first, RunQueued):
            raise ValueError("A run's log starts with run.queued.")
        self.queued = first
        self.spec = first.spec
        self.events: list[Event] = [first]
        self.summary = RunSummary.of(first)
        self.turns: list[Turn] = []
        self.earlier: list[History] = []
        """The logs of `queued.earlier`, once whoever needs them has loaded them."""
        self._by_kind: dict[type[BaseEvent], list[Event]] = {}
        for event in rest:
            self.apply(event)

    def apply(self, event: Event) -> None:
        self.events.append(event)
        self._by_kind.setdefault(type(event), []).append(event)
        self.summary = self.summary.after(event)
        match event:
            case ModelReplied():
                self.turns.append(Turn(event))
            case CellFinished():
                self.turns[-1].cell = event
            case SubmissionChecked():
                self.turns[-1].submission = event
            case HostCalled() if 0 < event.turn <= len(self.turns):
                self.turns[event.turn - 1].calls.append(event)
            case FeedbackSent():
                self.turns[-1].feedback = event

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [event for event in self._by_kind.get(kind, ()) if isinstance(event, kind)]

    def last(self, kind: type[Kind]) -> Kind | None:
        event = self._by_kind.get(kind, [None])[-1]
        return event if isinstance(event, kind) else None

    @property
    def chain(self) -> list["History"]:
        return [*self.earlier, self]

    def follow(self, earlier: list["History"]) -> None:
        for count, run in enumerate([*earlier, self]):
            run.earlier = earlier[:count]

    @property
    def replies(self) -> list[tuple[RunWaiting, str]]:
        """Each question that was answered, with its reply."""
        texts = [event.text for event in self.all(RunReplied)]
        return list(zip(self.all(RunWaiting), texts, strict=False))

    @property
    def request(self) -> str:
        """The run's task, with what its caller replied."""
        replies = [f"Asked: {asked.question.text} Reply: {text}" for asked, text in self.replies]
        return "\n".join([self.spec.task, *replies])

    @property
    def whole_task(self) -> str:
        """All that the caller has said, for a reader who has not seen the conversation."""
        if not self.earlier:
            return self.request
        context = [f"An earlier request, for context: {run.request}" for run in self.earlier]
        return "\n\n".join([*context, f"The request to answer: {self.request}"])

    @property
    def accepted(self) -> SubmissionChecked | None:
        submission = self.last(SubmissionChecked)
        return submission if submission and submission.accepted else None

    @property
    def restored_files(self) -> list[str]:
        """The artifacts into which the real values of masked columns were put."""
        return self.accepted.masked.files if self.accepted and self.accepted.masked else []

    @property
    def attempt(self) -> AttemptStarted | None:
        """The last attempt that began with a new conversation and sandbox."""
        fresh = [each for each in self.all(AttemptStarted) if each.carried is not None]
        return fresh[-1] if fresh else None

    @property
    def attempt_turns(self) -> list[Turn]:
        return self.turns[self.attempt.after_turn :] if self.attempt else self.turns

    @property
    def standing_turns(self) -> list[Turn]:
        """Those of the attempt whose cells have run, and did not take the sandbox with them."""
        return [turn for turn in self.attempt_turns if turn.cell and turn.cell.ending in SURVIVED]

    @property
    def untold_differences(self) -> list[str]:
        """What the last rebuild changed, if the model has not heard of it."""
        rebuilt, told = self.last(SandboxRebuilt), self.last(FeedbackSent)
        if rebuilt is None or (told and told.number > rebuilt.number):
            return []
        return rebuilt.differences

    @property
    def unfinished_children(self) -> list[str]:
        finished = {event.run_id for event in self.all(ChildFinished)}
        return [event.run_id for event in self.all(ChildStarted) if event.run_id not in finished]

    @property
    def sources(self) -> list[Source]:
        events: list[RunPrepared | HostCalled | SubmissionChecked]
        events = []
        for run in self.chain:
            events += [*run.all(RunPrepared), *run.all(HostCalled), *run.all(SubmissionChecked)]
        unique = {each.model_dump_json(): each for event in events for each in event.sources}
        return list(unique.values())

    @property
    def shown_guidelines(self) -> list[ShownGuideline]:
        events: list[RunPrepared | FeedbackSent] = [*self.all(RunPrepared), *self.all(FeedbackSent)]
        return [guideline for event in events for guideline in event.guidelines]

    @property
    def worked_seconds(self) -> float:
        """Time spent on workers. A lost worker's time counts up to its last event."""
        total, since = 0.0, None
        for event in self.events:
            if isinstance(event, RunStarted):
                since = event.at
            elif event.type == "run.requeued":
                since = None
            elif since:
                total, since = total + (event.at - since).total_seconds(), event.at
                if isinstance(event, RunWaiting):
                    since = None
        return total

    def cancel(self) -> RunFinished:
        return self.finish(RunError(code="cancelled", message="The run was cancelled."))

    def give_up_waiting(self, why: str | None = None) -> RunFinished:
        why = why or f"No reply came within {self.spec.limits.reply_timeout_s:g} s"
        message = f"{why}. The question was: {self.all(RunWaiting)[-1].question.text}"
        return self.finish(RunError(code="no_reply", message=message))

    def finish(self, error: RunError | None = None) -> RunFinished:
        """The event that ends the run. Only an accepted submission can make it a success."""
        accepted = None if error else self.accepted
        submission = self.last(SubmissionChecked)
        finished = RunFinished(
            status="cancelled" if error and error.code == "cancelled" else "failed",
            outcome="incomplete",
            error=error,
            payload=None,
            checks=submission.checks if submission else [],
            artifacts=[],
            published=[Publication(**dict(event)) for event in self.all(FilePublished)],
            sources=self.sources,
            divergences=[Divergence(**dict(event)) for event in self.all(ReplayDiverged)],
            turns=self.summary.turns,
            usage=self.summary.usage,
        )
        if accepted:
            recovered = any(turn.went_wrong for turn in self.turns[:-1])
            finished.status = "succeeded"
            finished.outcome = "success_with_recovery" if recovered else "success"
            finished.payload, finished.artifacts = accepted.payload, accepted.files
            finished.workbooks = accepted.workbooks
        return finished


def parse_trajectory(jsonl: bytes) -> History:
    lines = jsonl.removeprefix(b"\xef\xbb\xbf").splitlines()
    try:
        return History(EVENT.validate_json(line) for line in lines if line.strip())
    except (ValueError, IndexError):
        raise Invalid("This is not a trajectory that this rlmd can read.") from None
