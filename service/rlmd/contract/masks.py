"""Masks: which columns a model may not see, and what a run's log says of them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from rlmd.contract.documents import Document
from rlmd.contract.explanation import RunWarning

Action = Literal["token", "drop"]
Pattern = Annotated[str, Field(min_length=1, max_length=200, pattern=r"\S")]
Mask = Annotated[dict[Pattern, Action], Field(max_length=200)]

HOLDS_REAL_VALUES = (
    "holds real values of masked columns, perhaps under other names; "
    "give it a `mask` that names those columns, or follow its run instead"
)
NO_SEMANTIC_MODELS = (
    "cannot be used under your tenant's mask, since a measure can give any column's values; "
    "use the model's tables as a $lakehouse or a $database"
)


class Maskable(Document):
    """A handle whose columns can be masked."""

    mask: Mask = Field({}, description="Columns or `*` patterns.", exclude_if=lambda mask: not mask)


def mask_of(handle: object, tenants: Mask) -> Mask:
    """The tenant's patterns with the handle's own. `drop` is the stricter, and wins."""
    if not isinstance(handle, Maskable):
        return {}
    return handle.mask | {
        pattern: "drop" if handle.mask.get(pattern) == "drop" else action
        for pattern, action in tenants.items()
    }


class NamedValue(BaseModel, frozen=True):
    """A masked value that a task names. It stays hidden in runs whose own data lacks it."""

    stand_in: str
    text: str
    kind: str
    column: str


class MaskedInputs(BaseModel):
    """What was masked when a run read its inputs."""

    columns: dict[str, dict[str, Action]] = Field(description="By input.")
    digests: dict[str, str] = Field(description="Of each such input's patterns, and the key.")
    warnings: list[RunWarning] = Field([], description="From reading the original files.")
    named: list[NamedValue] = Field([], description="The masked values that its request names.")


class MaskedSubmission(BaseModel):
    """A submission as the model made it, before the real values were put back."""

    payload: dict[str, Any]
    files: list[str] = Field([], description="Those into which real values were put.")
    values: dict[str, Any] = Field({}, description="For the stand-ins in its explanation.")


def absent_unless_masked() -> Any:
    return Field(None, description="Only under a mask.", exclude_if=lambda value: value is None)
