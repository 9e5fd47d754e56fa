"""What is deleted leaves the whole data folder, whatever else is going on."""

import asyncio
import secrets
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta
from signal import SIGKILL

import pytest
from redis import RedisError

from harness.service import Process, admin, wait_for
from rlmd.admission.submitting import Admission
from rlmd.cli.supervisor import _private_redis, _stop
from rlmd.contract.events import RunQueued
from rlmd.contract.guidelines import Guideline
from rlmd.contract.ids import new_id
from rlmd.contract.spec import RunSpec
from rlmd.errors import NotFound, RunReleased
from rlmd.settings import Settings
from rlmd.store import deletion, erasure
from rlmd.store.chores import Chore
from rlmd.store.connection import connect
from rlmd.store.logs import run_prefix
from rlmd.store.store import Store
from rlmd_worker.daemon import retention


@pytest.fixture
def canary():
    return f"canary{secrets.token_hex(8)}"


@pytest.fixture
def store(tmp_path):
    command = ["redis-server", "--port", 0, "--unixsocket", "redis.sock", "--save", ""]
    command += ["--appendonly", "yes", "--appendfsync", "always", "--rdbcompression", "no"]
    with Process(command, tmp_path / "redis/log"):
        wait_for((tmp_path / "redis/redis.sock").exists)
        models = {"default": {"model": "m"}}
        store = Store(Settings(data_dir=tmp_path, models=models, tenants={"a": {}}))
        erase(store)  # Or the first rewrite would hide a deletion that asks for none.
        yield store


def holders(folder, canary):
    found = []
    for path in folder.rglob("*"):
        with suppress(OSError):
            if path.is_file() and canary.encode() in path.read_bytes():
                found.append(path)
    return found


def erase(store):
    store.redis.delete(erasure.RESTING)
    erasure.erase_deleted(store.redis)


def assert_gone(store, canary):
    erase(store)
    wait_for(lambda: not holders(store.settings.data_dir, canary), 5)


def ended(store, task):
    return store.cancel(Admission(store).submit(admin("a"), RunSpec(task=task)))


def uploaded(store, text):
    async def content():
        yield text.encode()

    return asyncio.run(store.files.add("a", "x.txt", content()))


def owned(store, task, **owner):
    queued = RunQueued(run_id=new_id("run"), spec=RunSpec(task=task), **owner)
    return store.runs.create("a", queued, None)


def test_a_run_its_upload_and_its_recipe_leave_the_data_folder(service, api, solve, canary):
    redis = connect(Settings(data_dir=service.data_dir))
    redis.config_set("rdbcompression", "no")  # So that the canary would be seen.
    upload = api.upload("sales.csv", f"region,units\n{canary},3\nwest,4\neast,9\n".encode())
    code = "frame = sales.table()\nprint(frame)\nSUBMIT(int(frame.units.sum()))"
    run, _ = solve(code, task=f"Total the units for {canary}.", inputs={"sales": upload})

    def make_recipe():
        location = api.post("/recipes", json={"run_id": run["id"]}).headers["location"]
        return wait_for(lambda: (r := api.get(location).json())["status"] != "building" and r)

    first, second = make_recipe(), make_recipe()
    labelled, _ = solve("SUBMIT(1)", metadata={"recipe": first["id"]})
    api.delete(f"/recipes/{first['id']}").raise_for_status()
    assert api.get(f"/runs/{first['build_run_id']}").status_code == 404
    assert api.get(f"/runs/{second['build_run_id']}").status_code == 200
    assert api.get(f"/runs/{labelled['id']}").status_code == 200

    api.delete(f"/runs/{run['id']}").raise_for_status()
    assert api.get(f"/runs/{second['build_run_id']}").status_code == 404
    assert api.get(f"/recipes/{second['id']}").json()["status"] == "ready"

    assert holders(service.data_dir, canary)
    api.delete(f"/recipes/{second['id']}").raise_for_status()
    api.delete(f"/files/{upload['$file']}").raise_for_status()
    redis.delete(erasure.RESTING)
    wait_for(lambda: not holders(service.data_dir, canary))


def test_archiving_does_not_write_a_deleted_log_back(store, canary, monkeypatch):
    record, put = ended(store, canary), store.blobs.put

    def put_after_the_deletion(key, content):
        deletion.delete_run(store, record)
        put(key, content)

    monkeypatch.setattr(store.blobs, "put", put_after_the_deletion)
    store.logs.archive(record.id)
    assert_gone(store, canary)


def test_what_a_worker_stores_too_late_is_removed(store, canary):
    record, kept = ended(store, "x"), ended(store, "x")
    deletion.delete_run(store, record)
    for each, content in ((record, canary), (kept, "a kept artifact")):
        store.blobs.put(f"{run_prefix(each.id)}/artifacts/a", content.encode())
        deletion.purge_if_deleted(store, each)
    assert_gone(store, canary)
    assert holders(store.settings.data_dir, "a kept artifact")


def test_children_and_live_builds_go_and_none_comes_later(store, canary):
    record = ended(store, "x")
    child = owned(store, canary, parent_id=record.id)
    owned(store, canary, parent_id=child.id)
    queued = RunQueued(
        run_id=new_id("run"),
        spec=RunSpec(task=canary, metadata={"recipe": "recipe_1"}),
        recipe_of=record.id,
    )
    store.enqueue("a", queued)
    deletion.delete_run(store, record)
    for owner in ({"parent_id": child.id}, {"recipe_of": record.id}):
        with pytest.raises(RunReleased):
            owned(store, canary, **owner)
    assert_gone(store, canary)
    assert store.redis.keys("rlmd:run*") == []


