"""A full Redis or disk refuses new work and says why, while deleting and ending go on."""

import shutil
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from redis import RedisError

from harness.service import Process, wait_for
from rlmd.api.app import create_app
from rlmd.api.context import Context
from rlmd.batches import requests
from rlmd.batches.steps import advance
from rlmd.contract.events import RunPrepared, RunStarted
from rlmd.contract.guidelines import Guideline
from rlmd.contract.results import RunError
from rlmd.errors import RunReleased, StorageFailure
from rlmd.settings import Settings
from rlmd.store import deletion, disks, erasure
from rlmd.store.append_only_file import SET_ASIDE_BYTES, AppendOnlyFile
from rlmd.store.workers import WorkerReport
from rlmd_worker.engine.ports import Stop
from rlmd_worker.sources.copying import copy_measured

MIB = 2**20
RUN = {"task": "Go."}
BATCH = {"spec": RUN, "each": [{"n": 1}, {"n": 2}]}


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    """An API on a private Redis of its own, with no worker."""
    folder = tmp_path_factory.mktemp("full")
    command = ["redis-server", "--port", 0, "--unixsocket", "redis.sock", "--save", ""]
    with Process([*command, "--appendonly", "yes"], folder / "redis/log"):
        wait_for((folder / "redis/redis.sock").exists)
        tenants = {"default": {"key": "the-default-tenants-key", "max_storage_mb": 1}}
        yield Context(
            Settings(data_dir=folder, models={"default": {"model": "m"}}, tenants=tenants)
        )


@pytest.fixture(scope="module")
def api(context):
    app = create_app()
    app.state.context = context
    return TestClient(app, headers={"Authorization": "Bearer the-default-tenants-key"})


@pytest.fixture
def store(context):
    context.store.redis.config_set("maxmemory", 0)
    context.store.redis.flushall()
    return context.store


@pytest.fixture
def leave_free(monkeypatch):
    def leave(size):
        usage = shutil.disk_usage("/")._replace(free=size)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)

    return leave


@pytest.fixture(params=["memory", "disk"])
def fill(request, store, leave_free):
    """Fills it, and returns the words that name it."""

    def fill():
        if request.param == "memory":
            store.redis.config_set("maxmemory", 1)
        else:
            leave_free(0)
        return f"{request.param} is full"

    return fill


def made(api, path, body):
    return api.post(path, json=body).raise_for_status().json()["id"]


def running(api, store, **limits):
    record = store.runs.get(made(api, "/runs", RUN | {"limits": limits}))
    return store.runs.append(record, [RunStarted(worker="w")])


def succeeded(api, store):
    record = running(api, store)
    history = store.logs.history(record)
    end = history.cancel().model_copy(update={"status": "succeeded", "error": None})
    prepared = RunPrepared(seed=1, sources=[], system="", prompt="")
    return store.append(record, history, prepared, end)[0].id


def report(store, **facts):
    store.workers.report("w", WorkerReport(running=0, slots=1, unpriced_models=[], **facts))


def deletions(api):
    entries = api.get("/audit", params={"action": "deleted"}).json()["items"]
    return [(entry["resource"], entry["actor"], entry["detail"]) for entry in entries]


def test_everything_can_be_cancelled_and_deleted_and_is_audited(api, context, store, fill):
    judged, source, live = succeeded(api, store), succeeded(api, store), running(api, store).id
    made(api, f"/runs/{judged}/feedback", {"verdict": "wrong"})
    batch = made(api, "/batches", BATCH)
    [item] = advance(store, context.admission, store.batches.get(batch)).attempts
    api.post("/skills", content="---\nname: brief\n---\nBe brief.").raise_for_status()
    doomed = [
        ("feedback", made(api, f"/runs/{source}/feedback", {"verdict": "wrong"})),
        ("guidelines", made(api, "/guidelines", {"text": "Weigh in kilos."})),
        ("definitions", made(api, "/definitions", {"term": "churn", "text": "Who left."})),
        ("files", api.post("/files", files={"file": ("a", b"x")}).json()["id"]),
        ("skills", "brief"),
        ("runs", source),  # With the build of the next, which has to be cancelled and settled.
        ("recipes", made(api, "/recipes", {"run_id": source, "name": "totals"})),
        ("runs", judged),
        ("runs", live),
        ("batches", batch),
    ]
    fill()
    assert api.post(f"/runs/{live}/cancel").json()["status"] == "cancelled"
    assert api.post(f"/batches/{batch}/cancel").json()["status"] == "cancelled"
    for kind, name in doomed:
        assert api.delete(f"/{kind}/{name}").status_code == 204, kind
        assert api.get(f"/{kind}/{name}").status_code == 404
    assert {entry[0] for entry in deletions(api)} == {item, *(name for _, name in doomed)}
    assert requests.purge_runs(store, batch) is None
    for pattern in ("run:*", "events:*", "batch:*", "verdicts:default", "recipe*", "skills:*"):
        assert store.redis.keys(f"rlmd:{pattern}") == []
    assert store.quotas.used("default") == 0


