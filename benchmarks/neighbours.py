"""A small run's time beside another tenant who takes all it can of one thing, or of everything."""

import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pyarrow
from deltalake import write_deltalake

from harness.loopback import Answer, Asked, Loopback
from harness.model import Reply, ScriptedModel, cell
from harness.service import Caller, Served, environment, payload_of, wait_for

REPEATS = 9
ARRIVALS, AWAY_S = 5, 6
"""After so long, the worker no longer holds anything back for a tenant."""
MODEL_S = 0.5
CONFIG = """
[tenants.{name}]
key = "the-key-of-{name}"
roots = ["{root}"]
webhook_hosts = ["127.0.0.1:*"]
webhook_secret = "whsec_c2l4dGVlbi1ieXRlcy1hbmQtdGhlbi1zb21lLW1vcmU="
"""
SMALL = """
total = lake.query('select sum(n) as total from numbers').total[0]
SUBMIT(int(total) + len(llm_query_batched(['Quick a', 'Quick b', 'Quick c'])))
"""
THREADS = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(16) as pool:
    list(pool.map(lambda i: {call}, range({count})))
"""
SLOW_QUERY = "lake.query(f'select sum(hash(a.n * b.n + {i})) from numbers a, numbers b')"
# How many runs of which cell.
NEIGHBOURS = {
    "queries": (4, THREADS.format(call=SLOW_QUERY, count=1000)),
    "nested calls": (4, "llm_query_batched([f'Slow' f' {i}' for i in range(2000)])"),
    "children": (2, THREADS.format(call="spawn_subagent('Spin' f' for ever {i}')", count=40)),
    "computing": (40, "while True: pass"),
    "slots": (300, "import time; time.sleep(600)"),
    "webhooks": (100, "SUBMIT(1)"),
    "turns": (200, "pass"),
    "starts": (2000, "SUBMIT(1)"),
}


class Receiver(Loopback):
    def answer(self, asked: Asked) -> Answer:
        return Answer()


def small_runs(
    api: Caller, inputs: dict[str, object], count: int = REPEATS, pause_s: float = 0
) -> tuple[float, float]:
    """The medians of the seconds to the answer, and of those from there to its webhook."""
    answers, webhooks = [], []
    for _ in range(count):
        time.sleep(pause_s)
        with Receiver() as receiver:
            started = time.perf_counter()
            run = api.run(
                {"task": "A small run", "inputs": inputs, "webhook": {"url": receiver.url}}
            )
            answers.append(time.perf_counter() - started)
            assert payload_of(run) == {"answer": 4_999_950_003}
            wait_for(lambda: receiver.asked, 300)
            webhooks.append(time.perf_counter() - started - answers[-1])
    return statistics.median(answers), statistics.median(webhooks)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        ScriptedModel() as model,
        socket.create_server(("127.0.0.1", 0)) as hung,
    ):
        folder, hung_url = Path(name), f"http://127.0.0.1:{hung.getsockname()[1]}"
        write_deltalake(folder / "lake/Tables/numbers", pyarrow.table({"n": range(100_000)}))
        tenants = [CONFIG.format(name=name, root=folder / "lake") for name in ("small", "large")]
        (folder / "rlmd.toml").write_text("".join(tenants))
        inputs = {"lake": {"$lakehouse": str(folder / "lake")}}
        model.script("A small run", cell(SMALL))
        model.script("Spin for ever", cell("while True: pass"))
        model.script("Quick ", "Yes.")
        model.script("Slow ", Reply("Yes.", delay_s=3))
        for kind, (_, code) in NEIGHBOURS.items():
            model.script(f"Take the {kind}", Reply(cell(code), delay_s=MODEL_S))
        with Served(folder, environment(model.url), "--config", folder / "rlmd.toml") as served:
            small, large = (Caller(served.url, f"the-key-of-{each}") for each in ("small", "large"))
            small_runs(small, inputs)
            quiet_s, webhook_s = small_runs(small, inputs)
            quiet_arriving_s, _ = small_runs(small, inputs, ARRIVALS, AWAY_S)
            times = f"{quiet_s:.2f} s ({quiet_arriving_s:.2f} s on arriving)"
            print(f"quiet: {times}, and its webhook {webhook_s:.2f} s later")
            cases = {kind: [kind] for kind in NEIGHBOURS} | {"everything": list(NEIGHBOURS)}
            for case in sys.argv[1:] or cases:
                spec = {"inputs": inputs, "webhook": {"url": hung_url}, "memory": {"write": False}}
                spec["limits"] = {"max_turns": 200}
                run_ids = [
                    large.submit(spec | {"task": f"Take the {kind}"})
                    for kind in sorted(cases[case], key=lambda kind: kind == "slots")
                    for _ in range(NEIGHBOURS[kind][0])
                ]
                time.sleep(4)
                arriving_s, _ = small_runs(small, inputs, ARRIVALS, AWAY_S)
                seconds, webhook_s = small_runs(small, inputs)
                times = f"{seconds:.2f} s, {seconds / quiet_s:.1f} times the quiet time"
                times += f" ({arriving_s / quiet_arriving_s:.1f} on arriving)"
                print(f"{case}: {times}, and its webhook {webhook_s:.2f} s later", flush=True)
                assert large.get("/runs?status=running").json()["items"] or case == "webhooks"
                for run_id in reversed(run_ids):
                    large.post(f"/runs/{run_id}/cancel")
                time.sleep(5)


if __name__ == "__main__":
    main()
