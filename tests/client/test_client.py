"""The client against the service, with a gateway between them that can be made to fail."""

import datetime
import json
import os
import signal
import time
import typing
from pathlib import Path
from urllib.parse import quote

import httpx
import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlmd_client
from harness.loopback import Answer, Loopback
from harness.model import Reply
from harness.service import KEY, free_port, wait_for
from rlmd_client import Client
from rlmd_client.events import messages


class Gateway(Loopback):
    """Relays to the service. Each of `faults` spoils the next answer on a path with that end."""

    def __init__(self, url):
        super().__init__()
        self.service, self.faults = httpx.Client(base_url=url, timeout=60), []

    def answer(self, asked):
        got = self.service.request(
            asked.method,
            quote(asked.path),
            params=asked.query,
            headers=asked.headers,
            content=asked.body,
        )
        answer = Answer(got.content, got.status_code)
        answer.headers["Content-Type"] = got.headers.get("content-type", "")
        if self.faults and asked.path.endswith(self.faults[0][0]):
            return self.faults.pop(0)[1](answer)
        return answer


def cut(answer):
    headers = {"Content-Length": len(answer.body), "Connection": "close"}
    return Answer(answer.body[: len(answer.body) // 2], answer.status, answer.headers | headers)


@pytest.fixture
def gateway(service):
    with Gateway(service.url) as relay, Client(relay.url, KEY, retry_s=5) as relay.client:
        yield relay


def test_paths_types_and_artifacts(gateway, task, tmp_path):
    (numbers := tmp_path / "zählen 1.txt").write_text("1 2 3")
    scripted = task("""
        import os; os.mkdir('out')
        total = sum(map(int, deep['files'][0].read_text().split()))
        open('out/a #1?.txt', 'w').write(str(total))
        SUBMIT(total, [deep['files'][1].name, day], None, 'out/a #1?.txt', {'n': [count]})
    """)
    run = gateway.client.run(
        **scripted.spec,
        inputs={
            "deep": {"files": (numbers, {"$file": numbers})},
            "day": datetime.date(2025, 1, 2),
            "count": numpy.int64(4),
        },
        outputs={
            "total": int,
            "texts": list[str],
            "maybe": typing.Optional[float],  # noqa: UP045
            "file": Path,
            "nested": dict[str, list[int | None]],
        },
    )
    assert list(run.payload.values())[:3] == [6, ["zählen 1.txt", "2025-01-02"], None]
    assert run.payload["nested"] == {"n": [4]}
    assert [asked.path for asked in gateway.asked].count("/files") == 1

    folder, name = tmp_path / "saved", run.payload["file"]
    gateway.faults = [(".txt", lambda _: Answer(b"7"))]
    with pytest.raises(rlmd_client.DownloadError, match="another hash"):
        run.download(folder)
    assert not list(folder.glob("*/*"))
    saved = run.download(folder)[name]
    assert (saved, saved.read_text()) == (folder / name, "6")
    assert run.download(folder, name) == {name: saved}
    saved.write_text("mine")
    with pytest.raises(rlmd_client.DownloadError, match="exists"):
        run.download(folder)
    assert saved.read_text() == "mine"
    assert run.download(folder, overwrite=True)[name].read_text() == "6"

    (folder / "link").symlink_to(tmp_path)
    for outside in ("../escaped", str(tmp_path / "escaped"), "link/escaped"):
        run.artifacts[0]["name"] = outside
        with pytest.raises(rlmd_client.DownloadError, match="outside"):
            run.download(folder)
    assert not (tmp_path / "escaped").exists()


def test_lost_answers_start_one_run_and_lose_no_event(gateway, api, task, tmp_path):
    (source := tmp_path / "a.txt").write_text("whole")
    scripted = task("print('a\\u2028b\\x85c'); SUBMIT(a.read_text())", inputs={"a": source})
    busy = Answer({"detail": "Full."}, 429, {"Retry-After": "1"})
    gateway.faults = [("/files", cut), ("/runs", cut), ("/runs", lambda _: busy)]
    gateway.faults += [("/events", cut), ("/events", lambda a: Answer(a.body[:-9]))]
    began = time.monotonic()
    run = gateway.client.submit(**scripted.spec, metadata={"test": str(tmp_path)})
    assert time.monotonic() - began >= 1
    assert list(run.events()) == api.trajectory(run.id)
    assert (run.payload, gateway.faults) == ({"answer": "whole"}, [])
    assert list(run.events(after=10_000)) == []
    [listed] = gateway.client.runs(metadata={"test": str(tmp_path)})
    assert (listed.id, listed.payload) == (run.id, run.payload)


def test_a_write_with_no_key_is_not_repeated_and_patience_ends(gateway):
    gateway.faults = [("/recipes", cut)]
    with pytest.raises(rlmd_client.Unreachable):
        gateway.client.request("POST", "/recipes", json={})
    gateway.faults = [("/usage", lambda _: Answer(b"<html>", 503, {"Retry-After": "60"}))]
    with pytest.raises(rlmd_client.Unavailable, match="503"):
        gateway.client.request("GET", "/usage")
    assert len(gateway.asked) == 2


@pytest.fixture
def interruptible():
    """A suite started in the background of a shell inherits an ignored SIGINT."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_cancels_only_a_run_that_the_caller_cannot_reach(
    gateway, client, task, tmp_path
):
    def interrupt(_):
        # Once the client asks about the run, it has the id and is waiting.
        wait_for(lambda: any("/run_" in asked.path for asked in gateway.asked))
        os.kill(os.getpid(), signal.SIGINT)
        return Reply(hang=True)

    with pytest.raises(KeyboardInterrupt):
        gateway.client.run(**task(interrupt).spec, metadata={"test": str(tmp_path)})
    assert [run.status for run in client.runs(metadata={"test": str(tmp_path)})] == ["cancelled"]

    gateway.asked.clear()
    run = gateway.client.submit(**task(interrupt).spec)
    with pytest.raises(KeyboardInterrupt):
        run.wait()
    with pytest.raises(rlmd_client.StillRunning, match="running"):
        run.wait(timeout_s=0)
    with pytest.raises(rlmd_client.RunCancelled):
        run.cancel().wait()


def test_errors_have_types(client, gateway, service, task, tmp_path):
    with pytest.raises(rlmd_client.RunFailed) as failed:
        client.run(**task("SUBMIT('x')").spec, outputs={"n": int}, limits={"max_turns": 1})
    assert (failed.value.code, failed.value.run.checks[0]["verdict"]) == ("max_turns", "failed")
    with pytest.raises(rlmd_client.Conflict):
        failed.value.run.cancel()
    with pytest.raises(rlmd_client.NotFound):
        client.get("run_0")
    with pytest.raises(rlmd_client.Unauthorized):
        Client(service.url, "wrong").get("run_0")
    with pytest.raises(rlmd_client.Unreachable):
        Client(f"http://127.0.0.1:{free_port()}", KEY).get("run_0")
    with pytest.raises(rlmd_client.UsageError) as bad_key:
        Client(service.url, "two\nsecrets")
    assert "secrets" not in str(bad_key.value)
    with pytest.raises(rlmd_client.UsageError, match="slash"):
        client.request("GET", f"{service.url}/usage")

    with pytest.raises(rlmd_client.Invalid) as invalid:
        gateway.client.submit("x", inputs={"a": Path(__file__)}, limits={"max_turn": 1})
    assert invalid.value.field == "limits.max_turn"
    assert [asked.method for asked in gateway.asked] == ["POST", "POST", "DELETE"]


@pytest.mark.parametrize(
    ("spec", "told"),
    [
        ({"inputs": {"b": [Path("absent.csv")]}}, r"inputs.b\[0\]: absent.csv is not a"),
        ({"inputs": {"b": float("nan")}}, "inputs.b is nan"),
        ({"inputs": {"b": {1: "x", "1": "y"}}}, "keys are text"),
        ({"inputs": {"b": numpy.zeros(2)}}, "inputs.b is a ndarray"),
        ({"outputs": {"b": set[int]}}, "outputs.b"),
        ({"outputs": {"b": dict[int, str]}}, "outputs.b"),
        ({"outputs": {"b": [str]}}, "outputs.b"),
        ({"metadata": {"b": Path(__file__)}}, "only among the inputs"),
        ({"validators": [lambda payload: None]}, "lambda"),
    ],
)
def test_what_cannot_be_sent_is_refused_before_any_upload(spec, told):
    inputs = {"a": Path(__file__)} | spec.get("inputs", {})
    with Loopback() as silent, pytest.raises(rlmd_client.UsageError, match=told):
        Client(silent.url, KEY).submit("x", **spec | {"inputs": inputs})
    assert silent.asked == []


@given(st.lists(st.text()), st.integers(1, 40), st.sampled_from(["\n", "\r\n"]))
def test_messages_survive_any_chunking(texts, size, end):
    lines = (f": ping{end}{end}data: {json.dumps(t, ensure_ascii=False)}{end}{end}" for t in texts)
    stream = "".join([*lines, f'data: "unfinished"{end}']).encode()
    chunks = (stream[at : at + size] for at in range(0, len(stream), size))
    assert [json.loads(data) for data in messages(chunks) if data] == texts


def test_files_that_pass_the_quota_together_leave_no_upload_behind(service, tmp_path):
    files = {name: tmp_path / name for name in ("first", "second")}
    for file in files.values():
        file.write_bytes(bytes(5 * 2**20))
    with Client(service.url, "the-small-tenants-key") as small:
        with pytest.raises(rlmd_client.ApiError, match="may store 8 MB"):
            small.submit("x", inputs=files)
        assert "first" not in [upload["name"] for upload in small.uploads()]


def test_a_typed_answer_makes_no_recipe(client, task):
    run = client.run(**task("SUBMIT('blue')").spec, inputs={"a": 1})
    with pytest.raises(rlmd_client.RecipeRejected, match=r"typed in.*'blue'"):
        client.make_recipe(run)
