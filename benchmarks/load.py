"""Many runs in flight, many open streams, and ten times the turns and the input."""

import asyncio
import json
import resource
import socket
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from harness.model import Reply, Request, ScriptedModel, cell
from harness.service import KEY, Caller, Served, environment, payload_of, wait_for

RUNS, TURNS, STREAMS, WATCHED_RUNS, WATCHED_TURNS = 200, 10, 1000, 50, 6


def in_flight(served: Served, model: ScriptedModel) -> None:
    def answer(request: Request) -> Reply:
        return Reply(cell("x = n * 2" if request.turn < TURNS else "SUBMIT(x)"), delay_s=2)

    model.script("In flight", answer)
    api, started, most, peak_mb = served.caller, time.monotonic(), 0, 0.0
    with ThreadPoolExecutor(16) as pool:
        ids = list(
            pool.map(lambda n: api.submit({"task": "In flight", "inputs": {"n": n}}), range(RUNS))
        )
    while (running := count(api, "running")) + count(api, "queued"):
        if not peak_mb and len(model.requests("In flight")) >= RUNS * TURNS / 2:
            family = [served.process, *served.process.children(recursive=True)]
            peak_mb = sum(map(pss_mb, family))
        most = max(most, running)
        time.sleep(0.5)
    seconds = time.monotonic() - started
    assert [payload_of(api.result(run_id))["answer"] for run_id in ids] == list(
        range(0, 2 * RUNS, 2)
    )
    print(f"{RUNS} runs of {TURNS} 2 s turns: {most} at once, {seconds:.1f} s, {peak_mb:,.0f} MB")


def pss_mb(process: psutil.Process) -> float:
    try:
        return process.memory_full_info().pss / 1e6
    except psutil.Error:
        return 0


def count(api: Caller, status: str) -> int:
    line = next(
        x for x in api.get("/metrics").text.splitlines() if x.startswith(f"rlmd_runs_{status} ")
    )
    return int(float(line.split()[1]))


def open_streams(served: Served, model: ScriptedModel, runs: int) -> None:
    """Latency is from an event's own time stamp, before it is stored, to its arrival."""
    everyone_listens, marker = threading.Event(), f"Watched by {runs} "

    def answer(request: Request) -> Reply:
        everyone_listens.wait(120)
        spread = int(request.text.split(marker)[1].split()[0]) / runs if request.turn == 1 else 0
        code = "print(1)" if request.turn < WATCHED_TURNS else "SUBMIT(1)"
        return Reply(cell(code), delay_s=2 + 2 * spread)

    model.script(marker, answer)
    api = served.caller
    ids = [api.submit({"task": f"{marker}{number} ."}) for number in range(runs)]
    wait_for(lambda: len(model.requests(marker)) == runs)

    async def listen(run_id: str) -> list[tuple[float, bytes]]:
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(served.url).port)
        head = f"GET /runs/{run_id}/events HTTP/1.0\r\nAuthorization: Bearer {KEY}\r\n\r\n"
        writer.write(head.encode())
        chunks = []
        while chunk := await reader.read(2**16):
            chunks.append((time.time(), chunk))
        writer.close()
        return chunks

    async def everyone() -> list[list[tuple[float, bytes]]]:
        streams = asyncio.gather(*(listen(ids[number % runs]) for number in range(STREAMS)))
        await asyncio.to_thread(
            wait_for, lambda: f"streams {STREAMS}.0" in api.get("/metrics").text
        )
        await asyncio.sleep(1)
        everyone_listens.set()
        return await streams

    delays = [delay for chunks in asyncio.run(everyone()) for delay in delays_in(chunks)]
    p50, p99 = (statistics.quantiles(delays, n=100)[at] * 1000 for at in (49, 98))
    print(f"{STREAMS:,} streams on {runs} runs: p50 {p50:.0f} ms, p99 {p99:.0f} ms")


def delays_in(chunks: list[tuple[float, bytes]]) -> list[float]:
    events, rest = [], b""
    for arrived, chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        events += [(arrived, json.loads(line[6:])) for line in lines if line.startswith(b"data: ")]
    assert [event["number"] for _, event in events] == list(range(1, len(events) + 1))
    assert events[-1][1]["status"] == "succeeded", events[-1][1]
    return [at - datetime.fromisoformat(event["at"]).timestamp() for at, event in events[3:]]


def unread_streams(served: Served, model: ScriptedModel, count: int = 20) -> None:
    """What streams cost the API when nobody reads them, on a run with a large log."""
    model.script("A large log", *[cell(f"# {'x' * 500_000}")] * 19, cell("SUBMIT(1)"))
    api = served.caller
    run_id = api.run({"task": "A large log"})["id"]
    log_mb = len(api.get(f"/runs/{run_id}/trajectory").content) / 1e6
    before_mb, address = pss_mb(served.part("api")), ("127.0.0.1", urlsplit(served.url).port)
    streams = [socket.create_connection(address) for _ in range(count)]
    for stream in streams:
        head = f"GET /runs/{run_id}/events HTTP/1.0\r\nAuthorization: Bearer {KEY}\r\n\r\n"
        stream.sendall(head.encode())
    time.sleep(5)
    added_mb = pss_mb(served.part("api")) - before_mb
    print(f"{count} unread streams on a log of {log_mb:.0f} MB: {added_mb:.0f} MB more")
    for stream in streams:
        stream.close()


def ten_times(served: Served, model: ScriptedModel) -> None:
    api = served.caller

    def seconds(spec: dict[str, object], expected: int) -> float:
        started = time.perf_counter()
        assert payload_of(api.run(spec)) == {"answer": expected}
        return time.perf_counter() - started

    for turns in (20, 200):
        step = "x = globals().get('x', 0) + 1"
        model.script(f"For {turns} turns", *[cell(step)] * (turns - 1), cell("SUBMIT(x)"))
        took = seconds({"task": f"For {turns} turns", "limits": {"max_turns": turns}}, turns - 1)
        print(f"{turns} turns: {took:.2f} s")
    model.script("Count the rows", cell("SUBMIT(len(data.table()))"))
    for rows in (200_000, 2_000_000):
        content = "id,name,amount\n" + "".join(
            f"{n},name {n % 99},{n % 997}.5\n" for n in range(rows)
        )
        inputs = {"data": api.upload("rows.csv", content.encode())}
        print(f"{rows:,} rows: {seconds({'task': 'Count the rows', 'inputs': inputs}, rows):.2f} s")


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        Served(Path(folder), environment(model.url)) as served,
    ):
        in_flight(served, model)
        for runs in (WATCHED_RUNS, 1):
            open_streams(served, model, runs)
        unread_streams(served, model)
        ten_times(served, model)


if __name__ == "__main__":
    main()
