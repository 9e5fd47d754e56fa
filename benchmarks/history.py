"""Listing time and Redis memory with 100 and with 10,000 finished runs."""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.cluster import Cluster
from harness.model import ScriptedModel, cell
from harness.service import Caller, environment, wait_for

QUERIES = ("", "?status=succeeded", "?status=failed", "?metadata=team=t3", "?metadata=ticket=42")
TASK = "Which region had the highest revenue in the given year, and how much was it? " * 3


def finish_run(api: Caller, number: int) -> None:
    spec = {"task": TASK, "metadata": {"team": f"t{number % 2 + 2}", "ticket": number}}
    headers = {"Prefer": "wait=200", "Idempotency-Key": f"request-{number}"}
    run = api.post("/runs", json=spec, headers=headers).json()
    assert run["payload"] == {"answer": "x" * 5000}, run


def median_ms(api: Caller, query: str) -> float:
    times = []
    for _ in range(200):
        started = time.perf_counter()
        api.get(f"/runs{query}").raise_for_status()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def main() -> None:
    sizes = (100, int(sys.argv[1]) if sys.argv[1:] else 10_000)
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(lambda _: cell("SUBMIT('x' * 5000)")) as model,
        Cluster(Path(folder), environment(model.url), apis=1, workers=1) as cluster,
        ThreadPoolExecutor(8) as pool,
    ):
        api, done, used = cluster.callers[0], 0, []
        for size in sizes:
            list(pool.map(lambda number: finish_run(api, number), range(done, size)))
            wait_for(lambda: not cluster.client.exists("rlmd:chores:archive"), 300)
            used.append(cluster.client.info("memory")["used_memory"])
            done = size
            print(f"{size:,} runs")
            for query in QUERIES:
                print(f"  {median_ms(api, query):5.1f} ms  GET /runs{query}")
    print(f"Redis holds {(used[1] - used[0]) / (sizes[1] - sizes[0]):,.0f} bytes for each run")


if __name__ == "__main__":
    main()
