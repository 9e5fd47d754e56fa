"""What guidelines, definitions and feedback have in common."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, Field

from rlmd.contract.documents import FailsFast
from rlmd.contract.patterns import NAME
from rlmd.errors import Conflict

MERGES_REMEMBERED = 100

Scope = Annotated[str, Field(pattern=NAME)]
Text = Annotated[str, Field(min_length=1, max_length=2000, pattern=r"\S")]
EditedVersion = Annotated[
    int | None, Field(description="The version that you read. If it is not the latest, 409.")
]
Action = Literal[
    "created",
    "imported",
    "edited",
    "merged",
    "promoted",
    "contradicted",
    "pinned",
    "unpinned",
    "retired",
    "restored",
    "approved",
]


class Imported(BaseModel):
    """The answer to an import."""

    imported: int


class Change(BaseModel):
    """One step in an entry's history."""

    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    action: Action
    run_id: str | None
    reason: str


class Entry(FailsFast):
    """Something that memory keeps for the later runs of a scope."""

    kind: ClassVar[str]
    """Its name in messages, which also starts its id."""
    plural: ClassVar[str]
    """Its name in Redis."""

    format: Literal[1] = 1
    id: str
    scope: Scope = "default"
    version: int = Field(1, ge=1, description="Goes up with each change.")
    history: list[Change] = []

    def labels(self) -> set[str]:
        """The names under which the store finds it at once."""
        return set()

    def wording(self) -> str:
        """The text by which a search finds it. Without one, only its labels do."""
        return ""

    def likely_requests(self) -> Sequence[str]:
        """Other texts that should find it."""
        return ()

    def occasions(self) -> Mapping[str, str]:
        """What the runs that it came from were about, by run."""
        return {}

    def without_run(self, run_id: str) -> bool:
        """Removes what came from a deleted run, and says whether the rest is worth keeping."""
        for change in self.history:
            change.run_id = None if change.run_id == run_id else change.run_id
        return True

    def note(self, action: Action, reason: str, run_id: str | None = None) -> None:
        if self.history:
            self.version += 1
        self.history.append(Change(action=action, run_id=run_id, reason=reason))
        merges = [change for change in self.history if change.action == "merged"]
        if len(merges) > MERGES_REMEMBERED:
            self.history.remove(merges[0])

    def require_version(self, edited: int | None) -> None:
        if edited not in (None, self.version):
            raise Conflict(
                f"The {self.kind} is at version {self.version}, and this edit is of version "
                f"{edited}. Read it again, and make your change to that."
            )
