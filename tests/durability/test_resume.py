"""Resuming a run from a log that is cut at a chosen event, as a worker's death would cut it."""

import itertools
import json
import re
import uuid
from pathlib import Path

import pytest

from engines import ENGINES, reply_for
from harness.model import Reply, cell
from rlmd.contract.events import HostCalled, RunFinished, RunQueued
from rlmd.contract.history import parse_trajectory
from rlmd.contract.ids import new_id
from rlmd.contract.spec import RunSpec
from rlmd.settings import Settings
from rlmd_worker.engine.ports import Stop
from rlmd_worker.run.driver import RunDriver
from rlmd_worker.run.local import TRAJECTORY, FileLog, LocalRun
from rlmd_worker.runtime import open_runtime

STORED = Path(__file__).parents[1] / "stored"
CLOCK = "import time; x = str(time.time_ns()); print(x)"


@pytest.fixture(scope="module")
def runtime(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("resume")
    models = {"default": {"model": "openai/scripted", "api_base": model.url, "api_key": "none"}}
    with open_runtime(Settings(data_dir=folder / "data", models=models), folder) as runtime:
        yield runtime


@pytest.fixture
def drive(runtime, tmp_path):
    """Takes a run from the given events to its end."""

    def drive(queued, *events, recorded=None):
        log = FileLog(tmp_path / TRAJECTORY, queued, lambda _: None)
        for event in events[1:]:
            log.append(event.model_copy())
        tenant_context = LocalRun(queued, tmp_path)._tenant_context(runtime.settings, log)
        RunDriver(runtime, log, Stop(), tenant_context, recorded).run()
        return log.history

    return drive


def start(scripted):
    return RunQueued(run_id=new_id("run"), spec=RunSpec(**scripted.spec))


def up_to(history, kind, nth):
    """The events through the nth of a type."""
    return history.events[: [e.number for e in history.events if e.type == kind][nth - 1]]


def answer(history):
    return history.last(RunFinished).payload["answer"]


def test_a_resume_fails_if_its_folder_has_gained_a_file(drive, task, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "a.txt").write_text("a")
    inputs = {"data": {"$folder": str(folder)}}
    scripted = task("n = len(list(data.iterdir()))", "SUBMIT(n)", inputs=inputs)
    cut = up_to(drive(start(scripted)), "model.replied", 2)
    assert answer(drive(*cut)) == 1
    (folder / "b.txt").write_text("b")
    assert drive(*cut).last(RunFinished).error.code == "input_changed"


def test_unseeded_chance_gives_what_the_model_saw(drive, task):
    draw = "import numpy as np, uuid; x = f'{np.random.default_rng().random()} {uuid.uuid4()}'"
    scripted = task(f"{draw}; print(x, object()); {{}}[object()]", "SUBMIT(x)")
    first = drive(start(scripted))
    assert answer(drive(*up_to(first, "model.replied", 2))) == answer(first)
    assert len(scripted.requests) == 2


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("cut", [("model.replied", 2), ("feedback.sent", 1)])
def test_the_model_sees_a_changed_value_before_it_is_submitted(drive, task, engine, cut):
    scripted = task(reply_for(engine, CLOCK), reply_for(engine, "SUBMIT(x)"), engine=engine)
    first = drive(start(scripted))
    resumed = drive(*up_to(first, *cut))
    assert answer(resumed) != answer(first)
    assert answer(resumed) in scripted.requests[-1].text
    assert len(scripted.requests) == 3


def test_dspy_hears_of_a_change_after_an_unreadable_reply(drive, task):
    replies = reply_for("dspy", CLOCK), Reply("Hm."), reply_for("dspy", "SUBMIT(x)")
    scripted = task(*replies, engine="dspy")
    resumed = drive(*up_to(drive(start(scripted)), "feedback.sent", 2))
    assert answer(resumed) in scripted.requests[-1].text


def test_a_cell_that_timed_out_holds_back_the_next_and_a_replay_skips_it(drive, task):
    scripted = task(
        "x = 0\nwhile True: x += 1", "SUBMIT(x)", "SUBMIT('anew')", limits={"turn_timeout_s": 0.5}
    )
    resumed = drive(*up_to(drive(start(scripted)), "model.replied", 2))
    assert re.search(r"did not run.*Turn 1 was interrupted", scripted.requests[-1].last, re.S)
    replay = replay_of(resumed)
    assert answer(resumed) == answer(drive(replay, recorded=resumed)) == "anew"


EDITS = """
import time
from concurrent.futures import ThreadPoolExecutor
open('f', 'w').write('a b c')
def edit(n):
    time.sleep(0.1 * {delay})
    edit_file('f', 'abc'[n], 'ABC'[n])
list(ThreadPoolExecutor(3).map(edit, range(3)))
SUBMIT(open('f').read())
"""


def test_threads_edits_to_one_file_all_survive_in_any_order(drive, task):
    first = drive(start(task(EDITS.format(delay=0), tools=["edit_file"])))
    assert answer(first) == "A B C"
    for logged, delay in itertools.product((1, 2), ("n", "(2 - n)")):
        events = up_to(first, "host.called", logged)
        first.turns[0].reply.code = EDITS.format(delay=delay)  # Only the threads' order changes.
        resumed = drive(*events)
        assert (answer(resumed), len(resumed.turns[0].calls)) == ("A B C", 3)


def test_format_1_replays_and_resumes_with_the_calls_that_its_turns_shared(drive):
    stored = parse_trajectory((STORED / "1/shared_calls.jsonl").read_bytes())
    replay = replay_of(stored)
    for history in (drive(replay, recorded=stored), drive(*up_to(stored, "model.replied", 3))):
        assert answer(history) == ["word 1", "word 2"]
        assert history.last(RunFinished).divergences == []


def test_a_run_of_the_first_release_can_be_followed(runtime, task, tmp_path):
    path = STORED / "1/shared_calls.jsonl"
    stored = parse_trajectory(path.read_bytes())
    scripted = task(stored.turns[-1].reply.code.splitlines()[-1])
    queued = start(scripted).model_copy(update={"earlier": [stored.summary.id]})
    run = LocalRun(queued, tmp_path, earlier={path: stored})
    history = run.execute(runtime, Stop(), lambda _: None)
    assert (answer(history), history.summary.usage.model_calls) == (answer(stored), 1)
    assert "ABSTAIN" in scripted.requests[0].messages[0]["content"]


@pytest.fixture
def asked(model):
    """A prompt, for a cell to put together, that gets these replies."""

    def asked(*replies):
        name = uuid.uuid4().hex
        model.script(f"<{name}>", *replies)
        return f"'<' + '{name}>'", lambda: len(model.requests(f"<{name}>"))

    return asked


def replay_of(history):
    return history.queued.model_copy(update={"replay_of": "recorded"})


@pytest.mark.parametrize("engine", ENGINES)
def test_a_held_back_cell_that_is_sent_again_pays_for_no_reply_twice(drive, task, asked, engine):
    prompt, paid = asked(lambda _: uuid.uuid4().hex)
    ask = f"words = [llm_query({prompt}) for _ in range(3)]; print(words)"
    cells = CLOCK, ask, "SUBMIT(words)", ask, "import os; os._exit(1)", "SUBMIT(words)"
    replies = (reply_for(engine, code) for code in cells)
    scripted = task(*replies, engine=engine, limits={"max_turns": 40})
    first = drive(start(scripted))
    resumed = drive(*up_to(first, "host.called", 2))
    assert "had already called llm_query (2)" in resumed.turns[1].feedback.text
    assert (answer(resumed)[:2], paid()) == (answer(first)[:2], 3 + 1)
    assert str(answer(resumed)) in scripted.requests[-1].text
    assert "made calls" not in scripted.requests[-1].text
    assert answer(drive(replay_of(resumed), recorded=resumed)) == answer(resumed)


def test_a_held_back_cells_failed_call_does_not_count_against_the_answer(drive, task, asked):
    prompt, _ = asked(Reply(status=400))
    scripted = task(CLOCK, f"llm_query({prompt})", "SUBMIT(1)")
    resumed = drive(*up_to(drive(start(scripted)), "host.called", 1))
    assert [turn.cell is not None for turn in resumed.turns] == [True, False, True]


def test_one_error_that_stops_a_cell_does_not_excuse_the_others_like_it(drive, task, asked):
    prompt, _ = asked(Reply(status=400))
    batch = f"labels = llm_query_batched([{prompt} + c for c in 'abc']); llm_query({prompt})"
    history = drive(start(task(batch, "SUBMIT(labels.count('yes'))")))
    assert "3 of 4 nested calls failed" in history.turns[1].feedback.text


@pytest.mark.parametrize(("own_cap", "error"), [(1_000_000, "max_tokens"), (2_000, None)])
def test_a_child_ends_its_parent_only_at_the_parents_cap(drive, task, asked, own_cap, error):
    prompt, _ = asked(cell("llm_query('word ' * 20_000)"))
    spawn = f"spawn_subagent({prompt}, max_tokens={own_cap})"
    history = drive(start(task(spawn, "SUBMIT(1)", limits={"max_tokens": 50_000})))
    end = history.last(RunFinished)
    assert (end.error and end.error.code) == error


def test_format_1_replays_without_the_failed_calls_check_and_resumes_with_it(drive, model):
    stored = parse_trajectory((STORED / "1/failed_calls.jsonl").read_bytes())
    replayed = drive(replay_of(stored), recorded=stored).last(RunFinished)
    assert (replayed.payload, replayed.divergences) == ({"answer": 1}, [])
    model.script(stored.spec.task, cell("SUBMIT('one is missing')"))
    resumed = drive(*up_to(stored, "model.replied", 2))
    assert answer(resumed) == "one is missing"
    assert drive(replay_of(resumed), recorded=resumed).last(RunFinished).divergences == []


SIZES = """
from concurrent.futures import ThreadPoolExecutor
import time
def sizes(numbers, delay_s=0):
    time.sleep(delay_s)
    found = predict_each('n: int -> double: int', numbers, '{}' '{}')
    return [each.double for each in found]
"""


@pytest.fixture
def doubler(model):
    """Code that defines `sizes`, and its requests. 13 gets no result, and 41 only when alone."""
    marker = uuid.uuid4().hex

    def reply(request):
        items = [json.loads(line) for line in request.last.splitlines() if line.startswith("{")]
        refused = {13} if len(items) == 1 else {13, 41}
        results = [
            {"#": i["#"], "double": "no" if i["n"] in refused else 2 * i["n"]} for i in items
        ]
        is_last_try = len(items) == 1 and items[0]["n"] == 41
        return Reply(json.dumps(results), delay_s=0.5 * is_last_try)

    model.script(marker, reply)
    return SIZES.format(marker[:9], marker[9:]), lambda: len(model.requests(marker))


def test_predict_each_pays_only_for_what_the_log_lacks(drive, task, doubler):
    code, asked = doubler
    scripted = task(f"{code}sizes(range(50))", "SUBMIT(sum(sizes([*range(13), *range(14, 90)])))")
    first = drive(start(scripted))
    assert answer(first) == 2 * (sum(range(90)) - 13)
    paid = [call.number for call in first.all(HostCalled) if call.kind == "model"]
    for cut in (paid[1], paid[-2]):  # In the cell that raised, and in the one that asks again.
        before = asked()
        resumed = drive(*first.events[:cut])
        assert (answer(resumed), resumed.last(RunFinished).warnings) == (answer(first), [])
        assert asked() - before == sum(number > cut for number in paid)
    replay = drive(replay_of(resumed), recorded=resumed)
    assert (answer(replay), replay.last(RunFinished).divergences) == (answer(first), [])


def test_predict_each_asks_the_same_whichever_thread_is_first(drive, task, doubler):
    code, asked = doubler
    code += "sizes([0])\nSUBMIT(list(ThreadPoolExecutor().map(sizes, [[1, 41], [1, 2]], {})))"
    first = drive(start(task(code.format([0, 0.3]))))
    first.turns[0].reply.code = code.format([0.3, 0])  # Only the threads' order changes.
    before, replay = asked(), drive(replay_of(first), recorded=first)
    assert answer(first) == answer(replay) == [[2, 82], [2, 4]]
    assert answer(drive(*first.events[: first.all(HostCalled)[-1].number])) == answer(first)
    assert asked() == before


def test_predict_each_asks_the_same_whichever_thread_fails_first(drive, task, doubler):
    code, asked = doubler
    code += """
def with_a_retry(numbers, delay_s):
    try:
        return sizes(numbers, delay_s)
    except RuntimeError:
        return sizes(numbers[1:-1])
sizes([0])
jobs = ThreadPoolExecutor({}).map(with_a_retry, [[1, 2, 13], [1, 3, 13]], {})
print(list(jobs))
list(ThreadPoolExecutor().map(lambda n: [sizes([n, 13])], [5]))
"""
    first = drive(start(task(code.format(1, [0, 0]), "SUBMIT(sizes([5]))")))
    assert answer(first) == [10]
    assert asked() == 1 + 3 * 4  # No second try costs a call, in its thread or in the next cell.
    first.turns[0].reply.code = code.format(2, [0.3, 0]).strip()
    replay = drive(replay_of(first), recorded=first)
    assert (answer(replay), replay.last(RunFinished).divergences) == ([10], [])
