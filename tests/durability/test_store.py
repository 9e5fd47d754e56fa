"""The store's guarantees, on a Redis of its own with no worker."""

import asyncio
import json
import random
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from harness.service import admin, free_port
from rlmd.admission.submitting import Admission
from rlmd.contract.events import EVENT, RunStarted
from rlmd.contract.guidelines import Guideline, MemorySpec
from rlmd.contract.history import History
from rlmd.contract.spec import RunSpec
from rlmd.errors import NotFound, RunReleased
from rlmd.store.logs import PAGE_BYTES, Place
from rlmd.store.queue import run_of
from rlmd_worker.daemon.retention import expire
from rlmd_worker.engine.ports import Subject
from rlmd_worker.memory.finding import Memory
from rlmd_worker.memory.recall import Recall

SPEC = RunSpec(task="x")
STORED = Path(__file__).parents[1] / "stored"


def test_pages_give_each_event_once_from_any_place_even_across_archiving(store):
    sizes = random.Random(1).choices([1, 300, 90_000, PAGE_BYTES, 2 * PAGE_BYTES], k=20)
    record = Admission(store).submit(admin("a"), SPEC)
    record = store.cancel(store.runs.append(record, [RunStarted(worker="w" * n) for n in sizes]))
    whole = store.logs.lines(record)

    def read_from(place, record):
        read = []
        while place.seen < record.events:
            lines, place = store.logs.page(record, place)
            assert sum(map(len, lines[1:-1])) <= PAGE_BYTES
            read += lines
        return read

    assert all(read_from(Place(seen), record) == whole[seen:] for seen in range(len(whole)))
    first, place = store.logs.page(record, Place(0))
    store.logs.archive(record.id)
    assert first + read_from(place, record) == whole
    archived = store.runs.get(record.id)
    assert all(read_from(Place(seen), archived) == whole[seen:] for seen in range(len(whole)))


def test_a_repeated_append_counts_once_and_a_stale_one_not_at_all(store):
    queued, started = Admission(store).submit(admin("a"), SPEC), RunStarted(worker="first")
    assert store.runs.append(queued, [started]) == store.runs.append(queued, [started])
    with pytest.raises(RunReleased):
        store.runs.append(queued, [RunStarted(worker="second")])
    assert store.runs.get(queued.id).events == 2


def test_a_live_lease_cannot_be_swept(store):
    running = store.runs.append(Admission(store).submit(admin("a"), SPEC), [RunStarted(worker="w")])
    with pytest.raises(RunReleased):
        store.requeue(running, "worker_lost")
    assert store.leases.renew({running.id: 2}) == []
    store.cancel(running)
    assert store.leases.renew({running.id: 2}) == [running.id]


def test_a_backlog_does_not_starve_another_tenant(store):
    backlog = [Admission(store).submit(admin("a"), SPEC).id for _ in range(20)]
    late = Admission(store).submit(admin("b"), SPEC).id
    assert [run_of(store.queue.take()) for _ in range(3)] == [backlog[0], late, backlog[1]]


def test_a_lost_job_is_offered_again_and_only_once(store):
    run_id = Admission(store).submit(admin("a"), SPEC).id
    assert run_of(store.queue.take()) == run_id
    store.queue.reconcile("a")
    store.queue.reconcile("a")
    assert [run_of(store.queue.take()), store.queue.take()] == [run_id, None]


def test_the_queue_is_put_right_in_the_order_of_the_runs(store):
    runs = [Admission(store).submit(admin("a"), SPEC) for _ in range(7)]
    [queue] = [each for each in store.queue.queues if each.name == "runs-a"]
    jobs = queue.job_ids
    for lost in (0, 1, 5, 6):
        queue.remove(jobs[lost])
    store.cancel(runs.pop(3))
    store.queue.reconcile("a")
    assert [run_of(job) for job in queue.jobs] == [run.id for run in runs]
    assert queue.fetch_job(jobs[3]) is None


