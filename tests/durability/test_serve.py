"""`rlmd serve` as a whole: stopped, killed, and short of disk."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.cluster import living
from harness.model import Reply
from harness.service import Served, environment, wait_for


def test_runs_outlive_sigterm_and_sigkill_but_not_a_changed_input(model, task, tmp_path):
    (tmp_path / "rate.txt").write_text("1")
    steady = task("x = 40", Reply(hang=True), "x += 2", Reply(hang=True), "SUBMIT(x)")
    shifting = task(Reply(hang=True), inputs={"rate": {"$file": "rate.txt"}})
    variables = environment(model.url, RLMD_LEASE_S="2")
    with Served(tmp_path, variables, "--root", tmp_path) as served, ThreadPoolExecutor() as pool:
        api = served.caller
        run_id, shifting_id = api.submit(steady.spec), api.submit(shifting.spec)
        asked_id = api.run(task("SUBMIT(ASK('Which year?'))", may_ask=True).spec)["id"]
        stream = pool.submit(lambda: list(api.events(run_id)))
        wait_for(lambda: len(steady.requests) == 2 and shifting.requests)
        assert served.stop() == 0
        assert stream.result(5)[-1]["type"] in ("feedback.sent", "run.requeued")

        (tmp_path / "rate.txt").write_text("2")
        unfinished_upload = served.data_dir / f"store/files/default/file_{0:032}"
        unfinished_upload.mkdir(parents=True)
        (unfinished_upload / "content#1").write_text("cut off long ago")
        served.start()
        assert api.result(shifting_id)["error"]["code"] == "input_changed"
        wait_for(lambda: not unfinished_upload.exists())
        wait_for(lambda: len(steady.requests) == 4)
        family = served.process.children(recursive=True)
        served.kill()
        wait_for(lambda: not living(family), 10)

        served.start()
        for part in ("redis", "api"):
            served.part(part).kill()
        served.wait_until_ready()
        run = api.result(run_id)
        assert (run["payload"], run["usage"]["model_calls"]) == ({"answer": 42}, 3)
        reasons = [event["reason"] for event in api.trajectory(run_id, "run.requeued")]
        assert reasons == ["shutdown", "worker_lost"]
        assert [request.turn for request in steady.requests] == [1, 2, 2, 3, 3]
        api.post(f"/runs/{asked_id}/reply", json={"text": "Last."}).raise_for_status()
        asked = api.result(asked_id)
        assert (asked["payload"], asked["usage"]["model_calls"]) == ({"answer": "Last."}, 1)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "data"
    disk.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", disk])
    if mount.returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_fails_clearly_and_corrupts_nothing(model, task, tmp_path, small_disk):
    with Served(tmp_path, environment(model.url)) as served:
        api = served.caller
        earlier = api.run(task("open('a.txt', 'w').write('kept'); SUBMIT(1)").spec)
        refused = api.post("/files", files={"file": ("big.bin", os.urandom(10**6) * 90)})
        assert (refused.status_code, refused.json()["code"]) == (507, "storage_full")

        def ending_of(*cells):
            run_id = api.submit(task(*cells).spec)
            # Redis may be restarting, and then there is a problem but no run.
            return wait_for(lambda: (run := api.result(run_id)).get("outcome") and run, 100)

        for megabytes in (23, 35):  # Too much for the blob store, then for the frozen copy.
            run = ending_of(f"open('b', 'wb').write(b'x' * {megabytes}_000_000); SUBMIT(1)")
            assert (run["status"], run["error"]["code"]) == ("failed", "storage_full")
        filled = ending_of(
            "open('b', 'wb').write(bytes(10**8))", "open('b', 'w').close(); SUBMIT(1)"
        )
        assert filled["outcome"] == "success_with_recovery"
        assert api.result(earlier["id"]) == earlier
        assert api.get(earlier["artifacts"][0]["url"]).text == "kept"
        inputs = {"a": api.upload("a.txt", b"fits")}
        assert api.run(task("SUBMIT(a.read_text())", inputs=inputs).spec)["status"] == "succeeded"

        redis, hanging = served.part("redis"), task(Reply(hang=True))
        run_id = api.submit(hanging.spec)
        wait_for(lambda: hanging.requests)
        with suppress(OSError), (small_disk / "other").open("wb", buffering=0) as other:
            while other.write(bytes(2**16)):
                pass
        assert api.get("/readyz").json()["code"] == "storage_full"
        assert api.post(f"/runs/{run_id}/cancel").json()["status"] == "cancelled"
        assert api.delete(f"/runs/{run_id}").status_code == 204
        assert living([redis])
