import json

from harness.model import Reply
from harness.service import KEY, PROVIDER_KEY, Caller, wait_for


def test_another_tenants_things_are_404(api, other, solve):
    upload = api.upload("a.txt", b"a")
    run, _ = solve("open('b.txt', 'w').close(); SUBMIT(1)")
    base = f"/runs/{run['id']}"
    reads = ["", "/result", "/events", "/trajectory", "/artifacts/b.txt"]
    requests = [("GET", base + path) for path in reads]
    requests += [("POST", f"{base}/cancel"), ("POST", f"{base}/replay"), ("DELETE", base)]
    requests += [(method, f"/files/{upload['$file']}") for method in ("GET", "DELETE")]
    assert {other.request(*request).status_code for request in requests} == {404}
    assert other.post("/runs", json={"task": "x", "inputs": {"a": upload}}).status_code == 422
    assert run["id"] not in other.get("/runs").text
    assert api.get(base).json() == run


def test_quotas_hold_runs_back_and_then_refuse(service, task, solve):
    small, hanging = Caller(service.url, "the-small-tenants-key"), task(Reply(hang=True))
    running = small.submit(hanging.spec)
    wait_for(lambda: hanging.requests)
    unwanted, wanted = task("SUBMIT(1)"), task("SUBMIT(2)")
    waiting = [small.submit(scripted.spec) for scripted in (unwanted, wanted)]
    refused = small.post("/runs", json={"task": "x"})
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "5")
    assert solve("SUBMIT(1)")[0]["status"] == "succeeded"
    assert [run["id"] for run in small.get("/runs?status=queued").json()["items"]] == waiting[::-1]
    for run_id in (waiting[0], running):
        assert small.post(f"/runs/{run_id}/cancel").json()["status"] == "cancelled"
    assert small.result(waiting[1])["payload"] == {"answer": 2}
    assert unwanted.requests == []


def test_secrets_reach_no_event_log_or_prompt(service, api, solve):
    run, task = solve("1", lambda request: Reply(status=401, error=json.dumps(request.headers)))
    assert "Bearer [secret]" in run["error"]["message"] or "REDACTED" in run["error"]["message"]
    log = service.log.read_text()
    for text in (json.dumps([run, api.trajectory(run["id"])]), log, task.requests[-1].text):
        assert PROVIDER_KEY not in text
        assert KEY not in text
    lines = [json.loads(line) for line in log.splitlines() if run["id"] in line]
    assert [line["message"] for line in lines if "seconds" in line] == [
        "model.replied",
        "cell.finished",
    ]
