"""Verdicts on runs: whom they reach, what outranks what, and their export."""

import json
import uuid

import pytest

from harness.service import KEY, wait_for
from rlmd.cli.evaluation import read_tasks
from rlmd.cli.task_export import export_tasks
from rlmd.contract.same_tables import table_digests
from rlmd_client import Client

RULE = "Partners keep 30%,\nso count their orders at 70%."
SHOWN_RULE = "Partners keep 30%, so count their orders at 70%."
ORDERS = b"channel,amount\nweb,10\npartner,20\n"
TOTAL = "total = float(orders.table().amount.sum())\nSUBMIT(total)"
REVENUE = "What was the total revenue of all the orders?"


class Scope:
    def __init__(self, api, task):
        self.name, self._api, self._task = uuid.uuid4().hex, api, task

    def run(self, question, table=ORDERS, code=TOTAL, caller=None, **memory):
        """The run's id, and its first prompt."""
        caller = caller or self._api
        inputs = {"orders": caller.upload(f"{uuid.uuid4().hex}.csv", table)}
        memory |= {"scope": self.name, "write": False}
        scripted = self._task(code, task=question, inputs=inputs, memory=memory)
        return caller.run(scripted.spec)["id"], scripted.requests[0].last

    def judge(self, run_id, verdict, caller=None, **more):
        body = {"verdict": verdict, **more}
        answer = (caller or self._api).post(f"/runs/{run_id}/feedback", json=body)
        assert answer.status_code == 201, answer.text
        return answer.json()


@pytest.fixture
def scope(api, task):
    return Scope(api, task)


@pytest.fixture(scope="module")
def loaded_embedder(api):
    """A run waits only so long for it, and then finds no example."""
    new = {"text": "Cars are counted once.", "scope": uuid.uuid4().hex}
    guideline = api.post("/guidelines", json=new).json()
    by_meaning = {"query": "automobile", "scope": new["scope"]}
    wait_for(lambda: api.get("/guidelines", params=by_meaning).json()["items"], 170)
    api.delete(f"/guidelines/{guideline['id']}")


@pytest.mark.usefixtures("loaded_embedder")
def test_a_correction_reaches_the_same_tables_and_outranks_an_earlier_example(api, scope):
    good, _ = scope.run(REVENUE)
    example = scope.judge(good, "right")
    assert "\n    SUBMIT(total)" in scope.run(REVENUE)[1]
    assert "Verified" not in scope.run(REVENUE, examples=False)[1]
    bad, prompt = scope.run("Which channel is spelt with fewer letters?")
    assert "Verified" not in prompt

    correction = scope.judge(bad, "wrong", comment=RULE)
    assert correction["comment"] == RULE
    assert scope.judge(bad, "wrong", comment=RULE)["id"] == correction["id"]
    prompt = scope.run(REVENUE, b"amount,Channel\n1,web\n")[1]
    assert SHOWN_RULE in prompt
    assert "Verified" not in prompt
    assert SHOWN_RULE not in scope.run("Who wrote the poem?", b"poet\nA\n", "SUBMIT(1)")[1]

    assert api.delete(f"/feedback/{correction['id']}").status_code == 204
    prompt = scope.run(REVENUE)[1]
    assert SHOWN_RULE not in prompt
    assert "Verified" in prompt
    doubt = scope.judge(good, "wrong")
    assert "Verified" not in scope.run(REVENUE)[1]
    listed = api.get("/feedback", params={"scope": scope.name}).json()["items"]
    assert [each["id"] for each in listed] == [doubt["id"], example["id"]]


def test_deleting_a_run_leaves_only_the_persons_words(api, scope):
    run_id, _ = scope.run("Canary's revenue?")
    scope.judge(run_id, "right")
    scope.judge(run_id, "wrong", comment=RULE, expected={"answer": 24.125})
    api.delete(f"/runs/{run_id}").raise_for_status()
    [kept] = api.get("/feedback", params={"scope": scope.name}).json()["items"]
    assert not [word for word in ("Canary", "SUBMIT", "24.125", run_id) if word in json.dumps(kept)]
    assert f"- {SHOWN_RULE}" in scope.run("Anything at all?")[1]


def test_a_follow_up_is_judged_with_its_conversation_and_goes_with_it(api, scope, solve):
    first, _ = scope.run("Canary's revenue?")
    second, _ = solve(
        "SUBMIT(total / 2)", task="Now half.", follows=first, memory={"scope": scope.name}
    )
    assert scope.judge(second["id"], "right")["task"].startswith("Canary's revenue?")
    exported = api.get("/feedback/export", params={"scope": scope.name}).json()
    assert "Canary" in exported["task"]
    assert "Now half." in exported["task"]
    assert list(exported["spec"]["inputs"]) == ["orders"]
    api.delete(f"/runs/{first}").raise_for_status()
    assert api.get("/feedback", params={"scope": scope.name}).json()["items"] == []


