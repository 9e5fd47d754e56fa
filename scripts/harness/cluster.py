"""rlmd's parts as separate processes that share only Redis and a blob store."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import psutil
import redis

from harness.partition import Link
from harness.service import Caller, Part, Process, free_port, wait_for


class Cluster(ExitStack):
    """A Redis, APIs and workers, each of which can be killed and started again by itself."""

    def __init__(
        self,
        folder: Path,
        variables: Mapping[str, str],
        apis: int,
        workers: int,
        part: type[Part] = Part,
        with_links: bool = False,
    ) -> None:
        """`with_links` gives each API and worker a way to Redis that can be cut, in `links`."""
        super().__init__()
        self.folder, port = folder, free_port()
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        self.redis = Process(
            ["redis-server", "--bind", "127.0.0.1", "--port", port, *durable], folder / "redis/log"
        )
        url = f"redis://127.0.0.1:{port}"
        self.client = redis.Redis.from_url(url)
        shared = {"RLMD_REDIS_URL": url, "RLMD_STORE_URL": str(folder / "store"), **variables}
        ports = [free_port() for _ in range(apis)]
        self.callers = [Caller(f"http://127.0.0.1:{port}") for port in ports]
        self.links: dict[Process, Link] = {}

        def made(name: str, arguments: list[object]) -> Part:
            if not with_links:
                return part(arguments, folder / name / "log", shared)
            link = self.enter_context(Link(port))
            own = {"RLMD_REDIS_URL": f"redis://127.0.0.1:{link.port}"}
            process = part(arguments, folder / name / "log", shared | own)
            self.links[process] = link
            return process

        self.apis = [made(f"api-{n}", ["api", "--port", each]) for n, each in enumerate(ports)]
        self.workers = [made(f"worker-{n}", ["worker"]) for n in range(workers)]

    def __enter__(self) -> Self:
        try:
            for process in (self.redis, *self.apis, *self.workers):
                self.enter_context(process)
            self.wait_until_ready()
        except BaseException:
            self.close()
            raise
        return self

    def wait_until_ready(self) -> None:
        wait_for(lambda: all(caller.is_ready() for caller in self.callers), 150)
        for worker in self.workers:
            wait_for(lambda worker=worker: self.is_taking_runs(worker), 150)

    def restart_worker(self) -> None:
        """Kills the only worker, and starts another."""
        [worker] = self.workers
        worker.kill()
        worker.start()

    def is_taking_runs(self, worker: Process) -> bool:
        with suppress(redis.RedisError):
            return bool(self.client.keys(f"rlmd:worker:*-{worker.process.pid}-*"))
        return False

    def holder_of(self, run_id: str) -> Process:
        name = self.callers[0].trajectory(run_id, "run.started")[-1]["worker"]
        return next(worker for worker in self.workers if f"-{worker.process.pid}-" in name)


def living(processes: list[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def sandboxes_of(worker: psutil.Process) -> list[psutil.Process]:
    """The children of its fork servers: sandboxes, queries and call processes."""
    found = []
    with suppress(psutil.NoSuchProcess):
        for server in worker.children():
            found += server.children()
    return found
