"""Caps on tokens and dollars, kept by reserving each call's worst case before it is made."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from rlmd.contract.events import BudgetReserved, BudgetSettled, ModelReplied, ModelRetrying
from rlmd.contract.usage import CallUsage, Price
from rlmd.errors import (
    CallLost,
    ContextOverflow,
    ModelFailure,
    ModelRefused,
    OverBudget,
    RunFailure,
)
from rlmd_worker.engine.ports import Completion, Log, Message, Model, Stop
from rlmd_worker.engine.reply_limits import ReplyLimits

# A reply with less room than this could hardly hold a cell.
SHORTEST_USEFUL_REPLY = 256
TOKENS_AROUND_A_MESSAGE = 16
# The most that any listed model counts for one.
TOKENS_OF_AN_IMAGE = 50_000
# Many nested calls may be refused together, and one event says as much as all of theirs.
SAME_RETRY_S = 5
RETRIES_OF_A_LOST_CALL = 2

Held = list[tuple[Log, BudgetReserved]]
Wanted = Callable[[float, int], int]
"""The reply limit to wait for, given the room that is left and the number of calls in flight."""


class _Calls:
    """The calls in flight under one root run."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.count = 0


class _Ledger:
    """What one capped run has committed. It reads each event of the log once."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.reached: OverBudget | None = None
        self._read = 0
        self._open: dict[int, BudgetReserved] = {}
        self._tokens, self._cost = 0, 0.0

    def room(self, prompt_tokens: int, price: Price) -> tuple[float, tuple[str, str]]:
        """The reply tokens that the run's tighter cap leaves, and the error if that is too few."""
        self._catch_up()
        limits, tokens, cost, rooms = self.log.history.spec.limits, self._tokens, self._cost, []
        if cap := limits.max_tokens:
            spent = f"{tokens:,} of {cap:,} tokens"
            rooms.append((float(cap - tokens - prompt_tokens), "max_tokens", spent))
        if dollars := limits.max_cost_usd:
            left = dollars - cost - prompt_tokens * price.prompt
            room = left / price.completion if price.completion else math.copysign(math.inf, left)
            rooms.append((room, "max_cost_usd", f"${cost:.6f} of ${dollars:g}"))
        room, limit, spent = min(rooms)
        message = f"The next model call could pass limits.{limit}, with {spent} committed."
        return room, (limit, message)

    def _catch_up(self) -> None:
        for event in self.log.history.events[self._read :]:
            self._read += 1
            if isinstance(event, BudgetReserved):
                self._open[event.number] = event
                self._add(event.tokens, event.cost_usd)
            elif isinstance(event, BudgetSettled):
                reserved = self._open.pop(event.reservation)
                self._add(event.tokens - reserved.tokens, event.cost_usd - reserved.cost_usd)

    def _add(self, tokens: int, cost: float) -> None:
        self._tokens += tokens
        self._cost += cost


