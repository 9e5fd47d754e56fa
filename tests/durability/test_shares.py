"""Tenants do not take what others need."""

import asyncio
import os
import random
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest

from harness.model import cell
from harness.service import Caller, admin, wait_for
from rlmd.admission.submitting import Admission
from rlmd.batches.requests import start_batch
from rlmd.contract.batches import NewBatch
from rlmd.contract.spec import RunSpec
from rlmd.errors import RunReleased, StorageFailure
from rlmd.settings import TenantSettings
from rlmd.shares import FairShare
from rlmd.store.logs import archive_key
from rlmd.store.records import record_key
from rlmd_worker.daemon.chores import SharedChoreDoer
from rlmd_worker.daemon.pacing import MAKE_WAY_S, Pace
from rlmd_worker.daemon.retention import clear_unfinished_uploads
from rlmd_worker.engine.ports import Stop
from rlmd_worker.processes.cores import Cores, any_is_running, make_nicer_than_us


def fill(share, tenant):
    return sum(iter(lambda: share.take_if_free(tenant), False))


@pytest.mark.parametrize("size", [2, 3, 4, 16, 64, 256])
def test_the_only_tenant_gets_everything_and_one_of_several_leaves_room(size):
    assert fill(FairShare(size, tenants=1), "a") == size
    share = FairShare(size, tenants=2)
    first, second = fill(share, "a"), fill(share, "b")
    assert first >= 0.8 * size - 1 and second >= 1 and first + second <= size


def test_shares_even_out_as_places_are_given_back():
    share, chance = FairShare(64, tenants=3), random.Random(1)
    held = ["a"] * fill(share, "a")
    for _ in range(300):
        held += ["b"] * fill(share, "b") + ["a"] * fill(share, "a")
        assert len(held) <= 64
        share.give_back(held.pop(chance.randrange(len(held))))
    assert min(Counter(held).values()) >= 24


def test_a_freed_place_goes_to_the_waiter_who_holds_fewest():
    share, is_waiting, has_place = FairShare(2, tenants=1), threading.Event(), threading.Event()
    fill(share, "a")

    def wait():
        with share.place("b", is_waiting.set):
            has_place.set()
            may_leave.wait(60)

    may_leave = threading.Event()
    threading.Thread(target=wait).start()
    assert is_waiting.wait(60)
    share.give_back("a")
    assert not share.take_if_free("a")
    assert has_place.wait(60)
    may_leave.set()


def test_waiters_get_places_in_their_order_and_one_who_gives_up_takes_none():
    share, served, threads = FairShare(1, tenants=1), [], []
    fill(share, "a")

    def wait(number, is_waiting):
        def check():
            is_waiting.set()
            if number == 1:
                raise RunReleased("Cancelled.")

        with suppress(RunReleased), share.place("a", check):
            served.append(number)

    for number in range(4):
        is_waiting = threading.Event()
        threads.append(threading.Thread(target=wait, args=[number, is_waiting]))
        threads[-1].start()
        assert is_waiting.wait(60)
    threads[1].join(60)
    share.give_back("a")
    for thread in threads:
        thread.join(60)
    assert (served, share.holders) == ([0, 2, 3], [])


def test_a_waiter_who_is_cancelled_as_its_place_comes_does_not_enter():
    share, stop = FairShare(1, tenants=1), Stop()
    stop.set(RunReleased("Cancelled."))
    with pytest.raises(RunReleased), share.place("a", stop.check):
        pytest.fail("It entered.")
    assert share.holders == []


class Process:
    pass


def test_active_tenants_get_cores_of_their_own_and_the_busiest_keep_off_the_rest():
    cores, processes = Cores(range(4)), [Process() for _ in range(20)]
    assert cores.part_of("a", processes[0]) == {0, 1, 2, 3}
    assert (cores.part_of("b", processes[1]), cores.part_of("a", processes[0])) == ({1, 3}, {0, 2})
    two = Cores(range(2))
    for process in processes[2:]:
        two.part_of("z", process)
    assert two.part_of("a", processes[0]) and two.part_of("b", processes[1]) == {1}
    assert (two.part_of("a", processes[0]), two.part_of("z", processes[2])) == ({1}, {0})


def test_only_a_crowd_of_busy_processes_beside_another_tenant_is_niced():
    now, crowd, waiting = 0, [Process() for _ in range(20)], [Process() for _ in range(20)]
    cores, lone = Cores(range(2), clock=lambda: now), Process()
    for tick in range(60):
        now = tick / 10
        for busy, idle in zip(crowd, waiting, strict=True):
            cores.part_of("a", busy)
            cores.part_of("a", idle, is_running=tick % 5 > 0)
        if tick == 30:
            assert cores.niceness_of("a", crowd[0]) == 0
        if tick >= 30:
            cores.part_of("b", lone)
    assert cores.niceness_of("a", crowd[0]) == 10  # Each weighs about a tenth.
    assert (cores.niceness_of("a", waiting[0]), cores.niceness_of("b", lone)) == (0, 0)


