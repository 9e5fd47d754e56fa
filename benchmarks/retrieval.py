"""Guideline retrieval: recall on model-labelled queries, and time with 10,000 guidelines."""

import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from harness.service import Process, wait_for
from rlmd.contract.guidelines import Guideline
from rlmd.settings import Settings
from rlmd.store.store import Store
from rlmd_worker.memory.recall import Memory, Recall

LINES = Path(__file__).with_name("guideline_queries.jsonl").read_text().splitlines()
PAIRS = [json.loads(line) for line in LINES]
SIZE = 10_000


def filler(count: int) -> list[Guideline]:
    """Words of the real set in random order. They only add bulk, so recall is not taken on them."""
    pick, words = random.Random(1), " ".join(pair["guideline"] for pair in PAIRS).split()
    texts = (" ".join(pick.choices(words, k=4)) for _ in range(count))
    return [Guideline(text=text, situations={"run": pick.choice(words[:3])}) for text in texts]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), ["redis-server", "--port", 0, "--unixsocket", "redis.sock"]
        with Process(command, folder / "redis/log"):
            wait_for((folder / "redis/redis.sock").exists)
            measure(Store(Settings(data_dir=folder)))


def measure(store: Store) -> None:
    guidelines, memory = store.guidelines("default"), Memory(store)
    recall = Recall(memory, guidelines, "default")

    def add(new: list[Guideline]) -> None:
        guidelines.edit(lambda edit: list(map(edit.save, new)))
        memory.catch_up(guidelines, "default")

    labelled = [Guideline(text=pair["guideline"]) for pair in PAIRS]
    add(labelled)
    ranked = shown = 0
    for guideline, pair in zip(labelled, PAIRS, strict=True):
        ranked += guideline.id in memory.search("default", ["default"], pair["query"], 5)
        shown += guideline.id in [each.id for each in recall.for_task(pair["query"], [])]
    print(f"recall@5 on {len(PAIRS)} queries: {ranked / len(PAIRS):.2f}")
    print(f"with the relevance floor and the token budget: {shown / len(PAIRS):.2f}")

    add(filler(SIZE - len(labelled)))
    times = []
    for pair in PAIRS * 3:
        started = time.perf_counter()
        recall.for_task(pair["query"], [])
        times.append((time.perf_counter() - started) * 1000)
    started = time.perf_counter()
    for pair in PAIRS:
        memory.embedder.embed([pair["query"]])
    print(f"embedding a query: {(time.perf_counter() - started) / len(PAIRS) * 1000:.1f} ms")
    p95 = statistics.quantiles(times, n=20)[-1]
    print(f"at {SIZE:,} guidelines: median {statistics.median(times):.1f} ms, p95 {p95:.1f} ms")


if __name__ == "__main__":
    main()
