import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rlmd.contract.events import BudgetSettled, RunQueued
from rlmd.contract.history import History
from rlmd.contract.spec import RunSpec
from rlmd.contract.usage import CallUsage, Price
from rlmd.errors import CallLost, OverBudget
from rlmd_worker.engine.budget import Budget
from rlmd_worker.engine.ports import Completion, Message, Stop

PRICE = Price(1.25e-6, 1e-5)


class MemoryLog:
    def __init__(self, **limits):
        spec = RunSpec(task="Label them.", limits=limits)
        self.history = History([RunQueued(number=1, run_id="run_1", spec=spec)])
        self._lock = threading.Lock()

    def append(self, *events):
        with self._lock:
            for event in events:
                event.number = len(self.history.events) + 1
                self.history.apply(event)

    @property
    def spent(self):
        return sum(event.cost_usd for event in self.history.all(BudgetSettled))


class Writer:
    """A model whose prompt is the number of tokens that its reply needs."""

    max_output_tokens, thinking_tokens, ceiling_price = 16_384, 0, PRICE

    def __init__(self, on_call=lambda needed: None):
        self._on_call = on_call
        self.limits = []

    def complete(self, messages, max_tokens, stop, on_retry=None):
        needed = int(messages[0].content)
        self.limits.append(max_tokens)
        self._on_call(needed)
        written = min(needed, max_tokens)
        cost = 10 * PRICE.prompt + written * PRICE.completion
        usage = CallUsage(prompt_tokens=10, completion_tokens=written, cost_usd=cost)
        return Completion("", "stop" if written == needed else "length", usage)


def ask_all(budget, model, lengths):
    def ask(needed):
        messages = [Message("user", str(needed))]
        return budget.call_among_many(model, messages, Stop(), lambda cut: None)

    with ThreadPoolExecutor(64) as pool:
        return [reply.usage.completion_tokens for reply in pool.map(ask, lengths)]


def test_a_dollar_lets_many_short_calls_run_at_once():
    budget = Budget(MemoryLog(max_cost_usd=1))
    for at_once in (20, 64):  # More, once replies are known to be short.
        together = threading.Barrier(at_once, timeout=20)
        model = Writer(lambda _, together=together: together.wait())
        assert ask_all(budget, model, [5] * at_once) == [5] * at_once


def test_a_wrong_guess_at_the_length_of_replies_wastes_little_of_the_cap():
    slow = Writer(lambda _: time.sleep(0.1))
    assert ask_all(Budget(MemoryLog(max_cost_usd=1)), slow, [2000] * 38) == [2000] * 38


def test_a_long_reply_among_short_ones_is_whole():
    lengths = [5] * 100 + [16_000] + [5] * 100
    assert ask_all(Budget(MemoryLog(max_cost_usd=1)), Writer(), lengths) == lengths


@pytest.mark.parametrize(("cap", "calls"), [(1, 1), (100, 64)])
def test_long_replies_are_paid_once_when_there_is_room(cap, calls):
    model = Writer()
    ask_all(Budget(MemoryLog(max_cost_usd=cap)), model, [16_000] * calls)
    assert model.limits == [16_384] * calls


def test_a_first_try_leaves_room_for_a_thinking_budget():
    model = Writer()
    model.thinking_tokens = 8000
    ask_all(Budget(MemoryLog(max_cost_usd=0.2)), model, [5])
    assert model.limits[0] > 9000


@pytest.mark.parametrize("lengths", [[3000] * 64, [900] * 200, [16_000] * 7, [5, 9000] * 40])
def test_parallel_calls_reach_a_cap_and_never_pass_it(lengths):
    parent = MemoryLog(max_cost_usd=1)
    budget = Budget(MemoryLog(), Budget(parent))
    with pytest.raises(OverBudget) as raised:
        ask_all(budget, Writer(), lengths)
    assert raised.value.code == "max_cost_usd"
    assert 0.9 < parent.spent <= 1


def test_a_new_worker_takes_up_the_balance():
    log = MemoryLog(max_tokens=10_000)
    ask_all(Budget(log), Writer(), [1000] * 6)
    model = Writer()
    Budget(log).call(model, [Message("user", "5")], Stop())
    assert model.limits == [10_000 - 6 * 1010 - 17]


def test_accounting_reads_each_event_a_fixed_number_of_times(monkeypatch):
    reads = []

    def counted(event, name):
        reads.append(name)
        return object.__getattribute__(event, name)

    monkeypatch.setattr(BudgetSettled, "__getattribute__", counted, raising=False)

    def reads_for(calls):
        reads.clear()
        budget = Budget(MemoryLog(max_cost_usd=1))
        for _ in range(calls):
            budget.call(Writer(), [Message("user", "5")], Stop())
        return reads.count("cost_usd")

    assert 0 < reads_for(200) <= 11 * reads_for(20)


@pytest.mark.parametrize(
    ("cap", "calls", "error"), [(None, 3, CallLost), (10**6, 3, CallLost), (20_000, 2, OverBudget)]
)
def test_a_lost_call_is_made_again_only_as_far_as_the_cap_covers_every_try(cap, calls, error):
    def lose(_):
        raise CallLost

    log, model = MemoryLog(max_tokens=cap), Writer(lose)
    with pytest.raises(error):
        Budget(log).call(model, [Message("user", "5")], Stop())
    assert len(model.limits) == calls
    assert cap is None or sum(model.limits) <= cap
    assert not log.history.all(BudgetSettled)
