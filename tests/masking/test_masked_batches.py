"""A task is shared by a batch's items and a recipe's runs, whose data may lack what it names."""

import re

import pytest

from harness.model import cell
from harness.service import Caller, payload_of, wait_for

NAME, NUMBER = "Quillon Varre", "987-65-4321"
WITH = f"name,ssn,sales\n{NAME},{NUMBER},910\nDana Right,111-22-3333,420\n"
WITHOUT = "name,ssn,sales\nDana Right,111-22-3333,75\nEli Stone,222-33-4444,30\n"


@pytest.fixture
def api(service):
    return Caller(service.url, "the-masked-tenants-key")


def their_sales(request):
    [named] = re.findall(r"sales of (zqx[a-z]+|\w+ \w+)", request.messages[1]["content"])
    return cell(f"t = staff.table(); SUBMIT(int(t[t['name'] == {named!r}].sales.sum()))")


def results(api, spec, each):
    batch = api.post("/batches", json={"spec": spec, "each": each}).json()
    wait_for(lambda: api.get(f"/batches/{batch['id']}").json()["finished_at"])
    return api.get(f"/batches/{batch['id']}/results").json()["items"]


def assert_hidden(*tasks):
    requests = [request for each in tasks for request in each.requests]
    assert requests
    assert not [each.text for each in requests if NAME in each.text or NUMBER in each.text]


def test_a_value_of_a_later_item_is_hidden_from_the_first(api, task, solve):
    scripted = task(
        their_sales,
        task=f"Add up the sales of {NAME}.",
        inputs={"note": f"Their number is {NUMBER}."},
        checks={"second_opinion": True},
    )
    each = [{"staff": api.upload("staff.csv", text)} for text in (WITHOUT, WITH)]
    items = results(api, scripted.spec, each)
    assert_hidden(scripted)
    assert [item["payload"] for item in items] == [{"answer": 0}, {"answer": 910}]

    replay = api.result(api.post(f"/runs/{items[0]['run_id']}/replay").json()["id"])
    assert (payload_of(replay), replay["divergences"]) == ({"answer": 0}, [])
    _, later = solve("SUBMIT(len(note))", task=f"And {NAME}?", follows=items[0]["run_id"])
    assert_hidden(later)


def test_a_recipe_hides_what_its_task_names_from_the_model_that_repairs_it(api, solve):
    inputs = {"staff": api.upload("staff.csv", WITH)}
    run, scripted = solve(their_sales, their_sales, task=f"The sales of {NAME}.", inputs=inputs)
    recipe = api.post("/recipes", json={"run_id": run["id"]}).json()
    assert payload_of(api.result(recipe["build_run_id"])) == {"answer": 910}
    wait_for(lambda: api.get(f"/recipes/{recipe['id']}").json()["status"] == "ready")
    changed = {"staff": api.upload("staff.csv", "name,sales\nDana Right,75\n")}
    repaired = api.run({"recipe": recipe["id"], "inputs": changed})
    assert_hidden(scripted)
    assert (payload_of(repaired), len(scripted.requests)) == ({"answer": 0}, 2)


def test_no_model_is_asked_where_the_task_cannot_be_hidden(api, task):
    scripted = task(their_sales, task=f"Add up the sales of {NAME}.")
    unreadable = [api.upload("a.csv", WITHOUT), api.upload("b.xml", f"<name>{NAME}</name>")]
    for item in results(api, scripted.spec, [{"staff": each} for each in unreadable]):
        assert item["error"]["code"] == "cannot_mask"
        assert "each[1].staff: b.xml cannot be masked" in item["error"]["message"]
    assert scripted.requests == []

    renamed = [api.upload("a.csv", "who,sales\nDana Right,1\n"), api.upload("b.csv", WITH)]
    first, second = results(api, scripted.spec, [{"staff": each} for each in renamed])
    assert "have no masked column" in first["error"]["message"]
    assert second["payload"] == {"answer": 910}
    assert_hidden(scripted)
