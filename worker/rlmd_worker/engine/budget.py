"""Caps on tokens and dollars, kept by reserving each call's worst case before it is made."""

import math
import threading
from collections.abc import Sequence

from rlmd.contract.events import BudgetReserved, BudgetSettled
from rlmd.contract.usage import CallUsage, Price
from rlmd.errors import ContextOverflow, ModelFailure, OverBudget, RunFailure
from rlmd_worker.ports import Completion, Log, Message, Model, Stop

# A reply with less room than this could hardly hold a cell.
SHORTEST_USEFUL_REPLY = 256
TOKENS_AROUND_A_MESSAGE = 16
# The most that any listed model counts for one.
TOKENS_OF_AN_IMAGE = 50_000

Held = list[tuple[Log, BudgetReserved]]


class _Calls:
    """The calls in flight under one root run."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.count = 0


class Budget:
    """Balances are read from the logs, so they hold across workers.

    A child run's calls count against its own caps and those of every run above it.
    """

    def __init__(self, log: Log, parent: "Budget | None" = None) -> None:
        limits = log.history.spec.limits
        own = [] if limits.max_tokens is None and limits.max_cost_usd is None else [log]
        self._capped: list[Log] = [*(parent._capped if parent else ()), *own]
        self._calls: _Calls = parent._calls if parent else _Calls()

    def call(
        self,
        model: Model,
        messages: Sequence[Message],
        stop: Stop,
        prompt_tokens: int | None = None,
    ) -> Completion:
        """`prompt_tokens` is an upper bound, where a closer one than `most_tokens` is known."""
        if not self._capped:
            return model.complete(messages, model.max_output_tokens, stop)
        reply_tokens, held = self._reserve(model, prompt_tokens or most_tokens(messages), stop)
        try:
            completion = model.complete(messages, reply_tokens, stop)
        except (ContextOverflow, ModelFailure):
            _settle(held, CallUsage(cost_usd=0))  # A refusal is not billed; a timeout may be.
            raise
        else:
            _settle(held, completion.usage)
            return completion
        finally:
            with self._calls.changed:
                self._calls.count -= 1
                self._calls.changed.notify_all()

    def _reserve(self, model: Model, prompt_tokens: int, stop: Stop) -> tuple[int, Held]:
        price, longest = self._price(model), model.max_output_tokens
        with self._calls.changed:
            while True:
                stop.check()
                room, refusal = min(_room(log, prompt_tokens, price) for log in self._capped)
                # Calls in flight will give most of their reservations back.
                if room >= longest or not self._calls.count:
                    break
                self._calls.changed.wait(Stop.POLL_S)
            if room < min(SHORTEST_USEFUL_REPLY, longest):
                raise OverBudget(*refusal)
            reply_tokens, held = int(min(room, longest)), []
            for log in self._capped:
                cost = prompt_tokens * price.prompt + reply_tokens * price.completion
                reserved = BudgetReserved(tokens=prompt_tokens + reply_tokens, cost_usd=cost)
                log.append(reserved)
                held.append((log, reserved))
            self._calls.count += 1
        return reply_tokens, held

    def _price(self, model: Model) -> Price:
        in_dollars = any(log.history.spec.limits.max_cost_usd for log in self._capped)
        if model.ceiling_price is None and in_dollars:
            raise RunFailure(
                "unknown_price",
                "limits.max_cost_usd cannot be enforced, as a model's price is unknown; "
                "set its prices in rlmd.toml, or use limits.max_tokens.",
            )
        return model.ceiling_price or Price(0, 0)


def most_tokens(messages: Sequence[Message]) -> int:
    """No tokenizer makes more than one token of a byte."""
    return sum(
        len(each.content.encode()) + TOKENS_AROUND_A_MESSAGE + TOKENS_OF_AN_IMAGE * len(each.images)
        for each in messages
    )


def _room(log: Log, prompt_tokens: int, price: Price) -> tuple[float, tuple[str, str]]:
    """The reply tokens that a run's tighter cap leaves, and the error if that is too few."""
    history, rooms = log.history, []
    amounts = {each.number: (each.tokens, each.cost_usd) for each in history.all(BudgetReserved)}
    amounts |= {
        each.reservation: (each.tokens, each.cost_usd) for each in history.all(BudgetSettled)
    }
    tokens, cost = (sum(amount[part] for amount in amounts.values()) for part in (0, 1))
    if cap := history.spec.limits.max_tokens:
        rooms.append((cap - tokens - prompt_tokens, "max_tokens", f"{tokens:,} of {cap:,} tokens"))
    if dollars := history.spec.limits.max_cost_usd:
        left = dollars - cost - prompt_tokens * price.prompt
        room = left / price.completion if price.completion else math.copysign(math.inf, left)
        rooms.append((room, "max_cost_usd", f"${cost:.6f} of ${dollars:g}"))
    room, limit, spent = min(rooms)
    return room, (limit, f"The next model call could pass limits.{limit}, with {spent} committed.")


def _settle(held: Held, usage: CallUsage) -> None:
    for log, reserved in held:
        cost = reserved.cost_usd if usage.cost_usd is None else usage.cost_usd
        tokens = usage.prompt_tokens + usage.completion_tokens
        log.append(BudgetSettled(reservation=reserved.number, tokens=tokens, cost_usd=cost))
