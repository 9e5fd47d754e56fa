import json
import threading

from harness.model import cell


def test_events_arrive_live_in_order_and_resume(api, task):
    go_on = threading.Event()
    scripted = task("print('a\\u2028b')", lambda _: go_on.wait(30) and cell("SUBMIT(1)"))
    run_id = api.submit(scripted.spec)
    seen = []
    for event in api.events(run_id):
        seen.append(event)
        if event["type"] == "feedback.sent":
            break
    assert api.get(f"/runs/{run_id}").json()["status"] == "running"
    go_on.set()
    seen += api.events(run_id, after=len(seen))
    assert [event["number"] for event in seen] == list(range(1, len(seen) + 1))
    assert [event["type"] for event in seen] == [
        *("run.queued", "run.started", "run.prepared"),
        *("model.replied", "cell.finished", "feedback.sent"),
        *("model.replied", "cell.finished", "submission.checked", "run.finished"),
    ]
    assert seen == api.trajectory(run_id)


def test_the_wire_format_and_the_end_of_a_stream(api, solve):
    run, _ = solve("SUBMIT(1)")
    last = api.trajectory(run["id"])[-1]
    path = f"/runs/{run['id']}/events"
    response = api.get(path, headers={"Last-Event-ID": str(last["number"] - 1)})
    assert response.headers["content-type"].startswith("text/event-stream")
    fields = dict(line.split(": ", 1) for line in response.text.strip().split("\n"))
    assert (fields["event"], fields["id"]) == ("run.finished", str(last["number"]))
    assert json.loads(fields["data"]) == last
    assert api.get(path, headers={"Last-Event-ID": fields["id"]}).status_code == 204
    assert api.get(path, headers={"Last-Event-ID": "x"}).status_code == 422
