import re

import pytest
import yaml

from harness.service import Caller
from write_openapi import PATH

ROUTES = [
    f"{method.upper()} {path}"
    for path, methods in yaml.safe_load(PATH.read_text())["paths"].items()
    for method in methods
]
OPEN = {"GET /healthz", "GET /readyz", "GET /metrics", "GET /ui", "GET /sign-in"}
# An analyst has every route under these, for their own things alone.
OWNED = ("/files", "/runs", "/batches", "/feedback")
NOT_FOR_ANALYSTS = {"POST /runs/{run_id}/mine", "POST /feedback/{feedback_id}/approve"}
SHARED_WITH_ANALYSTS = (
    "/recipes",
    "/definitions",
    "/skills",
    "/tools",
    "/agents",
    "/usage",
    "/me",
    "/sources",
)


def is_allowed(role, route):
    method, path = route.split()
    if role == "analyst":
        is_shared = method == "GET" and path.startswith(SHARED_WITH_ANALYSTS)
        return is_shared or (path.startswith(OWNED) and route not in NOT_FOR_ANALYSTS)
    return role == "admin" or method == "GET"


def send(caller, route, **ids):
    method, path = route.split()
    path = re.sub(r"\{(\w+)\}", lambda name: ids.get(name[1], "1"), path)
    return caller.request(method, path, json=None if method in ("GET", "DELETE") else {})


@pytest.mark.parametrize("role", ["admin", "auditor", "analyst"])
def test_every_route_with_every_role(member, role):
    caller = member(role)
    guarded = [route for route in ROUTES if route not in OPEN]
    refused = {route for route in guarded if send(caller, route).status_code == 403}
    assert refused == {route for route in guarded if not is_allowed(role, route)}


def test_every_other_route_needs_a_bearer_and_a_tenant(service, member):
    nobody, outsider = Caller(service.url, ""), member()
    assert {route for route in ROUTES if send(nobody, route).status_code != 401} == OPEN
    assert {route for route in ROUTES if send(outsider, route).status_code != 403} == OPEN


@pytest.fixture
def owned(member, task):
    """An analyst, and the ids of what they made."""
    owner = member("analyst")
    upload = owner.upload("a.csv", b"x\n1\n")
    cell = "open('out.txt', 'w').write('x')\nSUBMIT(answer=len(a.table()))"
    run = owner.run(task(cell, inputs={"a": upload}, metadata={"team": "x"}).spec)
    assert (run["status"], run["created_by"]) == ("succeeded", owner.name)
    return owner, {"run_id": run["id"], "file_id": upload["$file"], "name": "out.txt"}


def test_another_analysts_things_are_absent_on_every_route(member, owned):
    (owner, ids), colleague, auditor = owned, member("analyst"), member("auditor")
    never_made = {name: re.sub("[0-9a-f]{32}", "0" * 32, value) for name, value in ids.items()}
    for route in ROUTES:
        if re.search("{(run|file)_id}", route) and is_allowed("analyst", route):
            answer, absent = send(colleague, route, **ids), send(colleague, route, **never_made)
            assert answer.status_code == 404, route
            assert re.sub("[0-9a-f]{32}", "0" * 32, answer.text) == absent.text, route
            if route.startswith("GET"):
                assert send(owner, route, **ids).is_success, route
                assert send(auditor, route, **ids).is_success, route


def test_an_analyst_lists_and_uses_only_their_own(member, owned):
    (owner, ids), colleague = owned, member("analyst")
    for query in ("", "?status=succeeded", "?metadata=team=x"):
        assert [run["id"] for run in owner.get(f"/runs{query}").json()["items"]] == [ids["run_id"]]
        assert colleague.get(f"/runs{query}").json()["items"] == []
    for handle in ({"$file": ids["file_id"]}, {"$folder": ids["file_id"]}):
        problem = colleague.post("/runs", json={"task": "Count.", "inputs": {"a": handle}}).json()
        assert problem["detail"] == f"inputs.a: There is no file {ids['file_id']}."


def test_nothing_is_built_on_another_analysts_things(member, owned):
    (owner, ids), colleague = owned, member("analyst")
    run_id, spec = ids["run_id"], {"task": "Count."}
    for handle in ({"$file": f"{run_id}/out.txt"}, {"$file": ids["file_id"]}):
        for path, body in (
            ("/runs", spec | {"inputs": {"a": [handle]}}),
            ("/batches", {"spec": spec, "each": [{"a": 1}, {"a": handle}]}),
        ):
            assert "There is no" in colleague.post(path, json=body).json()["detail"]
    assert "There is no" in colleague.post("/runs", json=spec | {"follows": run_id}).text
    feedback = owner.post(f"/runs/{run_id}/feedback", json={"verdict": "right"}).json()
    assert colleague.delete(f"/feedback/{feedback['id']}").status_code == 404
    for path in ("/feedback", "/feedback/export", "/runs?query=a.csv"):
        assert run_id in owner.get(path).text
        assert run_id not in colleague.get(path).text


def test_children_are_their_parents_creators(member, task):
    owner, child = member("analyst"), task("SUBMIT(answer=1)")
    text = child.spec["task"]  # In two halves, so that the parent's prompts never hold it.
    parent = task(f"SUBMIT(**spawn_subagent({text[:9]!r} {text[9:]!r}))")
    children = f"/runs?parent_id={owner.run(parent.spec)['id']}"
    [listed] = owner.get(children).json()["items"]
    assert owner.get(f"/runs/{listed['id']}").json()["created_by"] == owner.name
    assert member("analyst").get(children).json()["items"] == []


def test_people_do_not_share_idempotency_keys(member, task):
    spec, headers = task("SUBMIT(answer=1)").spec, {"Idempotency-Key": "monday"}
    first, second = member("analyst"), member("analyst")
    ids = [each.post("/runs", json=spec, headers=headers).json()["id"] for each in (first, second)]
    assert ids[0] != ids[1]
    assert first.post("/runs", json=spec, headers=headers).json()["id"] == ids[0]


def test_an_analyst_who_also_audits_reads_all_and_changes_only_their_own(member, owned):
    (_, ids), both = owned, member("analyst", "auditor")
    assert both.get(f"/runs/{ids['run_id']}").status_code == 200
    assert both.delete(f"/runs/{ids['run_id']}").status_code == 404


def test_uploads_are_listed_in_pages_to_those_who_may_see_them(member):
    owner, colleague = member("analyst"), member("analyst")
    first, others, last = (each.upload("a", b"x")["$file"] for each in (owner, colleague, owner))
    page = owner.get("/files?limit=1").json()
    rest = owner.get("/files", params={"limit": 1, "cursor": page["next"]}).json()
    assert [each["id"] for each in page["items"] + rest["items"]] == [last, first]
    assert rest["next"] is None
    assert others in member("auditor").get("/files").text
    assert member("auditor").get("/usage").json()["stored_bytes"] >= 3
    assert owner.get("/usage").json()["stored_bytes"] is None


def test_usage_is_split_by_caller(member, owned):
    (owner, _), colleague = owned, member("analyst")
    assert member("auditor").get("/usage").json()["by_caller"][owner.name]["model_calls"] == 1
    own = owner.get("/usage").json()
    assert (own["model_calls"], list(own["by_caller"])) == (1, [owner.name])
    assert colleague.get("/usage").json()["model_calls"] == 0
