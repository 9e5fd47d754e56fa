"""Caps on tokens and dollars, kept by reserving each call's worst case before it is made."""

import threading
from dataclasses import dataclass

from rlmd.contract.events import BudgetReleased, BudgetReserved, HostCalled, ModelReplied
from rlmd.contract.usage import Price
from rlmd.errors import RunFailure
from rlmd_worker.ports import Log, Model

# A reply with less room than this could hardly hold a cell.
SHORTEST_USEFUL_REPLY = 256


@dataclass(frozen=True)
class Allowance:
    max_tokens: int
    reservation: int | None = None


class Budget:
    """The balance is read from the log, so it holds across workers and for parallel calls."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._limits = log.history.spec.limits
        self._lock = threading.Lock()

    def reserve(self, model: Model, prompt_tokens: int) -> Allowance:
        """Set aside a call's worst case. The reply is limited to what the caps leave."""
        limits, reply_tokens = self._limits, model.max_output_tokens
        if limits.max_tokens is None and limits.max_cost_usd is None:
            return Allowance(reply_tokens)
        least, price = min(SHORTEST_USEFUL_REPLY, reply_tokens), self._price(model)
        with self._lock:
            tokens, cost = self._committed()
            if limits.max_tokens is not None:
                reply_tokens = min(reply_tokens, limits.max_tokens - tokens - prompt_tokens)
                if reply_tokens < least:
                    raise _exceeded("max_tokens", f"{tokens:,} of {limits.max_tokens:,} tokens")
            if limits.max_cost_usd is not None:
                left = limits.max_cost_usd - cost - prompt_tokens * price.prompt
                if left < least * price.completion:
                    raise _exceeded("max_cost_usd", f"${cost:.6f} of ${limits.max_cost_usd:g}")
                if price.completion:
                    reply_tokens = int(min(reply_tokens, left / price.completion))
            reserved = BudgetReserved(
                tokens=prompt_tokens + reply_tokens,
                cost_usd=prompt_tokens * price.prompt + reply_tokens * price.completion,
            )
            self._log.append(reserved)
        return Allowance(reply_tokens, reserved.number)

    def release(self, allowance: Allowance) -> None:
        """Give back the reservation of a call that the provider refused, and so did not bill."""
        if allowance.reservation:
            self._log.append(BudgetReleased(reservation=allowance.reservation))

    def _price(self, model: Model) -> Price:
        if model.ceiling_price is None and self._limits.max_cost_usd is not None:
            raise RunFailure(
                "unknown_price",
                "limits.max_cost_usd cannot be enforced, as the model's price is unknown; "
                "set its prices in rlmd.toml, or use limits.max_tokens.",
            )
        return model.ceiling_price or Price(0, 0)

    def _committed(self) -> tuple[int, float]:
        history = self._log.history
        amounts = {r.number: (r.tokens, r.cost_usd) for r in history.all(BudgetReserved)}
        for released in history.all(BudgetReleased):
            del amounts[released.reservation]
        replies: list[ModelReplied | HostCalled] = [
            *history.all(ModelReplied),
            *history.all(HostCalled),
        ]
        for reply in replies:
            if reply.usage and reply.reservation:
                cost = reply.usage.cost_usd
                amounts[reply.reservation] = (
                    reply.usage.prompt_tokens + reply.usage.completion_tokens,
                    amounts[reply.reservation][1] if cost is None else cost,
                )
        return sum(a[0] for a in amounts.values()), sum(a[1] for a in amounts.values())


def _exceeded(limit: str, spent: str) -> RunFailure:
    message = f"The next model call could pass limits.{limit}, with {spent} committed."
    return RunFailure(limit, message)
