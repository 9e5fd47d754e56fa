"""Runs in this process alone, with a JSONL file as the log and no Redis."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from rlmd.admission.extensions import Extensions
from rlmd.admission.roots import Roots
from rlmd.contract.definitions import Definition
from rlmd.contract.events import (
    ChildFinished,
    Event,
    HostCalled,
    RunFinished,
    RunQueued,
    RunReplied,
    RunStarted,
    RunWaiting,
)
from rlmd.contract.history import History
from rlmd.contract.results import FileFacts
from rlmd.contract.run_folder import ARTIFACTS, KEPT, TRAJECTORY
from rlmd.errors import RunFailure
from rlmd.keys import local_mask_key
from rlmd.settings import DEFAULT, Settings
from rlmd_worker.engine.ports import Log, Stop
from rlmd_worker.memory.defining import Glossary
from rlmd_worker.run.driver import RunDriver
from rlmd_worker.runtime import Runtime, open_runtime
from rlmd_worker.sources.files import Origin
from rlmd_worker.sources.storage import Storage
from rlmd_worker.tenant import TenantContext

Show = Callable[[Event], None]
Ask = Callable[[RunWaiting, Stop], str | None]
"""Gives the reply to a run's question, or None if none came."""


class FileLog:
    """A run's log as a JSONL file."""

    def __init__(self, path: Path, queued: RunQueued, show: Show) -> None:
        self._path = path
        self._show = show
        self._lock = threading.Lock()
        self.children: dict[str, FileLog] = {}
        queued.number = 1
        path.write_text(queued.model_dump_json() + "\n", encoding="utf-8")
        self.history = History([queued])
        self.append(RunStarted(worker="local"))

    def append(self, *events: Event) -> None:
        if isinstance(end := events[-1], RunFinished):
            self._write(*map(self._end_child, self.history.unfinished_children))
            end.usage = self.history.summary.usage
        self._write(*events)

    def descendants(self) -> dict[str, History]:
        found: dict[str, History] = {}
        for run_id, child in self.children.items():
            found |= {run_id: child.history, **child.descendants()}
        return found

    def _end_child(self, run_id: str) -> ChildFinished:
        child = self.children[run_id]
        if not child.history.last(RunFinished):
            child.append(child.history.cancel())
        [end] = child.history.all(RunFinished)
        return ChildFinished(run_id=run_id, status=end.status, usage=end.usage)

    def _write(self, *events: Event) -> None:
        with self._lock, self._path.open("a", encoding="utf-8") as file:
            for event in events:
                event.number = len(self.history.events) + 1
                file.write(event.model_dump_json() + "\n")
                self.history.apply(event)
                self._show(event)


@dataclass(frozen=True)
class LocalRun:
    """A run to execute in this process, and the folder for what it leaves."""

    queued: RunQueued
    folder: Path
    """Gets the trajectory and the artifacts."""
    recorded: History | None = None
    recorded_in: Path | None = None
    substitutes: dict[str, str] = field(default_factory=dict)
    earlier: dict[Path, History] = field(default_factory=dict)
    """The runs that it follows, oldest first, by their trajectories."""
    definitions: Sequence[Definition] = ()

    def execute(self, runtime: Runtime, stop: Stop, show: Show, ask: Ask | None = None) -> History:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.queued.traceparent = os.environ.get("TRACEPARENT")
        log = FileLog(self.folder / TRAJECTORY, self.queued, show)
        log.history.follow(list(self.earlier.values()))
        tenant = self._tenant_context(runtime.settings, log)
        while not log.history.last(RunFinished):
            RunDriver(runtime, log, stop, tenant, self.recorded).run()
            if log.history.summary.question:
                stop.clear()
                log.append(*_after_the_question(log.history, stop, ask))
        artifacts = log.history.all(RunFinished)[0].artifacts
        for file in artifacts:
            target = self.folder / ARTIFACTS / file.name
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / KEPT / file.sha256, target)
        # Only what calls wrote is needed again, for a replay.
        needed = {file.sha256 for call in log.history.all(HostCalled) for file in call.files}
        for sha256 in {file.sha256 for file in artifacts} - needed:
            (self.folder / KEPT / sha256).unlink()
        with suppress(OSError):
            (self.folder / KEPT).rmdir()
        if runtime.settings.sends_traces:
            from rlmd_worker.tracing.exporting import export_trace  # Slow to import.

            export_trace(log.history, runtime.settings, log.descendants().get)
        return log.history

    def _tenant_context(self, settings: Settings, log: FileLog) -> TenantContext:
        def open_child(queued: RunQueued) -> tuple[Log, TenantContext]:
            child = FileLog(self.folder / f"{queued.run_id}.jsonl", queued, lambda _: None)
            log.children[queued.run_id] = child
            return child, self._tenant_context(settings, child)

        storage = Storage(Roots(settings, DEFAULT, anywhere=True), settings.tenants[DEFAULT])
        origin = Origin(storage, self._load, substitutes=self.substitutes)
        extensions = Extensions.installed(settings)
        glossary = Glossary(self.definitions, settings.memory.definition_tokens)
        mask_key = partial(local_mask_key, settings)
        return TenantContext(
            DEFAULT, origin, extensions, self._store, self._load, open_child, mask_key, glossary
        )

    def _store(self, file: FileFacts, path: Path) -> None:
        (self.folder / KEPT).mkdir(exist_ok=True)
        shutil.copyfile(path, self.folder / KEPT / file.sha256)

    def _load(self, file: FileFacts, path: Path) -> None:
        for folder in (self.recorded_in or self.folder, *(each.parent for each in self.earlier)):
            with suppress(FileNotFoundError):
                shutil.copyfile(folder / KEPT / file.sha256, path)
                return
        message = f"{file.name}, which one of its calls gave, is not beside the trajectory."
        raise RunFailure("input_unavailable", message)


def _after_the_question(history: History, stop: Stop, ask: Ask | None) -> list[Event]:
    waiting = history.all(RunWaiting)[-1]
    if text := ask and ask(waiting, stop):
        return [RunReplied(text=text), RunStarted(worker="local")]
    if stop.is_set:
        return [history.cancel()]
    is_late = datetime.now(UTC) >= waiting.reply_by
    return [history.give_up_waiting(None if is_late else "Nobody was there to reply")]


@contextmanager
def local_runtime(settings: Settings) -> Iterator[tuple[Runtime, Callable[[], Stop]]]:
    """A runtime, and a maker of stops that Ctrl-C sets."""
    stops: list[Stop] = []
    cancelled: list[RunFailure] = []

    def new_stop() -> Stop:
        stops.append(stop := Stop())
        for reason in cancelled:
            stop.set(reason)
        return stop

    def cancel(*_: object) -> None:
        cancelled.append(RunFailure("cancelled", "The run was cancelled."))
        for stop in stops:
            stop.set(cancelled[0])

    with (
        tempfile.TemporaryDirectory(prefix="rlmd-") as parent,
        open_runtime(settings, Path(parent)) as runtime,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, cancel)
        yield runtime, new_stop
