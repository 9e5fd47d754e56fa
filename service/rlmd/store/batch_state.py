"""What is kept of a batch. Any worker can take its next step from this alone."""

from typing import Any, Literal

from pydantic import BaseModel

from rlmd.contract.batches import Batch, BatchEvent, Cap
from rlmd.contract.callers import Caller, Role
from rlmd.contract.recipes import Plan, Version
from rlmd.contract.results import RunError


class Item(BaseModel):
    """One entry of `each`."""

    inputs: dict[str, Any]
    labels: dict[str, str]


class MaskedHandle(BaseModel):
    """Data that only some items have, and whose masked values their shared task may name."""

    field: str
    """Its place in the request."""
    as_json: str


class Work(BaseModel):
    """An item that needs a run."""

    index: int
    tried: list[int] = []
    """The places, among the batch's plans, of those that failed on it."""
    needs_all: bool = False
    """A share of the cap was too little for it."""


class Attempt(BaseModel):
    """A run that the batch has decided on, and whose end it has yet to take in."""

    work: Work | None = None
    """None for a build."""
    version: Version | None = None
    """What a build is making."""
    may_ask_model: bool = True
    offered: list[int] = []
    """The places of the plans that it may start from."""
    allowance: dict[Cap, float] = {}
    has_all: bool = False
    """Its allowance is all that was left of the caps."""


class BatchState(BaseModel):
    """A batch, with what it is doing and what it has learned."""

    format: Literal[1] = 1
    batch: Batch
    tenant: str
    role: Role
    traceparent: str | None = None
    revision: int = 1
    """Each change names the one that it started from, and fails if there has been another."""
    retries: int = 0
    is_cancelled: bool = False

    scanned: int = 0
    """The items before this place have been taken up."""
    waiting: list[Work] = []
    attempts: dict[str, Attempt] = {}
    """By run id."""

    plans: list[Plan] = []
    example: str | None = None
    """A run that the model solved, and of which no recipe has been made yet."""
    failures: int = 0
    """The model's, in a row."""
    rejections: int = 0
    """Of recipes, in a row."""
    solves_before_next_build: int = 0

    spent: dict[Cap, float] = {}
    most_needed: dict[Cap, float] = {}
    """By any one run."""
    cap_reached: RunError | None = None

    @property
    def caller(self) -> Caller:
        return Caller(self.tenant, self.batch.created_by, self.role, self.traceparent)

    @property
    def chore_subject(self) -> str:
        """A retry gets a chore of its own, which the end of the last one cannot take away."""
        return f"{self.retries}/{self.batch.id}"

    @property
    def event(self) -> BatchEvent:
        if self.batch.finished_at:
            return BatchEvent(type="batch.finished", number=self.revision, batch=self.batch)
        return BatchEvent(type="batch.progress", number=self.revision, batch=self.batch)
