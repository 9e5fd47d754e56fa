import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest

from harness.forking import FORKS
from harness.model import Reply, ScriptedModel
from harness.service import wait_for
from rlmd.errors import CallLost, ContextOverflow, ModelFailure, RunReleased
from rlmd.settings import Settings
from rlmd_worker.engine.ports import Message, Stop
from rlmd_worker.models.pooled import CallServer, pooled_models, process
from rlmd_worker.models.pooled import pool as pooling


@pytest.fixture(scope="module")
def provider():
    with ScriptedModel(lambda request: f"Echo {request.last}") as provider:
        yield provider


@contextmanager
def pooled_model(provider):
    served = {"model": "openai/m", "api_base": provider.url, "api_key": "sk-a-long-secret"}
    before = set(multiprocessing.active_children())
    with closing(CallServer(Settings(models={"default": served}), FORKS)) as server:
        [started] = set(multiprocessing.active_children()) - before
        yield pooled_models(server, most=3).get("default"), psutil.Process(started.pid)


@pytest.fixture(scope="module")
def pooled(provider):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "IDLE_S", 0.3)
        with pooled_model(provider) as pooled:
            yield pooled


@pytest.fixture
def model(pooled):
    return pooled[0]


@pytest.fixture
def callers(pooled):
    return pooled[1].children


def ask(model, text, stop=None, on_retry=None):
    return model.complete([Message("user", text)], 100, stop or Stop(), on_retry).content


def test_load_adds_processes_up_to_the_most_and_they_end_when_it_passes(
    model, callers, provider, monkeypatch
):
    monkeypatch.setattr(pooling, "CALLS_A_SECOND", 0)
    answer = threading.Event()
    provider.script("Crowd", lambda request: answer.wait(60) and f"Echo {request.last}")
    texts = [f"Crowd {number}" for number in range(12)]
    with ThreadPoolExecutor(12) as threads:
        replies = threads.map(lambda text: ask(model, text), texts)
        wait_for(lambda: len(provider.requests("Crowd")) == 12)
        busy = len(callers())
        answer.set()
        assert list(replies) == [f"Echo {text}" for text in texts]
    assert busy == 3
    wait_for(lambda: len(callers()) == 1)


def test_failures_and_retries_arrive_as_they_would_from_this_process(model, provider):
    provider.script("Too long", Reply.context_overflow())
    with pytest.raises(ContextOverflow, match=r"^The prompt is too long") as caught:
        ask(model, "Too long")
    assert caught.value.code == "context_overflow"

    busy = Reply(status=429, headers={"Retry-After": "0"})
    provider.script("Refused", busy, Reply(status=401, error="sk-a-long-secret is wrong"))
    retries = []
    with pytest.raises(ModelFailure, match="is wrong") as caught:
        ask(model, "Refused", on_retry=retries.append)
    assert "sk-a-long-secret" not in str(caught.value)
    assert [retry.attempt for retry in retries] == [2]


def test_a_stopped_call_closes_its_connection(model, provider):
    provider.script("Hang", Reply(hang=True))
    stop = Stop()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(ask, model, "Hang", stop)
        [request] = wait_for(lambda: provider.requests("Hang"))
        stop.set(RunReleased("Cancelled."))
        assert isinstance(call.exception(30), RunReleased)
    assert request.dropped.wait(30)


def test_a_request_is_held_while_its_lease_is_in_doubt(model, provider):
    stop = Stop()
    stop.trust_until(0)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(ask, model, "Held", stop.child())
        others = [ask(model, "Another run") for _ in range(10)]
        was_held = not provider.requests("Held")
        stop.trust_until(float("inf"))
        assert call.result(30) == "Echo Held"
    assert was_held
    assert others == ["Echo Another run"] * 10


def test_a_call_whose_process_is_killed_is_lost_and_can_be_made_again(model, callers, provider):
    provider.script("Killed", Reply(hang=True), "Second time")
    with ThreadPoolExecutor() as threads:
        call = threads.submit(ask, model, "Killed")
        wait_for(lambda: provider.requests("Killed"))
        for caller in callers():
            caller.kill()
        assert isinstance(call.exception(60), CallLost)
    assert ask(model, "Killed") == "Second time"


def test_without_its_server_a_call_is_lost_and_the_next_hands_its_run_back(provider):
    provider.script("Orphaned", Reply(hang=True))
    with pooled_model(provider) as (model, server), ThreadPoolExecutor() as threads:
        call = threads.submit(ask, model, "Orphaned")
        [request] = wait_for(lambda: provider.requests("Orphaned"))
        server.kill()
        assert isinstance(call.exception(60), CallLost)
        with pytest.raises(RunReleased):
            ask(model, "Orphaned")
    assert request.dropped.wait(30)


def test_a_prompt_and_a_reply_that_fill_the_socket_arrive_whole(model):
    text = "Long " + "x" * 3_000_000
    assert ask(model, text) == f"Echo {text}"
