"""One suite for every engine. Resuming is in tests/durability/test_cluster.py."""

import pytest

from engines import ENGINES, reply_for
from harness.model import Reply
from harness.service import wait_for


@pytest.fixture(params=ENGINES)
def engine_task(request, task):
    def make(*replies, **spec):
        spoken = (reply_for(request.param, r) if isinstance(r, str) else r for r in replies)
        return task(*spoken, engine=request.param, **spec)

    return make


def test_success(api, engine_task):
    scripted = engine_task("x = n * 2; print('x is', x)", "SUBMIT(answer=x)", inputs={"n": 21})
    run = api.run(scripted.spec)
    assert (run["outcome"], run["payload"]) == ("success", {"answer": 42}), run["error"]
    assert "x is 42" in scripted.requests[1].text
    assert run["usage"]["model_calls"] == len(scripted.requests) == 2


def test_repair(api, engine_task):
    validator = {"code": "def validate(payload): assert payload['answer'] == 2, 'must be two'"}
    replies = (Reply("Hello."), "SUBMIT(1)", Reply.context_overflow(), "SUBMIT(2)")
    scripted = engine_task("print('y' * 3000)", *replies, validators=[validator])
    run = api.run(scripted.spec)
    assert (run["outcome"], run["payload"]) == ("success_with_recovery", {"answer": 2}), run[
        "error"
    ]
    assert "must be two" in scripted.requests[-1].text
    assert len(scripted.requests[-1].text) < len(scripted.requests[-2].text)


def test_no_answer_is_forced(api, engine_task):
    scripted = engine_task("print(1)", limits={"max_turns": 2})
    run = api.run(scripted.spec)
    assert (run["error"]["code"], run["payload"], len(scripted.requests)) == ("max_turns", None, 2)


def test_cancel(api, engine_task):
    scripted = engine_task("print(1)", Reply(hang=True))
    run_id = api.submit(scripted.spec)
    wait_for(lambda: len(scripted.requests) == 2)
    assert api.post(f"/runs/{run_id}/cancel").json()["turns"] == 1
    assert scripted.requests[-1].dropped.wait(10)


def test_budget(api, engine_task):
    spec = engine_task("1 # " + "x" * 3000, model="priced", limits={"max_cost_usd": 0.15}).spec
    run = api.run(spec)
    assert run["error"]["code"] == "max_cost_usd"
    assert 0 < run["usage"]["cost_usd"] <= 0.15


def test_adaptive_escalates_and_carries_what_failed(api, solve):
    def answer(request):
        strong = request.body["model"] == "gpt-5"
        return f"```python\nx = globals().get('x', 0) + 1; SUBMIT([{strong}, x])\n```"

    validator = {"code": "def validate(payload): assert payload['answer'][0], 'try harder'"}
    run, task = solve(answer, engine="adaptive", model="priced", validators=[validator])
    strategies = [event["strategy"] for event in api.trajectory(run["id"], "attempt.started")]
    assert strategies == ["more_turns", "higher_effort", "best_of_n", "best_of_n", "stronger_model"]
    submitted = [e["payload"]["answer"][1] for e in api.trajectory(run["id"], "submission.checked")]
    assert (submitted, run["status"]) == ([1, 2, 1, 1, 1, 1], "succeeded")
    last = task.requests[-1]
    assert (last.body["reasoning_effort"], last.turn) == ("high", 1)
    assert "try harder" in last.last
    assert api.result(api.post(f"/runs/{run['id']}/replay").json()["id"])["divergences"] == []
