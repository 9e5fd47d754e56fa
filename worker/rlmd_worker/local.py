"""Runs in this process alone, with a JSONL file as the log and no Redis."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rlmd.contract.events import Event, RunQueued, RunStarted
from rlmd.contract.history import History
from rlmd.contract.results import FileFacts
from rlmd.errors import RunFailure
from rlmd.settings import DEFAULT, Settings
from rlmd.store.roots import Roots
from rlmd.store.skills import installed_skills
from rlmd_worker.job import Job
from rlmd_worker.ports import Stop
from rlmd_worker.runtime import Runtime, open_runtime
from rlmd_worker.sources.files import Origin
from rlmd_worker.sources.storage import Storage
from rlmd_worker.tenancy import Tenancy

TRAJECTORY = "trajectory.jsonl"
ARTIFACTS = "artifacts"


class FileLog:
    def __init__(self, path: Path, queued: RunQueued, show: Callable[[Event], None]) -> None:
        self._path = path
        self._show = show
        self._lock = threading.Lock()
        queued.number = 1
        path.write_text(queued.model_dump_json() + "\n", encoding="utf-8")
        self.history = History([queued])

    def append(self, *events: Event) -> None:
        with self._lock, self._path.open("a", encoding="utf-8") as file:
            for event in events:
                event.number = len(self.history.events) + 1
                file.write(event.model_dump_json() + "\n")
                self.history.apply(event)
                self._show(event)


@dataclass(frozen=True)
class LocalRun:
    queued: RunQueued
    folder: Path
    """Gets the trajectory and the artifacts."""
    recorded: History | None = None
    stand_ins: dict[str, str] = field(default_factory=dict)

    def execute(self, runtime: Runtime, stop: Stop, show: Callable[[Event], None]) -> History:
        self.folder.mkdir(parents=True, exist_ok=True)
        log = FileLog(self.folder / TRAJECTORY, self.queued, show)
        log.append(RunStarted(worker="local"))
        settings = runtime.settings
        storage = Storage(Roots(settings, DEFAULT, anywhere=True), settings.tenants[DEFAULT])
        origin, skills = Origin(storage, stand_ins=self.stand_ins), installed_skills(settings)
        tenancy = Tenancy(origin, self._store_artifact, self._load_artifact, skills)
        Job(runtime, log, stop, tenancy, self.recorded).run()
        return log.history

    def _store_artifact(self, file: FileFacts, path: Path) -> None:
        target = self.folder / ARTIFACTS / file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)

    def _load_artifact(self, file: FileFacts, path: Path) -> None:
        shutil.copyfile(self.folder / ARTIFACTS / file.name, path)


def run_locally(settings: Settings, run: LocalRun, show: Callable[[Event], None]) -> History:
    with (
        tempfile.TemporaryDirectory(prefix="rlmd-") as parent,
        open_runtime(settings, Path(parent)) as runtime,
    ):
        stop, cancelled = Stop(), RunFailure("cancelled", "The run was cancelled.")
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set(cancelled))
        return run.execute(runtime, stop, show)
