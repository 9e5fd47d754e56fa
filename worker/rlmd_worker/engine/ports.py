"""What the engine needs from the world, as small interfaces."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from rlmd.contract.definitions import ShownDefinition
from rlmd.contract.events import Event, ModelReplied, ModelRetrying
from rlmd.contract.explanation import Assumption, Remarks
from rlmd.contract.feedback import ShownFeedback
from rlmd.contract.guidelines import ShownGuideline
from rlmd.contract.history import History
from rlmd.contract.masks import MaskedSubmission
from rlmd.contract.results import CheckResult, Ending, FileFacts
from rlmd.contract.sources import Publication, Source
from rlmd.contract.usage import CallUsage, Price
from rlmd.contract.workbooks import WorkbookReport
from rlmd.errors import RlmdError, RunFailure, RunReleased

MAX_CALLS = 20_000
"""Host calls in one run."""

REFUSED = "content_filter"
"""The finish reason of every refusal, whatever the provider calls it."""


class Stop:
    """Ends a run's waits from outside. Whatever blocks calls `check` every `POLL_S` seconds."""

    POLL_S = 0.2

    def __init__(self, parent: "Stop | None" = None, tenant: str = "") -> None:
        self._parent = parent
        self.tenant: str = parent.tenant if parent else tenant
        """Whose share the run waits for."""
        self._reason: RlmdError | None = None
        self._deadline = self._trusted_until = float("inf")

    def child(self) -> "Stop":
        """One that can be set by itself, and also follows this one."""
        return Stop(self)

    @property
    def root(self) -> "Stop":
        """The same for a run, its calls and its children."""
        return self._parent.root if self._parent else self

    def set(self, reason: RlmdError) -> None:
        self._reason = self._reason or reason

    def clear(self) -> None:
        """For a run that has waited, and goes on in the same process."""
        self._reason, self._deadline = None, float("inf")

    def expire_in(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def is_set(self) -> bool:
        try:
            self.check()
        except RlmdError:
            return True
        return False

    def trust_until(self, moment: float) -> None:
        """The time, on the monotonic clock, up to which the run is certainly this worker's."""
        self._trusted_until = moment

    @property
    def trusted_until(self) -> float:
        own = 0 if self._reason else self._trusted_until
        return min(own, self._parent.trusted_until) if self._parent else own

    def may_act(self) -> bool:
        """False after a stall, until it is known that no other worker has taken over."""
        return time.monotonic() < self.trusted_until

    @contextmanager
    def holding(self, semaphore: threading.Semaphore) -> Iterator[None]:
        while not semaphore.acquire(timeout=self.POLL_S):
            self.check()
        try:
            yield
        finally:
            semaphore.release()

    def wait_until_sure(self) -> None:
        """Before an act that cannot be taken back."""
        while not self.may_act():
            self.check()
            time.sleep(0.05)

    def check(self) -> None:
        if self._parent and not self._reason:
            try:
                self._parent.check()
            except RunFailure:  # The failure is the parent's. What runs below it is just let go.
                raise RunReleased("The run above this one is ending.") from None
        if self._reason:
            raise self._reason
        if time.monotonic() >= self._deadline:
            raise RunFailure("run_timeout", "The run reached limits.run_timeout_s.")


@dataclass(frozen=True)
class Message:
    """One message of a prompt."""

    role: Literal["system", "user", "assistant"]
    content: str
    images: tuple[str, ...] = ()
    """As data URIs."""


@dataclass(frozen=True)
class Completion:
    """A model's reply, and what it cost."""

    content: str
    finish_reason: str
    usage: CallUsage
    refusal: str | None = None
    """The provider's reason. Then `content` is empty, and `finish_reason` is `REFUSED`."""


OnRetry = Callable[[ModelRetrying], None]


class Model(Protocol):
    """A model that can be asked."""

    @property
    def max_output_tokens(self) -> int:
        """The longest reply to ask for."""

    @property
    def thinking_tokens(self) -> int:
        """How much of each reply's limit is set aside for thought."""

    @property
    def ceiling_price(self) -> Price | None:
        """The most that a token can cost, at any cache or context tier. None if unknown."""

    def complete(
        self,
        messages: Sequence[Message],
        max_tokens: int,
        stop: Stop,
        on_retry: OnRetry | None = None,
    ) -> Completion:
        """Raises ContextOverflow, ModelTimeout, ModelFailure, or whatever `stop` raises.

        A refusal that is billed is a Completion, and one that is not raises ModelRefused.
        """


@dataclass(frozen=True)
class CellResult:
    """How a cell ended, and what it gave."""

    ending: Ending
    output: str = ""
    """What was printed before the end, however it ended, cut to its head and tail."""
    error: str | None = None
    """A trimmed traceback, or one sentence on what ended the sandbox."""
    payload: dict[str, Any] | None = None
    """The JSON form of what the cell gave to SUBMIT."""
    remarks: Remarks | None = None
    abstention: str | None = None


@dataclass
class Submission:
    """A payload with the frozen copy of the run's files. Checks put it into its final form."""

    payload: dict[str, Any]
    folder: Path
    files: list[FileFacts]
    fault: str | None = None
    """Why the files could not be frozen."""
    made_in: Path | None = None
    """The working folder, which paths in the payload may name."""
    assumptions: list[Assumption] = field(default_factory=list)
    publications: list[Publication] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    workbooks: list[WorkbookReport] = field(default_factory=list)
    masked: MaskedSubmission | None = None
    own_words: dict[str, str] = field(default_factory=dict)
    """Under a mask, each text of the payload as the model wrote it."""

    @property
    def as_submitted(self) -> dict[str, Any]:
        """The payload, with the stand-ins that it had under a mask."""
        return self.masked.payload if self.masked else self.payload


class Workspace(Protocol):
    """A run's working folder and the sandbox in it."""

    @property
    def alive(self) -> bool: ...

    @property
    def new_calls(self) -> int:
        """Host calls since the last reset that the log could not answer."""

    def reset(self) -> None:
        """Start a new sandbox in a clean folder, with only the inputs bound.

        In a follow-up, those are the inputs of the conversation's first run.
        """

    def move_on(self) -> None:
        """Give the sandbox the inputs and outputs of the conversation's next run."""

    def run_cell(self, code: str, turn: int) -> CellResult: ...

    def freeze(self, payload: dict[str, Any]) -> Submission: ...

    def keep(self, submission: Submission) -> None:
        """Store the submission's files as the run's artifacts."""


class Checks(Protocol):
    """Whatever judges a submission."""

    def run(self, submission: Submission) -> list[CheckResult]: ...


@dataclass(frozen=True)
class Failure:
    """Something that went wrong in a turn. Its digest is the same when it recurs."""

    turn: int
    source: str
    """`cell`, or the name of a check or a tool."""
    message: str
    digest: str


@dataclass(frozen=True)
class Subject:
    """What a run is about, as memory needs to know it."""

    requests: Sequence[str]
    """The task, after those of the runs that it follows."""
    situation: str
    """The start of the task, and of its columns."""
    columns: Sequence[str] = ()
    tables: Sequence[str] = ()
    """Their digests."""
    tools: Sequence[str] = ()
    shown_before: Sequence[str] = ()
    """The ids of the feedback that the runs which it follows were shown."""
    is_masked: bool = False


@dataclass
class Recalled:
    """What memory adds to a first prompt."""

    definitions: list[ShownDefinition] = field(default_factory=list)
    feedback: list[ShownFeedback] = field(default_factory=list)
    guidelines: list[ShownGuideline] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


class Advice(Protocol):
    """A run's memory. Guidelines that cannot be reached are done without."""

    def for_task(self, subject: Subject) -> Recalled: ...

    def for_failure(self, failure: Failure, seen: Collection[str]) -> list[ShownGuideline]: ...


class Replies(Protocol):
    """Where turns come from: a model, a script or an earlier log."""

    def next_reply(self) -> ModelReplied: ...


class Log(Protocol):
    """Where a run's events are kept: Redis, or a file."""

    @property
    def history(self) -> History: ...

    def append(self, *events: Event) -> None:
        """Store all of the events or none, then apply them to `history`. Raises RunReleased."""