def test_a_chore_finishes_a_deletion_that_was_cut_short(store, canary, monkeypatch):
    record = ended(store, canary)
    owned(store, canary, parent_id=record.id)
    store.logs.archive(record.id)
    with monkeypatch.context() as patched:
        patched.setattr(deletion, "_purge_run", lambda *_: None)
        deletion.delete_run(store, record)
    [subject] = store.redis.zrange("rlmd:chores:purge", 0, -1)
    deletion.purge(store, Chore("purge", subject.decode(), 1))
    assert_gone(store, canary)


@pytest.mark.parametrize("replaced", [False, True])
def test_old_guidelines_and_skills_leave_redis_files(store, canary, replaced):
    guidelines, guideline = store.guidelines("a"), Guideline(text=canary)
    guidelines.edit(lambda edit: edit.save(guideline))
    guideline.text = "reworded"
    guidelines.edit(lambda edit: edit.save(guideline) if replaced else edit.remove(guideline))
    assert holders(store.settings.data_dir, canary)
    assert_gone(store, canary)
    store.skills.upload("a", f"---\nname: s\n---\n{canary}")
    if replaced:
        store.skills.upload("a", "---\nname: s\n---\nreworded")
    else:
        store.skills.delete("a", "s")
    assert_gone(store, canary)


def test_retention_reaches_a_tenant_that_is_no_longer_set_up(store, canary):
    ended(store, canary)
    uploaded(store, canary)
    (store.settings.store_folder / "files/a/.snapshot").mkdir()
    waiting = Admission(store).submit(admin("a"), RunSpec(task=canary))
    del store.settings.tenants["a"]
    retention.expire(store, days=0)
    assert store.runs.get(waiting.id).summary.status == "cancelled"
    retention.expire(store, days=0)
    assert_gone(store, canary)


def test_retention_leaves_a_waiting_run_of_a_tenant_that_is_set_up(store):
    waiting = Admission(store).submit(admin("a"), RunSpec(task="x"))
    retention.expire(store, days=0)
    assert store.runs.get(waiting.id).summary.status == "queued"


def test_an_upload_whose_deletion_was_cut_short_goes_at_the_next_try(store, canary):
    file_id = new_id("file")
    store.blobs.put(f"files/a/{file_id}/content", canary.encode())
    with pytest.raises(NotFound):
        store.files.delete("a", file_id)
    assert_gone(store, canary)


KILLED_UPLOAD = """
import asyncio, os, pathlib, signal, sys
from rlmd.settings import Settings
from rlmd.store.store import Store
folder, canary = pathlib.Path(sys.argv[1]), sys.argv[2].encode()
async def chunks():
    while not any(path.stat().st_size for path in folder.rglob("content#*")):
        yield canary * 50_000
    os.kill(os.getpid(), signal.SIGKILL)
asyncio.run(Store(Settings(data_dir=folder.parent)).files.add("a", "cut", chunks()))
"""


def test_an_upload_that_a_kill_cut_off_is_cleared(store, canary, monkeypatch):
    folder, whole = store.settings.store_folder, uploaded(store, "whole")
    (folder / "files/a/.snapshot").mkdir()
    assert subprocess.call([sys.executable, "-c", KILLED_UPLOAD, folder, canary]) == -SIGKILL
    retention.clear_unfinished_uploads(store)
    assert holders(folder, canary)  # It might still be arriving.
    monkeypatch.setattr(retention, "UPLOAD_WITHIN", timedelta(0))
    retention.clear_unfinished_uploads(store)
    assert {path.name for path in (folder / "files/a").iterdir()} == {whole.id, ".snapshot"}


def test_a_trajectory_that_no_chore_knows_of_is_cleared(store, canary, monkeypatch):
    store.ingest("a", b"waits to be mined")
    store.redis.execute_command("ACL SETUSER default -evalsha")
    with pytest.raises(RedisError):
        store.ingest("a", canary.encode())
    store.redis.execute_command("ACL SETUSER default +evalsha")
    retention.clear_unfinished_uploads(store)
    assert holders(store.settings.data_dir, canary)
    monkeypatch.setattr(retention, "UPLOAD_WITHIN", timedelta(0))
    retention.clear_unfinished_uploads(store)
    assert_gone(store, canary)
    assert holders(store.settings.data_dir, "waits to be mined")


def test_rewrites_come_only_after_a_deletion_and_a_pause(store, canary):
    def rewrites():
        return store.redis.info("commandstats")["cmdstat_bgrewriteaof"]["calls"]

    record = ended(store, canary)
    erase(store)
    assert rewrites() == 1
    deletion.delete_run(store, ended(store, "x"))
    erase(store)
    deletion.delete_run(store, record)
    erasure.erase_deleted(store.redis)
    assert rewrites() == 2
    assert_gone(store, canary)


def test_the_copy_that_a_killed_rewrite_leaves_is_removed_at_the_next_start(tmp_path, canary):
    settings = Settings(data_dir=tmp_path)
    part = _private_redis(settings)
    part.start()
    try:
        wait_for((settings.redis_folder / "redis.sock").exists)
        redis = connect(settings)
        redis.set("key", canary)
        redis.config_set("rdb-key-save-delay", 2_000_000)
        redis.bgrewriteaof()
        [leftover] = wait_for(lambda: list(settings.redis_folder.glob("temp-*")))
        part.process.kill()
        part.process.wait()
        part.start()
        assert not leftover.exists()
    finally:
        _stop([part])


def test_a_redis_that_refuses_to_rewrite_is_reported(store, caplog):
    store.redis.execute_command("ACL SETUSER default -bgrewriteaof")
    deletion.delete_run(store, ended(store, "x"))
    erase(store)
    assert "Deleted data stays in Redis's files" in caplog.text
