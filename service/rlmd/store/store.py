"""The stores together, and the steps in a run's life that touch more than one of them."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from typing import Literal

from redis import RedisError

from rlmd.contract.definitions import Definition
from rlmd.contract.events import (
    ChildFinished,
    Event,
    RunFinished,
    RunQueued,
    RunReplied,
    RunRequeued,
    RunWaiting,
)
from rlmd.contract.feedback import Feedback
from rlmd.contract.guidelines import Guideline
from rlmd.contract.history import History
from rlmd.contract.ids import new_id
from rlmd.contract.questions import Reply
from rlmd.contract.usage import Usage
from rlmd.errors import Conflict, NotFound, RunReleased, StorageFailure
from rlmd.settings import Settings
from rlmd.store.audit import Audit
from rlmd.store.batches import Batches
from rlmd.store.blobs import Blobs
from rlmd.store.chores import Chores
from rlmd.store.connection import connect
from rlmd.store.entries import Entries, Guidelines
from rlmd.store.files import Files
from rlmd.store.leases import Leases
from rlmd.store.logs import Logs
from rlmd.store.queue import RunQueue
from rlmd.store.quotas import Quotas
from rlmd.store.recipes import Recipes
from rlmd.store.records import Record
from rlmd.store.room import Room, shortage_behind
from rlmd.store.runs import Idempotency, Runs
from rlmd.store.skills import Skills
from rlmd.store.worker_requests import WorkerRequests
from rlmd.store.workers import Workers


class Store:
    """The one way to all that the service keeps in Redis and the blob store."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis = connect(settings)
        self.blobs = Blobs.of(settings)
        self.quotas = Quotas(self.redis, settings, self.blobs)
        self.files = Files(self.blobs, self.quotas)
        self.room = Room(self.redis, settings, self.blobs)
        self.runs = Runs(self.redis, settings, self.room)
        self.logs = Logs(self.redis, self.blobs, self.quotas)
        self.skills = Skills(self.redis)
        self.queue = RunQueue(self.redis, settings)
        self.leases = Leases(self.redis, settings.lease_s)
        self.chores = Chores(self.redis)
        self.batches = Batches(self.redis, self.chores)
        self.workers = Workers(self.redis)
        self.worker_requests = WorkerRequests(self.redis)

    def audit(self, tenant: str) -> Audit:
        return Audit(self.redis, tenant)

    def recipes(self, tenant: str) -> Recipes:
        return Recipes(self.redis, tenant)

    def guidelines(self, tenant: str) -> Guidelines:
        return Entries(self.redis, tenant, Guideline)

    def definitions(self, tenant: str) -> Entries[Definition]:
        return Entries(self.redis, tenant, Definition)

    def feedback(self, tenant: str) -> Entries[Feedback]:
        return Entries(self.redis, tenant, Feedback)

    def require_room(self, tenant: str) -> None:
        """For new work. Raises StorageFailure, which names what is full."""
        self.room.require()
        self.quotas.require_within(tenant)

    def ingest(self, tenant: str, trajectory: bytes) -> None:
        self.require_room(tenant)
        folder = f"ingest/{tenant}/{new_id('trajectory')}"
        self.blobs.put(f"{folder}/events.jsonl", trajectory)
        try:  # Counted second, since only its folder would tell of it after a kill.
            self.quotas.reserve(tenant, folder, "log", len(trajectory))
        except StorageFailure:
            self.remove_ingested(folder)
            raise
        self.chores.schedule("ingest", folder)

    def remove_ingested(self, folder: str) -> None:
        self.quotas.release(folder.split("/")[1], folder)
        self.blobs.delete_under(folder)

    def enqueue(
        self, tenant: str, queued: RunQueued, idempotency: Idempotency | None = None
    ) -> Record:
        self.require_room(tenant)
        record = self.runs.create(tenant, queued, idempotency)
        # The run exists now. If its job is lost, a worker offers it again.
        with suppress(RedisError):
            if record.id == queued.run_id:  # Or a long queue could hold many times the quota.
                size = len(queued.model_dump_json().encode())
                self.quotas.charge(tenant, record.id, "log", size)
            self.queue.offer(tenant, record.id)
        return record

    def append(
        self, record: Record, history: History, *events: Event
    ) -> tuple[Record, list[Event]]:
        """Returns what was appended, since ending a run also ends the children that it leaves."""
        if isinstance(events[-1], RunWaiting):
            kinds = ["unanswered", *(["webhook"] if history.spec.webhook else [])]
            owed = [f"{kind}#{record.events + len(events)}" for kind in kinds]
            return self.runs.append(record, events, chores=owed), list(events)
        if not isinstance(end := events[-1], RunFinished):
            return self._append_work(record, history, events), list(events)
        if children := history.unfinished_children:
            if self.runs.get(record.id).events != record.events:
                raise RunReleased("Someone else has written to this run.")
            ended = [event for run_id in children if (event := self._end_child(run_id))]
            end.usage = reduce(Usage.plus_child, (e.usage for e in ended), history.summary.usage)
            events = (*ended, *events)
        chores = ["archive"]
        if history.spec.webhook:
            chores.append("webhook")
        if self.settings.sends_traces and not history.queued.parent_id:
            chores.append("trace")
        if history.queued.recipe_of:
            chores.append("recipe")
        if end.status != "cancelled" and self._may_teach(history):
            chores.append("mine")
        return self.runs.append(record, events, chores=chores), list(events)

    def requeue(self, record: Record, reason: Literal["shutdown", "worker_lost"]) -> None:
        lost = reason == "worker_lost"
        self.runs.append(record, [RunRequeued(reason=reason)], only_if_expired=lost)
        self.queue.offer(record.tenant, record.id, at_front=True)

    def reply(self, record: Record, reply: Reply) -> Record:
        """Queues a waiting run again. It was admitted once, so no quota refuses it now."""
        if not (question := record.summary.question):
            raise Conflict(
                f"The run is not waiting for a reply; its status is {record.summary.status}."
            )
        if reply.question not in (None, question.text):
            raise Conflict("The run is waiting on another question.")
        try:
            record = self.runs.append(record, [RunReplied(text=reply.text)])
        except RunReleased:
            raise Conflict("The run has just had its reply, or has ended.") from None
        with suppress(RedisError):  # If its job is lost, a worker offers it again.
            self.queue.offer(record.tenant, record.id, at_front=True)
        return record

    def cancel(self, record: Record) -> Record:
        """End the run here and now. Its worker finds out when it next checks its lease."""
        record = self._cancel_unless_ended(record)
        if record.summary.status != "cancelled":
            raise Conflict(f"The run has already {record.summary.status}.")
        return record

    def _append_work(self, record: Record, history: History, events: Sequence[Event]) -> Record:
        """Its worker waits for room in Redis, but not past the run's time limit."""
        try:
            # What an accepted run publishes has to be logged, and its end is near.
            return self.runs.append(record, events, is_vital=history.accepted is not None)
        except RedisError as error:
            unlogged_s = (datetime.now(UTC) - history.events[-1].at).total_seconds()
            has_time = history.worked_seconds + unlogged_s < history.spec.limits.run_timeout_s
            if has_time or not (shortage := shortage_behind(error)):
                raise
            message = f"{shortage} The run's time ran out while it waited for room."
            raise StorageFailure(message, full=True) from None

    def _cancel_unless_ended(self, record: Record) -> Record:
        while not record.finished:
            history = self.logs.history(record)
            if history.accepted and not record.summary.parent_id:
                raise Conflict("The run's answer is already accepted.")
            with suppress(RunReleased):
                return self.append(record, history, history.cancel())[0]
            record = self.runs.get(record.id)
        return record

    def _end_child(self, run_id: str) -> ChildFinished | None:
        with suppress(NotFound):  # It was announced, and never created.
            child = self._cancel_unless_ended(self.runs.get(run_id)).summary
            return ChildFinished(run_id=run_id, status=child.status, usage=child.usage)
        return None

    def _may_teach(self, history: History) -> bool:
        writes = self.settings.memory.enabled and history.spec.memory.write
        eventful = history.shown_guidelines or any(turn.went_wrong for turn in history.turns)
        return bool(writes and eventful and not history.queued.replay_of)
