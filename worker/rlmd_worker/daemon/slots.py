"""The worker's slots: a thread for each run that it holds."""

import logging
import threading
import time
from contextlib import suppress

from redis import RedisError
from rq.job import Job

from rlmd.errors import NotFound, OverQuota, RunReleased, StorageFailure
from rlmd.logs import current_run
from rlmd.store.deletion import purge_if_deleted
from rlmd.store.queue import run_of, tenant_of
from rlmd.store.records import Record
from rlmd_worker.daemon.headroom import has_memory_to_spare
from rlmd_worker.daemon.leases import LeasedRun
from rlmd_worker.daemon.rq_worker import RqWorker
from rlmd_worker.daemon.stored_run import WorkerContext
from rlmd_worker.processes.cores import CORES
from rlmd_worker.runtime import Runtime

logger = logging.getLogger(__name__)

# A run that has lost this many workers may be what kills them, or may only have been beside it.
# A worker takes one such run at a time, so that the blame lands on the right one.
SUSPECT_AFTER = 2
LOOK_EVERY_S = 0.05
RETIRE_WITHIN_S = 1
STOPPING = "The worker is stopping."


class Slots:
    """Takes runs from the queue while there is room, and gives each a thread."""

    def __init__(self, worker: WorkerContext, runtime: Runtime) -> None:
        self._worker = worker
        self._store = worker.store
        self._runtime = runtime
        self._held: set[LeasedRun] = set()
        self._threads: set[threading.Thread] = set()
        self._taking_a_suspect = threading.Lock()
        self._freed = threading.Event()
        self.rq = RqWorker(worker.store, worker.name, self._start)

    @property
    def held(self) -> list[LeasedRun]:
        return list(self._held.copy())

    def fill_one(self) -> None:
        """Take the next run if there is room. Waits a second at most."""
        self._freed.clear()
        tenants = self._store.settings.tenants
        full = {each for each in tenants if not self._has_room_for(each)}
        full.update(self._store.queue.at_max_running())
        next_look = time.monotonic() + LOOK_EVERY_S
        has_room = len(full) < len(tenants) and (not self._threads or has_memory_to_spare())
        if not (has_room and self.rq.take_job(not_of=full)):
            self._freed.wait(max(next_look - time.monotonic(), 0))

    def hand_back(self, grace_s: float) -> None:
        deadline = time.monotonic() + grace_s
        for run in self.held:
            run.stop.set(RunReleased(STOPPING))
        for thread in self._threads.copy():
            thread.join(max(deadline - time.monotonic(), 0))
        self.rq.retire(max(deadline - time.monotonic(), RETIRE_WITHIN_S))

    def _has_room_for(self, tenant: str) -> bool:
        slots, most = self._runtime.slots, self._store.settings.tenants[tenant].max_running
        return slots.has_room_for(tenant, most) and self._worker.pace.may_start(tenant)

    def _start(self, job: Job) -> None:
        """The slot's own thread takes the lease, so that a burst does not start in single file."""
        tenant, has_tried = tenant_of(job), threading.Event()
        self._runtime.slots.take(tenant)
        self._worker.pace.note_start(tenant)
        CORES.expect(tenant)
        arguments = [job, tenant, has_tried]
        threading.Thread(target=self._fill, args=arguments, name=run_of(job), daemon=True).start()
        if self._store.settings.tenants[tenant].max_running:
            has_tried.wait()  # Or a later run could win the tenant's last place.

    def _fill(self, job: Job, tenant: str, has_tried: threading.Event) -> None:
        current_run.set(run_of(job))
        self._threads.add(threading.current_thread())
        run = None
        try:
            run = self._lease(job)
            has_tried.set()
            if run:
                self._work(run, job)
        except Exception:
            logger.exception("The run is left for its lease to expire.")
        finally:
            has_tried.set()
            self._worker.pace.note_step(tenant)
            self._runtime.slots.give_back(tenant)
            self._freed.set()
            self._threads.remove(threading.current_thread())
        if run:
            with suppress(RedisError, StorageFailure):  # A chore does it again.
                purge_if_deleted(self._store, run.record)

    def _lease(self, job: Job) -> LeasedRun | None:
        """A job that gets lost here is offered again for as long as its run is queued."""
        with suppress(RedisError):
            if not self._worker.closing.is_set():
                with suppress(OverQuota):  # Another worker has just taken the tenant's last place.
                    return self._hold_or_drop(job)
            self._store.queue.put_back(job)
        return None

    def _hold_or_drop(self, job: Job) -> LeasedRun | None:
        with suppress(NotFound, RunReleased, RedisError):
            record = self._store.runs.get(run_of(job))
            if record.summary.status == "queued":
                if not _is_suspect(record):
                    return self._hold(record)
                with self._taking_a_suspect:
                    if not any(_is_suspect(run.record) for run in self.held):
                        return self._hold(record)
        self._store.redis.delete(job.key)
        return None

    def _hold(self, record: Record) -> LeasedRun:
        run = LeasedRun(self._worker, record)
        self._held.add(run)
        if self._worker.closing.is_set():  # `hand_back` may have missed it.
            run.stop.set(RunReleased(STOPPING))
        return run

    def _work(self, run: LeasedRun, job: Job) -> None:
        self.rq.note_start(job)
        try:
            run.work(self._runtime)
        finally:
            self.rq.note_end(job, run.record.summary)
            self._held.remove(run)


def _is_suspect(record: Record) -> bool:
    return record.summary.lost_workers >= SUSPECT_AFTER
