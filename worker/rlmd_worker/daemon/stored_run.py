"""A run of the service: its log in Redis, its files in the blob store, and its children."""

import json
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from redis import RedisError

from rlmd.admission.roots import Roots
from rlmd.admission.submitting import Admission
from rlmd.contract.events import (
    CellFinished,
    Event,
    HostCalled,
    ModelReplied,
    RunFinished,
    RunQueued,
    RunStarted,
)
from rlmd.contract.masks import NamedValue
from rlmd.contract.results import FileFacts
from rlmd.errors import NotFound, RunFailure, RunReleased
from rlmd.logs import facts
from rlmd.store.logs import artifact_key
from rlmd.store.mask_keys import mask_key
from rlmd.store.records import Record
from rlmd.store.store import Store
from rlmd_worker.daemon.pacing import Pace
from rlmd_worker.engine.ports import Log, Stop
from rlmd_worker.memory.finding import Memory
from rlmd_worker.memory.recall import Recall
from rlmd_worker.sources.files import Origin
from rlmd_worker.sources.storage import Storage
from rlmd_worker.tenant import FindNamed, TenantContext

logger = logging.getLogger(__name__)

REDIS_RETRY_S = 0.25

Result = TypeVar("Result")


@dataclass(frozen=True)
class WorkerContext:
    """What all the runs on one worker share."""

    name: str
    store: Store
    admission: Admission
    memory: Memory
    closing: threading.Event
    pace: Pace

    def retry_on_redis(self, action: Callable[[], Result]) -> Result:
        """Wait out a Redis that is away, so that a reply in hand is not paid for again."""
        while True:
            try:
                return action()
            except RedisError:
                if self.closing.wait(REDIS_RETRY_S):
                    raise RunReleased("The worker is stopping.") from None


@dataclass(frozen=True)
class _StoredBatch:
    worker: WorkerContext
    id: str
    run_id: str

    def claim_path(self, path: str) -> str:
        claim = partial(self.worker.store.batches.claim_path, self.id, path, self.run_id)
        return self.worker.retry_on_redis(claim)

    def named_values(self, find: FindNamed) -> list[NamedValue]:
        batches, retry = self.worker.store.batches, self.worker.retry_on_redis
        while handle := retry(partial(batches.any_unread, self.id)):
            shared = retry(partial(batches.spec, self.id))["inputs"]
            named = find(handle.field, json.loads(handle.as_json), shared)
            retry(partial(batches.note_read, self.id, handle, named))
        return retry(partial(batches.named_values, self.id))


class StoredRun:
    """A run's log as a worker writes it, with access to the run's files and children."""

    def __init__(self, worker: WorkerContext, record: Record, stop: Stop) -> None:
        """`stop` is the root run's, which holds the lease."""
        self._worker, self._store, self._stop = worker, worker.store, stop
        self._lock = threading.Lock()
        self.record = record
        self.history = worker.retry_on_redis(lambda: self._store.logs.history(record))

    def append(self, *events: Event) -> None:
        with self._lock:
            self.record, appended = self._worker.retry_on_redis(
                lambda: self._store.append(self.record, self.history, *events)
            )
            for event in appended:
                self.history.apply(event)
                _log(self.record.id, event)
        if self.record.summary.status == "running":
            self._worker.pace.wait_after_step(self._stop)

    @property
    def tenant_context(self) -> TenantContext:
        store, tenant, memory = self._store, self.record.tenant, self._worker.memory
        storage = Storage(Roots(store.settings, tenant), store.settings.tenants[tenant])
        wanted, creator = self.history.spec.memory, self.history.queued.created_by
        recall = Recall(memory, tenant, wanted, creator, self._worker.retry_on_redis)
        batch_id = self.history.queued.batch_id
        return TenantContext(
            name=tenant,
            origin=Origin(
                storage, self._load_file, (store.files, tenant), fetch_artifact=self._fetch_artifact
            ),
            extensions=self._worker.retry_on_redis(
                lambda: self._worker.admission.extensions_of(tenant)
            ),
            store_file=self._store_file,
            load_file=self._load_file,
            open_child=self._open_child,
            mask_key=lambda: self._worker.retry_on_redis(partial(mask_key, store, tenant)),
            advice=recall if wanted.read else None,
            batch=_StoredBatch(self._worker, batch_id, self.record.id) if batch_id else None,
        )

    def _open_child(self, queued: RunQueued) -> tuple[Log, TenantContext]:
        queued.root_id = self.record.summary.root_id or self.record.id
        while True:
            # A worker that has lost the root must not take its child from the new holder.
            self._stop.wait_until_sure()
            with suppress(RunReleased):
                record = self._worker.retry_on_redis(lambda: self._take(queued))
                child = StoredRun(self._worker, record, self._stop)
                return child, child.tenant_context
            if self._worker.closing.is_set():
                raise RunReleased("The worker is stopping.")

    def _take(self, queued: RunQueued) -> Record:
        runs = self._store.runs
        try:
            record = runs.get(queued.run_id)
        except NotFound:
            record = runs.create(self.record.tenant, queued, None)
        if record.finished:
            return record
        return runs.append(record, [RunStarted(worker=self._worker.name)])

    def _store_file(self, file: FileFacts, path: Path) -> None:
        run, tenant = self.record.summary, self.record.tenant
        self._worker.retry_on_redis(
            partial(
                self._store.quotas.reserve, tenant, run.root_id or run.id, file.sha256, file.size
            )
        )
        self._store.blobs.put(artifact_key(run, file.sha256), path)

    def _load_file(self, file: FileFacts, path: Path) -> None:
        with suppress(NotFound):
            owner = self.record
            while replayed := owner.summary.replay_of:
                owner = self._get(replayed)
            for run in (owner.summary, *(each.summary for each in self.history.earlier)):
                with suppress(NotFound):
                    return self._store.blobs.download(artifact_key(run, file.sha256), path)
        raise RunFailure("input_unavailable", f"{file.name} is no longer stored.")

    def _fetch_artifact(self, run_id: str, name: str, path: Path) -> FileFacts:
        owner = self._get(run_id)
        file = self._worker.retry_on_redis(partial(self._store.logs.artifact, owner, name))
        self._store.blobs.download(artifact_key(owner.summary, file.sha256), path)
        return file

    def _get(self, run_id: str) -> Record:
        tenant = self.record.tenant
        return self._worker.retry_on_redis(partial(self._store.runs.get, run_id, tenant))


def _log(run_id: str, event: Event) -> None:
    known: dict[str, object]
    match event:
        case ModelReplied():
            known = {"turn": event.turn, "seconds": event.seconds, **dict(event.usage or ())}
        case HostCalled():
            known = {"call": event.name, "seconds": event.seconds, "failed": bool(event.error)}
        case CellFinished():
            known = {"turn": event.turn, "seconds": event.seconds, "ending": event.ending}
        case RunFinished():
            known = {"status": event.status, "error": event.error and event.error.code}
        case _:
            return
    logger.info(event.type, extra=facts(run_id=run_id, **known))