def test_retention_removes_only_what_is_old_and_ended(store):
    async def content():
        yield b"x"

    def upload():
        return asyncio.run(store.files.add("a", "x.txt", content())).id

    old, waiting, old_file = (
        store.cancel(Admission(store).submit(admin("a"), SPEC)),
        Admission(store).submit(admin("a"), SPEC),
        upload(),
    )
    time.sleep(1)
    between = time.time()
    time.sleep(1)
    new, new_file = store.cancel(Admission(store).submit(admin("a"), SPEC)), upload()
    expire(store, days=(time.time() - between) / 86_400)
    for gone in (lambda: store.runs.get(old.id), lambda: store.files.get("a", old_file)):
        with pytest.raises(NotFound):
            gone()
    assert store.runs.get(waiting.id) == waiting
    assert store.runs.get(new.id) == new
    assert store.files.get("a", new_file).size == 1


def test_format_1_opens_whole(store):
    sample = STORED / "1"
    shutil.copytree(sample / "store", store.settings.store_folder, dirs_exist_ok=True)
    expected = json.loads((sample / "run.json").read_text())
    fields = json.loads((sample / "record.json").read_text())
    store.redis.hset(f"rlmd:run:{expected['id']}", mapping=fields)
    record = store.runs.get(expected["id"], "default")
    run = store.logs.run(record).model_dump(mode="json")
    assert is_within(expected, run)
    lines = store.logs.lines(record)
    events = History(map(EVENT.validate_json, lines)).events
    assert is_within(list(map(json.loads, lines)), [e.model_dump(mode="json") for e in events])
    [source] = [source for source in run["sources"] if source["type"] == "file"]
    assert store.files.get("default", source["reference"]).sha256 == source["sha256"]


def test_stored_guidelines_recipes_and_skills_open_whole(store):
    stored = json.loads((STORED / "1/redis.json").read_text())
    for key, fields in stored.items():
        store.redis.hset(key, mapping=fields)
    for kind, opener in (("guidelines", store.guidelines), ("recipes", store.recipes)):
        [(name, text)] = stored[f"rlmd:{kind}:default"].items()
        assert is_within(json.loads(text), opener("default").get(name).model_dump(mode="json"))
    assert store.skills.uploaded_by("default")["units"].text == "Amounts are in cents."


def is_within(stored, opened):
    """Later releases may add fields, but must keep every stored value."""
    if isinstance(stored, dict):
        return all(key in opened and is_within(value, opened[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(opened) and all(map(is_within, stored, opened))
    return stored == opened


def test_an_unreachable_memory_still_gives_what_is_pinned_tagged_or_worded_alike(store):
    store.settings.qdrant_url = f"http://127.0.0.1:{free_port()}"
    guidelines, memory = store.guidelines("a"), Memory(store)
    memory.embedder.require = lambda patience_s: None
    memory.embedder.embed = lambda texts: np.ones((len(texts), 2), "float32")
    written = [Guideline(text="pinned", pinned=True), Guideline(text="tagged", tools=["t"])]
    written += [Guideline(text="plain"), Guideline(text="other")]
    guidelines.edit(lambda edit: list(map(edit.save, written)))
    shown = Recall(memory, "a", MemorySpec()).for_task(Subject(["plain"], "plain", tools=["t"]))
    assert [guideline.text for guideline in shown.guidelines] == ["pinned", "tagged", "plain"]


def test_a_worker_that_finds_the_index_folder_taken_says_so(store, caplog):
    guidelines = store.guidelines("a")
    first, second = Memory(store), Memory(store)
    for memory in (first, second):
        assert "in memory" not in caplog.text
        memory.embedder.embed = lambda texts: np.ones((len(texts), 2), "float32")
        assert memory.index.follow(guidelines, "default")
    assert "keeps its index of guidelines in memory" in caplog.text
