"""This process as RQ's tools see it: a worker, with an execution for each run that it holds."""

import logging
import os
import socket
from collections.abc import Callable, Collection
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from redis import RedisError
from redis.client import Pipeline
from rq import Queue
from rq.command import handle_shutdown_command, parse_payload
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.suspension import is_suspended
from rq.worker import BaseWorker, WorkerStatus

from rlmd.contract.run import RunSummary
from rlmd.errors import Conflict, NotFound
from rlmd.store.connection import connect
from rlmd.store.queue import run_of
from rlmd.store.store import Store

logger = logging.getLogger(__name__)

# RQ gives an execution this long and a minute more, so one renewal in this time is enough.
RENEW_JOBS_S = 30
CLEAN_EVERY_S = 60


class RqWorker(BaseWorker):
    """Takes jobs for the slots, and keeps RQ's account of them.

    That account follows the runs' logs, and never decides anything about a run.
    """

    def __init__(self, store: Store, name: str, hand_to_slot: Callable[[Job], None]) -> None:
        self._store, self._hand_to_slot = store, hand_to_slot
        self._was_suspended = False
        self._executions_by_job: dict[str, Execution] = {}
        # One thread, so that the entries keep their order and no run waits for them.
        self._bookkeeper = ThreadPoolExecutor(1, "rq")
        super().__init__(
            store.queue.queues,
            name,
            connection=connect(store.settings),  # RQ changes the timeouts of what it is given.
            worker_ttl=round(store.settings.lease_s),
            job_monitoring_interval=RENEW_JOBS_S,
            maintenance_interval=CLEAN_EVERY_S,
            serializer=JSONSerializer,
            prepare_for_work=False,  # That asks Redis, which may be away.
        )
        self.hostname, self.pid = socket.gethostname(), os.getpid()
        self.log.setLevel(logging.WARNING)

    def take_job(self, not_of: Collection[str]) -> bool:
        """Whether it handed a job to a slot. It waits a second at most."""
        self._was_suspended = self._was_suspended and is_suspended(self.connection)
        if self._was_suspended or not (job := self._store.queue.take(not_of)):
            return False
        self._was_suspended = is_suspended(self.connection)
        if self._was_suspended:
            self._store.queue.put_back(job)
            return False
        self.execute_job(job, self._queue_of(job))
        return True

    def execute_job(self, job: Job, queue: Queue) -> None:
        self._hand_to_slot(job)

    def note_start(self, job: Job) -> None:
        self._later(lambda: self._begin(job))

    def note_end(self, job: Job, run: RunSummary) -> None:
        self._later(lambda: self._end(job, run))

    def beat(self) -> None:
        with suppress(CancelledError):  # The worker has retired.
            self._bookkeeper.submit(self._beat).result()

    def retire(self, within_s: float) -> None:
        """With Redis away, each entry that is left would take a timeout of its own."""
        with suppress(RedisError, TimeoutError):
            self._bookkeeper.submit(self.register_death).result(within_s)
        self._bookkeeper.shutdown(wait=False, cancel_futures=True)

    def heartbeat(self, timeout: int | None = None, pipeline: Pipeline | None = None) -> None:
        """A silent worker leaves RQ's list when its leases run out, not minutes later."""
        super().heartbeat(self.worker_ttl, pipeline)

    def handle_payload(self, message: dict[str, Any]) -> None:
        """Stopping a job, from a dashboard or `rq.command`, cancels its run."""
        command = parse_payload(message)
        if command["command"] == "shutdown":
            handle_shutdown_command(self)
        elif command["command"] in ("stop-job", "stop-execution"):
            self._later(lambda: self._cancel(command["job_id"]))

    def _cancel(self, job_id: str) -> None:
        if execution := self._executions_by_job.get(job_id):
            with suppress(Conflict, NotFound):
                self._store.cancel(self._store.runs.get(run_of(execution.job)))

    def _later(self, entry: Callable[[], None]) -> None:
        def make() -> None:
            try:
                entry()
            except RedisError:
                pass  # RQ clears up what is left of the job when its time runs out.
            except Exception:
                logger.exception("RQ's account of a job is incomplete.")

        with suppress(RuntimeError):  # The worker has retired.
            self._bookkeeper.submit(make)

    def _begin(self, job: Job) -> None:
        self._executions_by_job[job.id] = self.prepare_execution(job)
        self.prepare_job_execution(job)

    def _end(self, job: Job, run: RunSummary) -> None:
        if not (execution := self._executions_by_job.pop(job.id, None)):
            return
        self.executions.pop(execution.id, None)
        queue, job.ended_at = self._queue_of(job), datetime.now(UTC)
        if run.error:  # Only the code, since a message may quote the data.
            self.handle_job_failure(job, queue, exc_string=run.error.code, execution=execution)
        else:
            self.handle_job_success(job, queue, queue.started_job_registry, execution)
        if not self._executions_by_job:
            self._show_state()

    def _beat(self) -> None:
        if not self.connection.hexists(self.key, "birth"):  # At first, or after a long silence.
            self.connection.delete(self.key)
            self.register_birth()  # type: ignore[no-untyped-call]
        if not self.pubsub_thread:
            self.subscribe()  # type: ignore[no-untyped-call]
        self._show_state()
        for execution in self._executions_by_job.values():
            if (datetime.now(UTC) - execution.last_heartbeat).total_seconds() > RENEW_JOBS_S:
                self.maintain_heartbeats(execution.job, execution)
        self.heartbeat()
        if self.should_run_maintenance_tasks:
            self.clean_registries()  # type: ignore[no-untyped-call]

    def _show_state(self) -> None:
        state = WorkerStatus.BUSY if self._executions_by_job else WorkerStatus.IDLE
        self.set_state(WorkerStatus.SUSPENDED if is_suspended(self.connection) else state)

    def _queue_of(self, job: Job) -> Queue:
        return next(queue for queue in self.queues if queue.name == job.origin)
