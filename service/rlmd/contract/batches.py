"""Batches: one spec, run over many inputs."""

from datetime import UTC, datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from rlmd.contract.documents import Document
from rlmd.contract.explanation import RunWarning
from rlmd.contract.recipes import RecipeUsed
from rlmd.contract.results import RunError
from rlmd.contract.run import Artifact
from rlmd.contract.spec import RunSpec
from rlmd.contract.usage import Usage

MAX_ITEMS = 10_000

BatchStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
"""Of a batch, or of one of its items."""
Cap = Literal["max_cost_usd", "max_tokens"]


class NewBatch(Document):
    """A request to run one spec over many inputs."""

    spec: RunSpec = Field(description="Its caps and its webhook are the whole batch's.")
    each: list[dict[str, Any]] = Field(
        min_length=1, max_length=MAX_ITEMS, description="Each item's inputs, laid over the spec's."
    )


class BatchScript(BaseModel):
    """What came of making a recipe from one of a batch's runs."""

    version: int | None = Field(description="Null if it was rejected.")
    script: str | None
    reason: str | None = Field(description="Why it was rejected.")
    calls_models: bool
    run_id: str | None = Field(description="The run that it was made from.")
    build_run_id: str | None


class Batch(BaseModel):
    """A batch and its progress."""

    id: str = Field(examples=["batch_0065f3a8c2d41b9e7a10c4d2f6b85e31"])
    title: str = Field(description="The start of the task.")
    status: BatchStatus = Field("queued", description="`succeeded` only if every item did.")
    error: RunError | None = None
    paused: str | None = Field(None, description="Why its queued items wait, if storage is full.")
    total: int
    counts: dict[BatchStatus, int] = Field(description="Its items, by status.")
    usage: Usage = Field(Usage(), description="Of all its runs that have ended.")
    limits: dict[Cap, float] = {}
    recipe: RecipeUsed | None = Field(None, description="The one that the spec names.")
    scripts: list[BatchScript] = Field([], description="The recipes that it made for itself.")
    metadata: dict[str, Any] = {}
    created_by: str
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    finished_at: datetime | None = None


class BatchEvent(BaseModel):
    """A batch as it stood after one of its changes."""

    type: Literal["batch.progress", "batch.finished"]
    number: int = Field(description="It grows with each change, and may skip.")
    batch: Batch


class ItemState(BaseModel):
    """Where one of a batch's items stands."""

    status: BatchStatus = "queued"
    run_id: str | None = Field(None, description="Its latest run.")
    error: RunError | None = None


class ItemResult(ItemState):
    """One item, with its answer if it has one."""

    index: int = Field(description="Its place in `each`, from 0.")
    inputs: dict[str, str] = Field({}, description="Its own inputs in short, such as files' names.")
    payload: dict[str, Any] | None = None
    warnings: list[RunWarning] = []
    artifacts: list[Artifact] = []


def all_queued(total: int) -> dict[BatchStatus, int]:
    counts: dict[BatchStatus, int] = dict.fromkeys(get_args(BatchStatus), 0)
    counts["queued"] = total
    return counts