def test_new_work_is_refused_with_the_cause_and_a_batch_waits(api, context, store, fill):
    batch = made(api, "/batches", BATCH)
    cause = fill()
    report(store)
    upload = api.post("/files", files={"file": ("a", b"x")})
    for refused in (api.post("/runs", json=RUN), api.post("/batches", json=BATCH), upload):
        assert (refused.status_code, refused.json()["code"]) == (507, "storage_full")
        assert cause in refused.json()["detail"]
    probe = api.get("/readyz")
    assert (probe.status_code, probe.json()["code"]) == (503, "storage_full")
    assert cause in probe.json()["detail"]
    assert api.get("/readyz?room=false").status_code == 200
    assert advance(store, context.admission, store.batches.get(batch)).batch.counts["queued"] == 2
    assert cause in api.get(f"/batches/{batch}").json()["paused"]


def test_a_batch_says_that_it_waits_for_its_tenants_quota(api, context, store):
    def step():
        return advance(store, context.admission, store.batches.get(batch)).batch

    batch = made(api, "/batches", BATCH)
    report(store)
    store.quotas.charge("default", "run_1", "log", 2 * MIB)
    assert "may store 1 MB" in step().paused
    store.quotas.release("default", "run_1")
    resumed = step()
    assert (resumed.paused, resumed.counts["running"]) == (None, 1)


def test_a_run_waits_for_room_until_its_time_is_up_and_then_ends(api, store, fill):
    record = running(api, store)
    history = store.logs.history(record)
    cause = fill()
    with pytest.raises(RedisError):  # Its worker tries again.
        store.append(record, history, RunStarted(worker="w"))
    history.events[-1].at -= timedelta(seconds=history.spec.limits.run_timeout_s)
    with pytest.raises(StorageFailure, match=cause):
        store.append(record, history, RunStarted(worker="w"))
    end = history.finish(RunError(code="storage_full", message=cause))
    assert store.append(record, history, end)[0].finished
    with pytest.raises(RunReleased):  # So the worker of a cancelled run stops waiting.
        store.append(record, history, RunStarted(worker="w"))


def test_leases_and_the_chores_that_free_memory_go_on_in_a_full_redis(api, store):
    held, kept, gone = running(api, store), succeeded(api, store), succeeded(api, store)
    store.redis.zadd("rlmd:leases", {held.id: 0})
    store.redis.config_set("maxmemory", 1)
    assert "memory is full" in api.post("/guidelines", json={"text": "Be brief."}).json()["detail"]
    assert store.leases.renew({held.id: held.events}) == store.leases.expired() == []
    deletion.delete_run(store, store.runs.get(gone))
    store.chores.schedule("purge", f"default/{gone}")
    deletion.purge(store, store.chores.take("purge", 30))
    chore = store.chores.take("archive", 30)
    store.logs.archive(chore.subject)
    store.chores.finish(chore)
    assert not store.chores.is_owed("archive", kept)
    assert store.redis.keys("rlmd:events:*") == [f"rlmd:events:{held.id}".encode()]
    erasure.erase_deleted(store.redis)
    assert store.redis.get(erasure.ERASED) == b"1"


def test_new_runs_leave_some_memory_to_those_under_way(api, store):
    record = running(api, store)
    store.redis.set("other", bytes(20 * MIB))
    store.redis.bgrewriteaof()  # Which also empties the buffer that holds a copy of it.
    wait_for(lambda: not store.redis.info()["aof_rewrite_in_progress"])
    facts = store.redis.info()
    used = facts["used_memory"] - facts["mem_not_counted_for_evict"]
    store.redis.config_set("maxmemory", int(used / 0.93))
    assert api.post("/runs", json=RUN).status_code == 507
    store.runs.append(record, [RunStarted(worker="w")])