def test_a_tenant_that_is_expected_gets_its_cores_before_it_computes():
    cores = Cores(range(2))
    cores.expect("b")
    assert cores.part_of("a", Process()) == {0}


def test_a_process_is_seen_to_wait_and_can_be_made_nicer():
    assert any_is_running([os.getpid()])
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        wait_for(lambda: not any_is_running([process.pid]))
        make_nicer_than_us(3, [process.pid])
        assert os.getpriority(os.PRIO_PROCESS, process.pid) == min(os.nice(0) + 3, 19)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_computing_cell_makes_room_for_another_tenant(api, other, task):
    watch = "import os\nwhile len(os.sched_getaffinity(0)) == {}: pass\nSUBMIT('narrowed')"
    spinning = api.submit(task(watch.format(len(os.sched_getaffinity(0)))).spec)
    neighbour = other.submit(task("while True: pass").spec)
    try:
        assert api.result(spinning)["payload"] == {"answer": "narrowed"}
    finally:
        other.post(f"/runs/{neighbour}/cancel")


def test_children_count_against_max_running(service, task):
    lock, working, most = threading.Lock(), Counter(), []

    def answer(_):
        with lock:
            working["now"] += 1
            most.append(working["now"])
        time.sleep(0.3)  # Time for a sibling to arrive, were it allowed to.
        with lock:
            working["now"] -= 1
        return cell("SUBMIT(1)")

    text = task(answer).spec["task"]  # In two halves, so that the parent's prompts never hold it.
    code = f"""from concurrent.futures import ThreadPoolExecutor
spawn = lambda i: spawn_subagent({text[:9]!r} {text[9:]!r} + str(i))['answer']
SUBMIT(sum(ThreadPoolExecutor(3).map(spawn, range(3))))"""
    run = Caller(service.url, "the-small-tenants-key").run(task(code).spec)
    assert (run["payload"], most) == ({"answer": 3}, [1, 1, 1])


def subject_of_a_run(store, tenant):
    return Admission(store).submit(admin(tenant), RunSpec(task="x")).id


def subject_of_a_batch(store, tenant):
    new = NewBatch(spec=RunSpec(task="x"), each=[{}])
    batch = start_batch(store, Admission(store), admin(tenant), new, None)
    return store.batches.get(batch.id).chore_subject


@pytest.mark.parametrize("new_subject", [subject_of_a_run, subject_of_a_batch])
def test_one_tenants_hung_chores_do_not_hold_up_anothers(store, new_subject):
    done, released, closing = [], threading.Event(), threading.Event()
    for tenant in "a" * 12 + "b":
        store.chores.schedule("webhook", new_subject(store, tenant))

    def send(chore):
        released.wait(60 if chore.tenant == "a" else 0)
        done.append(chore.tenant)

    doer = SharedChoreDoer(store, "webhook", send, hold_s=600, at_once=4)
    threading.Thread(target=doer.do_those_due, args=[closing], daemon=True).start()
    assert wait_for(lambda: list(done)) == ["b"]
    released.set()
    wait_for(lambda: len(done) == 13)
    closing.set()


def upload(store, tenant, megabytes):
    async def chunks():
        for _ in range(megabytes):
            yield bytes(2**20)

    return asyncio.run(store.files.add(tenant, "x.bin", chunks()))


def test_a_tenant_without_a_quota_leaves_part_of_the_disk(store, monkeypatch):
    monkeypatch.setattr(store.blobs, "free_bytes", lambda: 20 * 2**20 - store.quotas.used("a"))
    upload(store, "a", 13)
    with pytest.raises(StorageFailure, match="its share of the disk"):
        upload(store, "a", 3)
    assert store.quotas.used("a") == 13 * 2**20
    assert upload(store, "b", 3).size == 3 * 2**20


def test_a_quota_refuses_uploads_and_artifacts_until_something_is_deleted(service, task):
    small = Caller(service.url, "the-small-tenants-key")
    kept = small.upload("a.bin", bytes(5 * 2**20))["$file"]
    refused = small.post("/files", files={"file": ("b.bin", bytes(5 * 2**20))})
    assert (refused.status_code, refused.json()["code"]) == (507, "storage_full")
    writing = task("open('b.bin', 'wb').write(bytes(5 * 2**20)); SUBMIT(1)").spec
    assert "may store 8 MB" in small.run(writing)["error"]["message"]
    assert small.delete(f"/files/{kept}").status_code == 204
    assert small.delete(f"/runs/{small.run(writing)['id']}").status_code == 204
    assert small.delete(f"/files/{small.upload('a.bin', bytes(5 * 2**20))['$file']}").is_success


