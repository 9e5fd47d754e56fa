"""How long a cancel, a hand-back and a takeover take, with default settings."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness.cluster import Cluster
from harness.model import Reply, ScriptedModel, cell
from harness.service import environment, wait_for


def timed(what: str, action: Callable[[], object], done: Callable[[], object]) -> None:
    started = time.monotonic()
    action()
    wait_for(done)
    print(f"{time.monotonic() - started:5.2f} s  {what}")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(lambda _: Reply(hang=True)) as model,
        Cluster(Path(folder), environment(model.url), apis=1, workers=3) as cluster,
    ):
        [api] = cluster.callers
        model.script("Spin", cell("while True: pass"))
        spinning = api.submit({"task": "Spin"})
        wait_for(lambda: api.trajectory(spinning, "model.replied"))
        timed(
            "cancel, until the running cell's sandbox is gone",
            lambda: api.post(f"/runs/{spinning}/cancel"),
            lambda: not list(Path(folder).glob("worker-*/*/scratch/*/*/work")),
        )
        waiting = api.submit({"task": "Wait"})
        [request] = wait_for(lambda: model.requests("Wait"))
        cancel = f"/runs/{waiting}/cancel"
        timed(
            "cancel, until the model call is closed",
            lambda: api.post(cancel),
            request.dropped.is_set,
        )
        moving = api.submit({"task": "Move"})
        wait_for(lambda: model.requests("Move"))
        for calls, signal in ((2, "terminate"), (3, "kill")):
            timed(
                f"{signal} a worker, until another is calling the model",
                getattr(cluster.holder_of(moving).process, signal),
                lambda calls=calls: len(model.requests("Move")) == calls,
            )


if __name__ == "__main__":
    main()
