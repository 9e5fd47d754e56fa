"""Two APIs and two workers that share only Redis and an object store."""

import json
import threading

import obstore
import pytest
from obstore.store import AzureStore

from harness.cluster import Cluster, living, sandboxes_of
from harness.model import Reply, cell
from harness.service import environment, wait_for

REMEMBER = "import random; x = random.random(); print(x)"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, model, azurite):
    azurite.create_container("blobs")
    variables = environment(
        model.url,
        RLMD_LEASE_S="3",
        RLMD_SLOTS="1",
        RLMD_STORE_URL="az://blobs/rlmd",
        RLMD_STORE_OPTIONS=json.dumps(azurite.options),
    )
    with Cluster(tmp_path_factory.mktemp("cluster"), variables, apis=2, workers=2) as cluster:
        yield cluster


@pytest.fixture
def api(cluster):
    cluster.wait_until_ready()
    return cluster.callers[0]


def assert_remembered(api, run_id):
    run = api.result(run_id)
    printed = float(api.trajectory(run_id, "cell.finished")[0]["output"])
    assert (run["outcome"], run["payload"]) == ("success", {"answer": printed})
    assert len(api.trajectory(run_id, "run.finished")) == 1


def test_uploads_and_artifacts_cross_hosts(cluster, api, task, azurite):
    second, both = cluster.callers[1], threading.Barrier(2, timeout=30)
    content = bytes(range(256)) * 50_000
    code = cell("open('copy.bin', 'wb').write(data.read_bytes()); SUBMIT('copy.bin')")
    inputs = {"data": api.upload("data.bin", content)}
    ids = [second.submit(task(lambda _: (both.wait(), code)[1], inputs=inputs).spec) for _ in "ab"]
    for run in map(api.result, ids):
        assert second.get(run["artifacts"][0]["url"]).content == content
    assert cluster.holder_of(ids[0]) is not cluster.holder_of(ids[1])

    wait_for(lambda: not cluster.client.exists(f"rlmd:events:{ids[0]}"))
    assert list(second.events(ids[0])) == api.trajectory(ids[0])
    assert api.result(ids[0])["payload"] == {"answer": "copy.bin"}
    store = AzureStore("blobs", client_options={"allow_http": True}, **azurite.options)
    assert len(obstore.list(store, f"rlmd/runs/{ids[0]}").collect()) == 2
    api.delete(f"/runs/{ids[0]}").raise_for_status()
    assert obstore.list(store, f"rlmd/runs/{ids[0]}").collect() == []


def test_a_killed_sandbox_costs_no_turn(cluster, api, task):
    scripted = task(REMEMBER, "import time; time.sleep(1.5); SUBMIT(x)")
    run_id = api.submit(scripted.spec)
    wait_for(lambda: len(api.trajectory(run_id, "model.replied")) == 2)
    for sandbox in sandboxes_of(cluster.holder_of(run_id).process):
        sandbox.kill()
    assert_remembered(api, run_id)
    assert (len(scripted.requests), len(api.trajectory(run_id, "sandbox.rebuilt"))) == (2, 1)


def test_a_stalled_worker_cannot_write_when_it_wakes(cluster, api, task):
    scripted = task(REMEMBER, Reply(cell("SUBMIT(-1)"), delay_s=1.5), "SUBMIT(x)")
    run_id = api.submit(scripted.spec)
    wait_for(lambda: len(scripted.requests) == 2)
    stalled = cluster.holder_of(run_id)
    stalled.process.suspend()
    try:
        wait_for(lambda: len(api.trajectory(run_id, "run.started")) == 2)
    finally:
        stalled.process.resume()
    assert_remembered(api, run_id)


def test_redis_can_die_under_a_reply(cluster, api, task):
    go_on = threading.Event()
    scripted = task(REMEMBER, lambda _: go_on.wait(30) and cell("SUBMIT(x)"))
    run_id = api.submit(scripted.spec)
    wait_for(lambda: len(scripted.requests) == 2)
    cluster.redis.kill()
    go_on.set()
    for response in (api.post("/runs", json={"task": "x"}), api.get("/readyz")):
        assert (response.status_code, response.headers["retry-after"]) == (503, "2")
    assert api.get("/healthz").status_code == 200
    threading.Event().wait(4)  # Longer than the lease.
    cluster.redis.start()
    wait_for(api.is_ready)
    assert_remembered(api, run_id)
    assert (len(scripted.requests), api.trajectory(run_id, "run.requeued")) == (2, [])


def test_another_worker_resumes_a_killed_ones_run(cluster, api, task):
    scripted = task(REMEMBER, "import time; time.sleep(1.5); SUBMIT(x)")
    run_id = api.submit(scripted.spec)
    wait_for(lambda: len(api.trajectory(run_id, "model.replied")) == 2)
    victim = cluster.holder_of(run_id)
    family = victim.process.children(recursive=True)
    victim.kill()
    assert_remembered(api, run_id)
    assert (len(scripted.requests), living(family)) == (2, [])
    [survivor] = [worker for worker in cluster.workers if worker is not victim]
    assert survivor.stop() == 0
    assert api.get("/readyz").json()["code"] == "no_worker"
    for worker in cluster.workers:
        worker.start()