class Budget:
    """Balances are read from the logs, so they hold across workers.

    A child run's calls count against its own caps and those of every run above it.
    """

    def __init__(self, log: Log, parent: "Budget | None" = None) -> None:
        self.log = log
        limits = log.history.spec.limits
        own = [] if limits.max_tokens is None and limits.max_cost_usd is None else [_Ledger(log)]
        self._capped: list[_Ledger] = [*(parent._capped if parent else ()), *own]
        self._calls: _Calls = parent._calls if parent else _Calls()
        self._reply_limits = ReplyLimits()

    def call(
        self,
        model: Model,
        messages: Sequence[Message],
        stop: Stop,
        prompt_tokens: int | None = None,
    ) -> Completion:
        """`prompt_tokens` is an upper bound, where a closer one than `most_tokens` is known."""
        return self._call(model, messages, stop, prompt_tokens=prompt_tokens)[0]

    def call_among_many(
        self,
        model: Model,
        messages: Sequence[Message],
        stop: Stop,
        discard: Callable[[Completion], None],
        known_long: bool = False,
    ) -> Completion:
        """Starts with a short limit, so that a cap leaves room for other calls at the same time.

        A reply that is cut off below the model's own limit goes to `discard`, and is asked for
        again with all the room that there is. If that is no more, the cap has been reached.
        """
        first_try = None if known_long else partial(self._reply_limits.first_try, model)
        completion, limit = self._call(model, messages, stop, wanted=first_try)
        while True:
            with self._calls.changed:
                self._reply_limits.note(model, completion)
            if completion.finish_reason != "length" or limit == model.max_output_tokens:
                return completion
            discard(completion)
            completion, limit = self._call(model, messages, stop, shortest=limit + 1)

    def require_no_cap_reached(self) -> None:
        """A child may have reached a cap of this run, or of one above it, and not its own."""
        for ledger in self._capped:
            if ledger.reached:
                raise ledger.reached

    def _call(
        self,
        model: Model,
        messages: Sequence[Message],
        stop: Stop,
        *,
        prompt_tokens: int | None = None,
        wanted: Wanted | None = None,
        shortest: int = SHORTEST_USEFUL_REPLY,
    ) -> tuple[Completion, int]:
        """The reply, and the limit that it was given. Each try has a reservation of its own."""
        call = partial(self._call_once, model, messages, stop, prompt_tokens, wanted, shortest)
        for _ in range(RETRIES_OF_A_LOST_CALL):
            with suppress(CallLost):
                return call()
        return call()

    def _call_once(
        self,
        model: Model,
        messages: Sequence[Message],
        stop: Stop,
        prompt_tokens: int | None,
        wanted: Wanted | None,
        shortest: int,
    ) -> tuple[Completion, int]:
        if not self._capped:
            limit = model.max_output_tokens
            return model.complete(messages, limit, stop, self._note_retry), limit
        prompt_tokens = prompt_tokens or most_tokens(messages)
        reply_tokens, held = self._reserve(model, prompt_tokens, wanted, shortest, stop)
        try:
            completion = model.complete(messages, reply_tokens, stop, self._note_retry)
        except (ContextOverflow, ModelFailure, ModelRefused) as error:
            if not isinstance(error, CallLost):  # That may have been billed, as a timeout may.
                _settle(held, CallUsage(cost_usd=0))
            raise
        else:
            _settle(held, completion.usage)
            return completion, reply_tokens
        finally:
            with self._calls.changed:
                self._calls.count -= 1
                self._calls.changed.notify_all()

    def _note_retry(self, retry: ModelRetrying) -> None:
        with self._calls.changed:
            last, reply = self.log.history.last(ModelRetrying), self.log.history.last(ModelReplied)
            is_news = (
                last is None
                or retry.attempt > last.attempt
                or (reply is not None and reply.number > last.number)
                or (retry.at - last.at).total_seconds() >= SAME_RETRY_S
            )
            if is_news:
                self.log.append(retry)

    def _reserve(
        self, model: Model, prompt_tokens: int, wanted: Wanted | None, shortest: int, stop: Stop
    ) -> tuple[int, Held]:
        price = self._price(model)
        with self._calls.changed:
            while True:
                stop.check()
                rooms = {ledger: ledger.room(prompt_tokens, price) for ledger in self._capped}
                tightest = min(rooms, key=rooms.__getitem__)
                room, refusal = rooms[tightest]
                longest = wanted(room, self._calls.count) if wanted else model.max_output_tokens
                # Calls in flight will give most of their reservations back.
                if room >= longest or not self._calls.count:
                    break
                self._calls.changed.wait(Stop.POLL_S)
            if room < min(shortest, longest):
                tightest.reached = OverBudget(*refusal)
                raise tightest.reached
            reply_tokens, held = int(min(room, longest)), []
            for ledger in self._capped:
                cost = prompt_tokens * price.prompt + reply_tokens * price.completion
                reserved = BudgetReserved(tokens=prompt_tokens + reply_tokens, cost_usd=cost)
                ledger.log.append(reserved)
                held.append((ledger.log, reserved))
            self._calls.count += 1
        return reply_tokens, held

    def _price(self, model: Model) -> Price:
        in_dollars = any(each.log.history.spec.limits.max_cost_usd for each in self._capped)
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


def _settle(held: Held, usage: CallUsage) -> None:
    for log, reserved in held:
        cost = reserved.cost_usd if usage.cost_usd is None else usage.cost_usd
        tokens = usage.prompt_tokens + usage.completion_tokens
        log.append(BudgetSettled(reservation=reserved.number, tokens=tokens, cost_usd=cost))