@pytest.mark.usefixtures("loaded_embedder")
def test_an_analysts_feedback_reaches_others_only_once_approved(member, scope):
    giver, colleague, admin = member("analyst"), member("analyst"), member("admin")
    run_id, _ = scope.run(REVENUE, caller=giver)
    route = "/feedback/" + scope.judge(run_id, "wrong", giver, comment=RULE)["id"]
    scope.judge(run_id, "right", giver)

    def seen_by(caller):
        prompt = scope.run(REVENUE, caller=caller)[1]
        return SHOWN_RULE in prompt, "Verified" in prompt

    assert (seen_by(giver), seen_by(colleague)) == ((True, True), (False, False))
    assert giver.post(f"{route}/approve").status_code == 403
    assert admin.post(f"{route}/approve").json()["approved_by"] == admin.name
    assert seen_by(colleague) == (True, False)
    assert [colleague.request(how, route).status_code for how in ("GET", "DELETE")] == [404, 404]
    assert colleague.get("/feedback").json()["items"] == []
    assert colleague.get("/feedback/export").text == ""
    assert len(giver.get("/feedback/export").text.splitlines()) == 1


def test_a_verdict_that_does_not_fit_its_run_is_refused(api, other, solve):
    failed, _ = solve("1 / 0", limits={"max_turns": 1})
    route = f"/runs/{failed['id']}/feedback"
    assert api.post(route, json={"verdict": "right"}).status_code == 409
    misspelt = api.post(route, json={"verdict": "wrong", "expected": {"anser": 1}})
    assert (misspelt.status_code, misspelt.json()["field"]) == (422, "expected")
    assert other.post(route, json={"verdict": "wrong"}).status_code == 404
    assert api.get(route).json()["items"] == []


def test_judged_runs_export_as_tasks_with_their_files(service, scope, tmp_path):
    codes = (TOTAL, TOTAL, "ABSTAIN('No dates.')", TOTAL)
    right, corrected, abstained, doubted = (scope.run(REVENUE, code=code)[0] for code in codes)
    with Client(service.url, KEY) as client:
        for run_id in (right, abstained, doubted):
            client.get(run_id).feedback("right")
        client.get(corrected).feedback("wrong", RULE, expected={"answer": 24.01})
        client.get(doubted).feedback("wrong")
        export_tasks(client, scope.name, tmp_path)
    tasks = {task.id: task for task in read_tasks(tmp_path / "tasks.jsonl", None)}
    expected = {right: {"answer": 30}, corrected: {"answer": 24.01}, abstained: {}}
    assert {name: task.expected for name, task in tasks.items()} == expected
    assert (tasks[abstained].unanswerable, tasks[corrected].tolerance) == (True, {"answer": 0.005})
    assert (tmp_path / tasks[right].spec["inputs"]["orders"]["$file"]).read_bytes() == ORDERS


def test_a_correction_is_about_the_tables_that_its_script_names():
    lake = {"lake": dict.fromkeys(["dbo.orders.id", "dbo.staff.name"], "")}
    judged = set(table_digests(lake, [], "lake.query('select * from orders')"))
    assert judged & set(table_digests({"l": {"dbo.orders.id": "", "dbo.orders.new": ""}}, []))
    assert not judged & set(table_digests({"lake": {"dbo.staff.name": ""}}, []))


def test_a_follow_up_is_told_what_people_have_since_taken_back(api, scope, solve):
    meaning = {"term": "revenue", "text": "All orders.", "scope": scope.name}
    definition = api.post("/definitions", json=meaning).json()
    judged, _ = scope.run(REVENUE)
    correction = scope.judge(judged, "wrong", comment=RULE)
    scope.judge(judged, "wrong", comment="Round to cents.")
    first, _ = scope.run(REVENUE)
    api.delete(f"/feedback/{correction['id']}").raise_for_status()
    api.patch(f"/definitions/{definition['id']}", json={"text": "Web orders."}).raise_for_status()
    _, task = solve("SUBMIT(total)", follows=first, memory={"scope": scope.name, "write": False})
    outdated = task.requests[0].last.partition("no longer hold.")[2].partition("\n\n")[0]
    assert outdated.splitlines()[1:] == [
        '- The definition of revenue as "All orders."',
        f'- The correction "{SHOWN_RULE}"',
    ]
