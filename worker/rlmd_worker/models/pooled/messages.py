"""What a worker and its call processes say to each other. Both ends are trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from rlmd.contract.events import ModelRetrying
from rlmd.contract.usage import Price
from rlmd.errors import RunFailure
from rlmd_worker.engine.ports import Completion, Message, Model
from rlmd_worker.models.catalog import ModelKey


@dataclass(frozen=True)
class Traits:
    """What a run must know of a model before it calls."""

    max_output_tokens: int
    thinking_tokens: int
    ceiling_price: Price | None

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model.max_output_tokens, model.thinking_tokens, model.ceiling_price)


@dataclass(frozen=True)
class Ask:
    """Starts a call."""

    model: ModelKey
    messages: Sequence[Message]
    max_tokens: int
    trusted_until: float
    """On the monotonic clock, which a host's processes share."""


@dataclass(frozen=True)
class Doubt:
    """A request is held back, since the call's trust in its lease has run out."""


@dataclass(frozen=True)
class Trust:
    """The answer to a Doubt. A worker that has stalled gives none."""

    until: float


@dataclass(frozen=True)
class Cancel:
    """Ends a call, and closes its connection."""


@dataclass(frozen=True)
class Outcome:
    """The end of a call."""

    result: Completion | RunFailure
    traits: Traits
    """They change when a provider turns out to take no reasoning effort."""


Order = Ask | Trust | Cancel
Report = Doubt | ModelRetrying | Outcome
