"""Runs, questions, follow-ups, batches and Delta writes, amid kills, stalls and partitions."""

import argparse
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from chaos_work import BATCH_ITEMS, PATIENCE_S, ROWS, Work, cell_for
from harness.cluster import Cluster, living, sandboxes_of
from harness.model import Reply, Request, ScriptedModel, cell
from harness.service import Caller, Part, environment, wait_for

FAULTS = (
    *("kill worker", "stall worker", "kill sandboxes", "kill redis", "kill api"),
    *("cut off worker", "cut off api"),
)
MOST_WAITING = 40


class Chaos:
    def __init__(
        self, callers: int, faults: int, workers: int, seed: int, lease_s: float, pause_s: float
    ) -> None:
        self.callers, self.workers = callers, workers
        self.lease_s, self.pause_s = lease_s, pause_s
        self.random = random.Random(seed)
        self.faults = [FAULTS[number % len(FAULTS)] for number in range(faults)]
        self.random.shuffle(self.faults)
        self.calls: dict[tuple[str, int], list[float]] = {}
        self.descendants: set[psutil.Process] = set()

    def answer(self, request: Request) -> Reply:
        """Each reply is stamped, so the log shows which of a turn's calls was the one kept."""
        task, number = re.findall(r"((?:Run|Batch) (\d+)(?: again)?\.)", request.text)[-1]
        turn, now = 1 if task.endswith("again.") else request.turn, time.monotonic()
        self.calls.setdefault((task, turn), []).append(now)
        return Reply(f"At {now!r}.\n{cell(cell_for(task, int(number), turn))}", delay_s=0.6)

    def measure(self, folder: Path, part: type[Part] = Part) -> Counter[str]:
        (lake := folder / "lake").mkdir()
        settings = {"RLMD_LEASE_S": str(self.lease_s), "RLMD_ROOTS": json.dumps([str(lake)])}
        with ScriptedModel(self.answer) as model:
            variables = environment(model.url, **settings)
            with Cluster(folder, variables, 1, self.workers, part, with_links=True) as cluster:
                api = cluster.callers[0]
                work = Work(api, api.upload("extra.txt", b"7"), lake)
                self.ask_amid_faults(work, cluster)
                counts = self.judge(api, work)
                self.note_descendants(cluster)
        time.sleep(1)
        counts["orphans"] = len(living(list(self.descendants)))
        return counts

    def ask_amid_faults(self, work: Work, cluster: Cluster) -> None:
        numbers, callers = list(range(self.callers)), []
        self.random.shuffle(numbers)

        def have_room() -> bool:
            return sum(not caller.done() for caller in callers) < MOST_WAITING

        with ThreadPoolExecutor(self.callers) as pool:
            for step, fault in enumerate(self.faults):
                wait_for(have_room, PATIENCE_S)
                # Each fault meets runs that are in flight.
                callers += [pool.submit(work.ask, n) for n in numbers[step :: len(self.faults)]]
                time.sleep(self.random.uniform(0.3, 3))
                self.inflict(fault, cluster)
                time.sleep(self.pause_s)
            for caller in callers:
                caller.result()

    def inflict(self, fault: str, cluster: Cluster) -> None:
        self.note_descendants(cluster)
        worker = self.random.choice(cluster.workers)
        if fault == "kill sandboxes":
            for sandbox in (s for w in cluster.workers for s in sandboxes_of(w.process)):
                with suppress(psutil.NoSuchProcess):
                    sandbox.kill()
        elif fault == "stall worker":
            worker.process.suspend()
            time.sleep(self.lease_s * self.random.uniform(1.1, 1.4))
            worker.process.resume()
        elif fault.startswith("cut off"):
            link = cluster.links[worker if fault.endswith("worker") else cluster.apis[0]]
            link.cut()
            time.sleep(self.lease_s * self.random.uniform(0.3, 1.4))
            link.mend()
        else:
            victim = {"kill redis": cluster.redis, "kill api": cluster.apis[0]}.get(fault, worker)
            victim.kill()
            time.sleep(self.random.uniform(0, 1))
            victim.start()
        wait_for(lambda: any(map(cluster.is_taking_runs, cluster.workers)), PATIENCE_S)

    def note_descendants(self, cluster: Cluster) -> None:
        for worker in cluster.workers:
            self.descendants.update(worker.process.children(recursive=True))

    def judge(self, api: Caller, work: Work) -> Counter[str]:
        listed, counts = all_runs(api), Counter[str]()
        titles = [run["title"] for run in listed if run["title"].startswith("Run")]
        counts["(runs)"], counts["started twice"] = len(listed), len(titles) - len(set(titles))
        counts["wrong rows"], counts["(rows)"] = work.wrong_rows(), len(work.writers) * ROWS
        for number, batch in work.batches.items():
            wanted = [{"answer": (number + item) * 3} for item in range(BATCH_ITEMS)]
            counts["wrong batches"] += [item["payload"] for item in batch["items"]] != wanted
            own = [run for run in listed if run["batch_id"] == batch.get("id")]
            items = [run for run in own if run["status"] == "succeeded" and not is_build(api, run)]
            counts["items done twice"] += max(len(items) - BATCH_ITEMS, 0)
        counts["(batches)"] = len(work.batches)
        for run in work.runs:
            seen = run.seen
            logged = api.trajectory(seen[0]["run_id"]) if seen else []
            ends = [event for event in logged if event["type"] == "run.finished"]
            noise = [event["output"].strip() for event in run.noise_from if "output" in event][:1]
            right = {"total": run.total * 2, "noise": "".join(noise), "log": "once"}
            numbers = [event["number"] for event in seen]
            counts["lost"] += not ends
            counts["finished twice"] += len(ends) > 1
            counts["wrong"] += bool(ends) and ends[0]["payload"] != right
            for end in (end for end in ends if end["error"]):
                print(f"{run.task} It failed: {end['error']}")
            counts["gaps or repeats"] += seen != logged or numbers != list(range(1, len(seen) + 1))
            counts["logged calls repeated"] += self.repeats(run.task, logged)
            counts["(questions)"] += sum(event["type"] == "run.waiting" for event in logged)
            counts["(follow-ups)"] += run.task.endswith("again.")
            counts["(takeovers)"] += sum(event["type"] == "run.requeued" for event in logged)
            counts["(rebuilds)"] += sum(event["type"] == "sandbox.rebuilt" for event in logged)
        counts["(calls lost in flight)"] = sum(len(times) - 1 for times in self.calls.values())
        return counts

    def repeats(self, task: str, logged: list[Any]) -> int:
        """Turns logged twice, and calls made after the one whose reply is in the log."""
        replies = [event for event in logged if event["type"] == "model.replied"]
        later = [
            made
            for reply in replies
            for made in self.calls[task, reply["turn"]]
            if made > float(re.match(r"At (\S+)\.\n", reply["content"])[1])
        ]
        if later:
            times = {turn: made for (name, turn), made in self.calls.items() if name == task}
            steps = [(event["at"], event["type"], event.get("content")) for event in logged]
            print(f"{task} Its calls came at {times}, and its log has {steps}")
        return len(later) + len(replies) - len({reply["turn"] for reply in replies})


def all_runs(api: Caller) -> list[Any]:
    runs, query = [], {"limit": 500}
    while (page := api.get("/runs", params=query).json())["next"]:
        runs, query = runs + page["items"], query | {"cursor": page["next"]}
    return runs + page["items"]


def is_build(api: Caller, run: dict[str, Any]) -> bool:
    return bool(api.trajectory(run["id"], "run.queued")[0]["recipe_of"])


def faults_in(counts: Counter[str]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count and name[0] != "("}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=int, default=2000, help="Ten of them make 16 runs.")
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--faults", type=int, default=56)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = Chaos(**vars(arguments), lease_s=10, pause_s=2).measure(Path(folder))
    print(f"{arguments.workers} workers, {arguments.faults} faults")
    for name, count in counts.items():
        print(f"{count:6}  {name}")
    return 1 if faults_in(counts) else 0


if __name__ == "__main__":
    sys.exit(main())
