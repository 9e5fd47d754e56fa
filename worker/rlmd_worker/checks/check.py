"""What every check is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from rlmd.contract.history import History
from rlmd.contract.results import CheckResult
from rlmd_worker.engine.ports import Submission
from rlmd_worker.masking.inputs import Masks
from rlmd_worker.processes.queries import Queries
from rlmd_worker.workspace.sandboxes import Sandboxes


@dataclass(frozen=True)
class CheckContext:
    """What a run's checks may use."""

    history: History
    sandboxes: Sandboxes
    queries: Queries
    replayed: History | None
    masks: Masks | None = None
    own_masks: Masks | None = None
    """The same, unless they are a parent's. A child's submissions keep their stand-ins."""


class Check(ABC):
    """Judges the submissions of one run."""

    name: str
    is_gate = False
    """It puts the submission into its final form, so if it does not pass, the rest are skipped."""
    is_announced = True
    """The first prompt names it, and it always gives a verdict."""
    is_costly = False
    """It runs last, and only if all the others have passed."""

    def __init__(self, context: CheckContext) -> None:
        self.context = context

    @property
    def is_enabled(self) -> bool:
        return True

    @abstractmethod
    def judge(self, submission: Submission) -> CheckResult | None:
        """None if there is nothing for it to check."""

    def result(
        self, verdict: Literal["passed", "failed", "error", "skipped"], message: str | None = None
    ) -> CheckResult:
        return CheckResult(name=self.name, verdict=verdict, message=message)
