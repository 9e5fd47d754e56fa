"""One cap over many runs. Each run gets a part of what is left as its own limit, and keeps it."""

from typing import get_args

from rlmd.contract.batches import Cap
from rlmd.contract.events import BudgetReserved, BudgetSettled
from rlmd.contract.history import History
from rlmd.store.batch_state import Attempt, BatchState

CAPS: tuple[Cap, ...] = get_args(Cap)
_COUNTED = {"max_cost_usd": "cost_usd", "max_tokens": "tokens"}
# A limit must be above 0. No call fits within these.
_LEAST = {"max_cost_usd": 1e-12, "max_tokens": 1}
HEADROOM = 2
"""A share is at least this many times what any run has needed."""


def allot(state: BatchState, attempt: Attempt, sharers: int) -> bool:
    """Gives an attempt that will call models its allowance. False if it must wait for others."""
    holders = [each.allowance for each in state.attempts.values() if each.allowance]
    left = {
        name: cap - state.spent.get(name, 0) - sum(each.get(name, 0) for each in holders)
        for name, cap in state.batch.limits.items()
    }
    share = {
        name: max(amount / sharers, HEADROOM * state.most_needed.get(name, float("inf")))
        for name, amount in left.items()
    }
    is_enough = not (attempt.work and attempt.work.needs_all)
    if is_enough and all(share[name] < left[name] for name in left):
        attempt.allowance = share
    elif not holders:
        attempt.allowance, attempt.has_all = left, True
    else:
        return False
    return True


def limits_of(state: BatchState, attempt: Attempt) -> dict[str, float]:
    return as_limits({name: attempt.allowance.get(name, 0) for name in state.batch.limits})


def as_limits(amounts: dict[Cap, float]) -> dict[str, float]:
    """As a spec's `limits` take them."""
    limits: dict[str, float] = {}
    for name, amount in amounts.items():
        limits[name] = max(int(amount) if name == "max_tokens" else amount, _LEAST[name])
    return limits


def charge(state: BatchState, run: History) -> None:
    """As in the run's own account, a call that was never settled counts at its worst case."""
    reserved = run.all(BudgetReserved)
    calls: dict[int, BudgetReserved | BudgetSettled] = {each.number: each for each in reserved}
    calls |= {each.reservation: each for each in run.all(BudgetSettled)}
    for name in state.batch.limits if reserved else ():
        spent = sum(getattr(each, _COUNTED[name]) for each in calls.values())
        needed = spent + max(getattr(each, _COUNTED[name]) for each in reserved)
        state.spent[name] = state.spent.get(name, 0) + spent
        state.most_needed[name] = max(state.most_needed.get(name, 0), needed)


def charge_in_full(state: BatchState, attempt: Attempt) -> None:
    """For a run whose log is gone."""
    for name, amount in attempt.allowance.items():
        state.spent[name] = state.spent.get(name, 0) + amount
