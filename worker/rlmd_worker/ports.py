"""What the engine needs from the world, as small interfaces."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from rlmd.contract.usage import CallUsage, Price
from rlmd.errors import RlmdError, RunFailure


class Stop:
    """Ends a run's waits from outside. Whatever blocks calls `check` every `POLL_S` seconds."""

    POLL_S = 0.2

    def __init__(self) -> None:
        self._reason: RlmdError | None = None
        self._deadline = float("inf")

    def set(self, reason: RlmdError) -> None:
        self._reason = self._reason or reason

    def expire_in(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def check(self) -> None:
        if self._reason:
            raise self._reason
        if time.monotonic() >= self._deadline:
            raise RunFailure("run_timeout", "The run reached limits.run_timeout_s.")


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Completion:
    content: str
    finish_reason: str
    usage: CallUsage


class Model(Protocol):
    @property
    def max_output_tokens(self) -> int:
        """The longest reply to ask for."""

    @property
    def ceiling_price(self) -> Price | None:
        """The most that a token can cost, at any cache or context tier. None if unknown."""

    def complete(self, messages: Sequence[Message], max_tokens: int, stop: Stop) -> Completion:
        """Raises ContextOverflow, ModelTimeout, ModelFailure, or whatever `stop` raises."""


Ending = Literal["ok", "error", "timeout", "unstoppable", "memory", "disk", "crash", "killed"]
"""How code ended. After `ok`, `error` and `timeout` the sandbox lives; after the rest it is gone.

`unstoppable` ignored its interrupt, `memory` and `disk` passed a limit, `crash` exited or
faulted, and `killed` got a SIGKILL that the worker did not send.
"""


@dataclass(frozen=True)
class CellResult:
    ending: Ending
    output: str = ""
    """What was printed before the end, however it ended, cut to its head and tail."""
    error: str | None = None
    """A trimmed traceback, or one sentence on what ended the sandbox."""
    payload: dict[str, Any] | None = None
    """The JSON form of what the cell gave to SUBMIT."""