def test_a_disk_that_others_have_filled_is_not_blamed_on_the_tenant(store, monkeypatch):
    monkeypatch.setattr(store.blobs, "free_bytes", lambda: -1)
    with pytest.raises(StorageFailure, match="disk is full"):
        store.quotas.reserve("a", "run_1", "artifact", 1)


def test_a_file_that_a_run_and_its_children_all_make_counts_once(service, task):
    small = Caller(service.url, "the-small-tenants-key")
    write = "open('a.bin', 'wb').write(bytes(5 * 2**20)); SUBMIT(1)"
    text = task(write).spec["task"]  # In two halves, so that the parent's prompts never hold it.
    run = small.run(task(f"spawn_subagent({text[:9]!r} {text[9:]!r})\n{write}").spec)
    small.delete(f"/runs/{run['id']}")
    assert run["error"] is None


def test_a_log_that_is_archived_twice_counts_once(store):
    record = store.cancel(Admission(store).submit(admin("a"), RunSpec(task="x")))
    store.logs.archive(record.id)
    store.redis.hdel(record_key(record.id), "last_event_offset")  # As a kill would have left it.
    store.logs.archive(record.id)
    assert store.quotas.used("a") == len(store.blobs.get(archive_key(record.id)))


def test_trajectories_count_until_they_are_mined(store):
    store.settings.tenants["a"] = TenantSettings(max_storage_mb=1)
    store.ingest("a", bytes(700_000))
    with pytest.raises(StorageFailure, match="may store 1 MB"):
        store.ingest("a", bytes(700_000))
    store.remove_ingested(store.chores.take("ingest", 30).subject)
    assert (store.quotas.used("a"), store.blobs.keys_under("ingest")) == (0, set())


def test_an_unfinished_upload_that_left_no_file_stops_counting(store):
    store.quotas.reserve("a", f"file_{0:032}", "content", 5)
    clear_unfinished_uploads(store)
    assert (store.quotas.used("a"), store.redis.keys("rlmd:stored:a:*")) == (0, [])


def steps_in_a_minute(tenants, cores, beside=None):
    """Of a tenant whose every step takes 10 ms, and who takes the next as soon as it may."""
    now, steps = 100.0, 0
    pace = Pace(tenants, cores, clock=lambda: now)
    while now < 160:
        if beside:
            assert pace.time_to_earn(beside, pace.charge(beside, 0.0001)) == 0
        now += 0.01
        now += pace.time_to_earn("a", pace.charge("a", 0.01))
        steps += 1
    return steps


def test_a_tenant_keeps_to_its_part_of_the_workers_time_and_a_modest_one_never_waits():
    assert steps_in_a_minute(tenants=1, cores=2) == pytest.approx(6000, rel=0.03)
    assert steps_in_a_minute(tenants=2, cores=8) == pytest.approx(4800, rel=0.03)
    assert steps_in_a_minute(tenants=2, cores=8, beside="b") == pytest.approx(2000, rel=0.03)
    assert steps_in_a_minute(tenants=2, cores=2, beside="b") == pytest.approx(1000, rel=0.03)


def test_steps_that_already_wait_make_room_for_a_newcomer():
    pace = Pace(tenants=2, cores=8, clock=lambda: 100)
    *_, spent = (pace.charge("a", 0.1) for _ in range(48))
    assert pace.time_to_earn("a", spent) == pytest.approx(5)
    pace.note_start("b")
    assert pace.time_to_earn("a", spent) == pytest.approx(12 + MAKE_WAY_S)


def test_a_run_that_is_stopped_does_not_wait_off_its_tenants_time():
    pace, stop = Pace(tenants=2, cores=1), Stop(tenant="a")
    for _ in range(10_000):
        pace.charge("a", 1)
    waiting = threading.Thread(target=pace.wait_after_step, args=[stop], daemon=True)
    waiting.start()
    waiting.join(0.1)
    assert waiting.is_alive()
    stop.set(RunReleased("Cancelled."))
    waiting.join(30)
    assert not waiting.is_alive()


def test_a_tenants_starts_wait_in_line_with_its_steps_and_not_for_a_gap():
    pace = Pace(tenants=2, cores=1)
    pace.note_start("a")
    for _ in range(10_000):
        pace.charge("a", 1)
    assert pace.may_start("a")
    pace.note_start("a")
    assert (pace.may_start("a"), pace.may_start("b")) == (False, True)
