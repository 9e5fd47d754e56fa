"""What RQ's own tools show and do."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest
from redis import Redis, RedisError
from rq import Queue, Worker
from rq.command import send_stop_job_command
from rq.serializers import JSONSerializer

from harness.model import cell
from harness.service import Caller, wait_for
from rlmd.store.queue import run_of
from rlmd_worker.daemon.rq_worker import RqWorker


@pytest.fixture
def socket(service):
    return service.data_dir / "redis/redis.sock"


@pytest.fixture
def queue(socket):
    redis = Redis(unix_socket_path=str(socket))
    return Queue("runs-default", connection=redis, serializer=JSONSerializer)


def rq(socket, *arguments):
    command = [Path(sys.executable).with_name("rq"), *arguments, "--url", f"unix://{socket}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def job_in(registry, run_id):
    return wait_for(lambda: next((j for j in registry.get_job_ids() if run_id in j), None))


def test_jobs_move_through_the_registries_and_a_stop_cancels_the_run(api, task, queue, socket):
    released = threading.Event()
    held = task(lambda _: released.wait(60) and cell("SUBMIT(1)"))
    kept, stopped = api.submit(held.spec), api.submit(held.spec)
    jobs = {run_id: job_in(queue.started_job_registry, run_id) for run_id in (kept, stopped)}
    assert " busy " in rq(socket, "info", "--raw", "--only-workers", queue.name)
    wait_for(lambda: queue.fetch_job(jobs[stopped]).worker_name)
    send_stop_job_command(queue.connection, jobs[stopped], JSONSerializer)
    assert api.result(stopped)["status"] == "cancelled"
    released.set()
    assert job_in(queue.finished_job_registry, kept) == jobs[kept]
    failed = api.run(task("ABSTAIN('canary')").spec)["id"]
    job = queue.fetch_job(job_in(queue.failed_job_registry, failed))
    assert job.latest_result().exc_string == "unanswerable"


def test_suspend_holds_runs_in_the_queue_until_resume(api, task, queue, socket):
    rq(socket, "suspend")
    try:
        run_id = api.submit(task("SUBMIT(1)").spec)
        wait_for(lambda: {each.get_state() for each in Worker.all(queue=queue)} == {"suspended"})
        job_in(queue, run_id)
        assert api.get(f"/runs/{run_id}").json()["status"] == "queued"
    finally:
        rq(socket, "resume")
    assert api.result(run_id)["status"] == "succeeded"


def test_runs_past_max_running_keep_their_jobs_and_their_order(service, api, task, queue):
    small, released = Caller(service.url, "the-small-tenants-key"), threading.Event()
    held = task(lambda _: released.wait(60) and cell("SUBMIT(1)"))
    runs = [small.submit(held.spec)]
    try:
        wait_for(lambda: held.requests)
        runs += [small.submit(held.spec) for _ in range(2)]
        api.run(task("SUBMIT(1)").spec)  # By now, the worker has had its chance at them.
        waiting = Queue("runs-small", connection=queue.connection, serializer=JSONSerializer)
        assert list(dict.fromkeys(map(run_of, waiting.jobs))) == runs[1:]
    finally:
        released.set()
    starts = [small.result(run_id)["started_at"] for run_id in runs]
    assert starts == sorted(starts)


def test_a_start_that_redis_refused_does_not_leave_the_worker_busy(store, monkeypatch):
    monkeypatch.setattr(RqWorker, "subscribe", lambda _: None)  # Its thread is slow to end.
    store.queue.offer("a", "run_1")
    worker, job = RqWorker(store, "one", print), store.queue.take()
    store.redis.config_set("maxmemory", 1)
    worker.note_start(job)
    with pytest.raises(RedisError):
        worker.beat()
    store.redis.config_set("maxmemory", 0)
    worker.beat()
    assert [each.get_state() for each in Worker.all(store.redis)] == ["idle"]


def test_a_worker_retires_without_waiting_for_a_redis_that_hangs(store):
    store.queue.offer("a", "run_1")
    worker, job = RqWorker(store, "one", print), store.queue.take()
    store.redis.client_pause(600_000, all=False)
    for _ in range(20):
        worker.note_start(job)
    retiring = threading.Thread(target=worker.retire, args=[0.1], daemon=True)
    retiring.start()
    retiring.join(30)
    store.redis.client_unpause()
    assert not retiring.is_alive()
