"""A run that this worker holds: its log in Redis, and the way back to the queue."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from redis import RedisError

from rlmd.contract.events import (
    CellFinished,
    Event,
    HostCalled,
    ModelReplied,
    RunFinished,
    RunStarted,
)
from rlmd.contract.history import History
from rlmd.contract.results import FileFacts, RunError
from rlmd.errors import NotFound, RunFailure, RunReleased
from rlmd.logs import facts
from rlmd.store.logs import artifact_key
from rlmd.store.records import Record
from rlmd.store.roots import Roots
from rlmd.store.store import Store
from rlmd_worker.job import Job, as_run_error
from rlmd_worker.memory.recall import Memory, Recall
from rlmd_worker.ports import Stop
from rlmd_worker.runtime import Runtime
from rlmd_worker.sources.files import Origin
from rlmd_worker.sources.storage import Storage
from rlmd_worker.tenancy import Tenancy

logger = logging.getLogger(__name__)

MAX_LOST_WORKERS = 4
REDIS_RETRY_S = 0.25

Result = TypeVar("Result")


class LeasedRun:
    def __init__(self, store: Store, record: Record, worker: str, closing: threading.Event) -> None:
        """Takes the run, or raises RunReleased or OverQuota."""
        self._store = store
        self._closing = closing
        self._lock = threading.Lock()
        self.stop = Stop()
        self.stop.trust_until(time.monotonic() + store.settings.lease_s * 0.7)
        self.record = store.runs.append(record, [RunStarted(worker=worker)])
        self.token = self.record.events

    def work(self, runtime: Runtime, memory: Memory) -> None:
        try:
            self.history = self._patiently(lambda: self._store.logs.history(self.record))
            self._drive(runtime, memory)
        except (RunReleased, NotFound):
            # This does nothing if the run was cancelled or taken over.
            with suppress(RunReleased, RedisError):
                self._store.requeue(self.record, "shutdown")
                logger.info("The run was handed back.")

    def append(self, *events: Event) -> None:
        with self._lock:
            self.record = self._patiently(
                lambda: self._store.append(self.record, self.history, *events)
            )
            for event in events:
                self.history.apply(event)
                _log(event)

    def _drive(self, runtime: Runtime, memory: Memory) -> None:
        store, tenant = self._store, self.record.tenant
        if (lost := self.record.summary.lost_workers) >= MAX_LOST_WORKERS:
            turn = self.history.turns[-1] if self.history.turns else None
            where = f"in turn {turn.number}" if turn else "before the first reply"
            message = f"{lost} workers in a row died or stalled while they held this run, {where}."
            return self.append(self.history.finish(RunError(code="worker_lost", message=message)))
        try:
            recorded = self._patiently(self._recorded)
        except RunReleased:
            raise
        except Exception as cause:
            return self.append(self.history.finish(as_run_error(cause)))
        storage = Storage(Roots(store.settings, tenant), store.settings.tenants[tenant])
        origin = Origin(storage, (store.files, tenant))
        skills = self._patiently(lambda: store.skills.of(tenant))
        wanted = self.history.spec.memory
        reads = wanted.read and memory.settings.enabled
        advice = Recall(memory, store.guidelines(tenant), wanted.scope) if reads else None
        tenancy = Tenancy(origin, self._store_artifact, self._load_artifact, skills, advice)
        return Job(runtime, self, self.stop, tenancy, recorded).run()

    def _recorded(self) -> History | None:
        if not (run_id := self.history.queued.replay_of):
            return None
        try:
            return self._store.logs.history(self._store.runs.get(run_id))
        except NotFound:
            raise RunFailure("input_unavailable", "The run to replay was deleted.") from None

    def _store_artifact(self, file: FileFacts, path: Path) -> None:
        self._store.blobs.put(artifact_key(self.record.id, file.sha256), path)

    def _load_artifact(self, file: FileFacts, path: Path) -> None:
        run_id = self.history.queued.replay_of or self.record.id
        self._store.blobs.download(artifact_key(run_id, file.sha256), path)

    def _patiently(self, action: Callable[[], Result]) -> Result:
        """Wait out a Redis that is away, so that a reply in hand is not paid for again."""
        while True:
            try:
                return action()
            except RedisError:
                if self._closing.wait(REDIS_RETRY_S):
                    raise RunReleased("The worker is stopping.") from None


def _log(event: Event) -> None:
    match event:
        case ModelReplied():
            usage = dict(event.usage) if event.usage else {}
            logger.info(event.type, extra=facts(turn=event.turn, seconds=event.seconds, **usage))
        case HostCalled():
            known = facts(call=event.name, seconds=event.seconds, failed=event.error is not None)
            logger.info(event.type, extra=known)
        case CellFinished():
            known = facts(turn=event.turn, seconds=event.seconds, ending=event.ending)
            logger.info(event.type, extra=known)
        case RunFinished():
            known = facts(status=event.status, error=event.error and event.error.code)
            logger.info(event.type, extra=known)