def test_logs_cannot_take_a_tenant_ever_further_past_its_quota(api, store):
    run_id = made(api, "/runs", RUN | {"inputs": {"text": "x" * MIB}})
    assert api.post("/runs", json=RUN).status_code == 507  # While it is still queued.
    api.post(f"/runs/{run_id}/cancel")
    store.logs.archive(run_id)
    assert "may store 1 MB" in api.post("/runs", json=RUN).json()["detail"]
    api.delete(f"/runs/{run_id}")
    assert api.post("/runs", json=RUN).status_code == 202


def test_a_run_that_a_chore_deletes_for_its_batch_names_who_asked(api, context, store, monkeypatch):
    batch = made(api, "/batches", BATCH)
    [item] = advance(store, context.admission, store.batches.get(batch)).attempts
    api.post(f"/batches/{batch}/cancel")
    with monkeypatch.context() as patched:
        patched.setattr(requests, "RUNS_PURGED_AT_ONCE", 0)
        patched.setattr(store.batches, "forget_deleter", lambda _: None)
        api.delete(f"/batches/{batch}")
    record = store.runs.get(item)
    requests.purge_runs(store, batch)
    deletion.delete_run(store, record, deletion.Deleter("a second purge", ""))
    assert deletions(api) == [
        (item, "key:default", f"DELETE /batches/{batch}"),
        (batch, "key:default", "DELETE /batches/{batch_id}"),
    ]


def test_an_edit_in_the_middle_of_a_deletion_leaves_no_index_behind(store, monkeypatch):
    guidelines, guideline = store.guidelines("default"), Guideline(text="Weigh in kilos.")
    guidelines.edit(lambda edit: edit.save(guideline))
    moved, versions = guideline.model_copy(update={"scope": "other"}), type(guidelines).versions

    def edit_first(self):
        monkeypatch.undo()
        guidelines.edit(lambda edit: edit.save(moved))
        return versions(self)

    monkeypatch.setattr(type(guidelines), "versions", edit_first)
    guidelines.delete(guideline.id)
    assert (guidelines.count("default"), guidelines.count("other")) == (0, 0)


def test_the_service_is_not_ready_when_every_workers_disk_is_full(api, store):
    report(store, disk_is_full=True)
    assert api.get("/readyz").json()["detail"] == "Every worker's disk is full."


def test_requests_are_still_routed_when_only_the_room_for_deleting_is_left(api, store, leave_free):
    assert api.get("/readyz?room=false").json()["code"] == "no_worker"
    leave_free(0)
    assert not store.room.can_write()
    assert api.get("/readyz?room=false").status_code == 200
    assert api.get("/readyz").json()["code"] == "storage_full"


def test_a_copy_that_would_crowd_the_workers_disk_is_not_begun(tmp_path, leave_free):
    (tmp_path / "large").write_bytes(bytes(4 * MIB))
    leave_free(disks.RESERVED_BYTES + 4 * MIB)
    with (tmp_path / "large").open("rb") as source, pytest.raises(StorageFailure):
        copy_measured(source, tmp_path, "copy", Stop())
    assert (tmp_path / "copy").stat().st_size == 0


def test_redis_keeps_room_of_its_own_in_the_file_that_it_appends_to(tmp_path, leave_free):
    for name in ("appendonly.aof.9.incr.aof", "appendonly.aof.10.incr.aof"):
        (current := tmp_path / name).write_text("commands")
    file = AppendOnlyFile(tmp_path)
    file.set_room_aside()
    assert current.read_text() == "commands"
    assert current.stat().st_blocks * 512 >= SET_ASIDE_BYTES
    leave_free(0)
    assert file.has_room_for(MIB)
    assert not file.has_room_for(SET_ASIDE_BYTES)


def test_redis_rewrites_its_file_to_make_room_but_never_without_room(store, leave_free):
    def is_rewritten():
        store.redis.delete(erasure.RESTING)
        erasure.erase_deleted(store.redis, store.room.redis_file)
        return store.redis.info()["aof_current_size"] < 16 * MIB

    store.redis.set(erasure.ERASED, 0)
    for _ in range(16):
        store.redis.set("past", bytes(MIB))
    assert not is_rewritten()
    leave_free(MIB)
    assert not is_rewritten()
    leave_free(disks.RESERVED_BYTES)
    assert is_rewritten()
