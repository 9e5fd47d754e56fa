"""Writing runs. Every change of a run is an append to its log."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from redis import Redis

from rlmd.contract.callers import Caller
from rlmd.contract.events import Event, RunQueued
from rlmd.contract.run import RunSummary
from rlmd.errors import Invalid, OverQuota, RunReleased
from rlmd.settings import Settings, TenantSettings
from rlmd.store import audit
from rlmd.store.append_only_file import RedisDiskFull
from rlmd.store.counters import count_events, with_share_of
from rlmd.store.indexes import batch_key, builds_index, lasting_indexes
from rlmd.store.records import Record, absence_of, read_record
from rlmd.store.room import Room
from rlmd.store.searching import searchable_text

IDEMPOTENCY_S = 24 * 3600
STOPPING = ("run.finished", "run.waiting", "run.requeued")


@dataclass(frozen=True)
class Idempotency:
    """A caller's key for a request, so that repeating the request starts no second run."""

    key: str
    request: Any
    """A repeat of the key must come with an equal request."""

    def redis_key(self, tenant: str) -> str:
        return f"rlmd:key:{tenant}:{_digest(self.key)}"

    @property
    def fingerprint(self) -> str:
        return _digest(self.request)

    def id_in(self, stored: bytes) -> str:
        """Of what the key's first use created, given what that stored under it."""
        created_id, fingerprint = stored.decode().split()
        if fingerprint != self.fingerprint:
            raise Invalid("was already used for a different request", field="Idempotency-Key")
        return created_id


class Runs:
    """Creates runs and appends to their logs, refusing any writer that is out of date."""

    def __init__(self, redis: Redis, settings: Settings, room: Room) -> None:
        self._redis = redis
        self._settings = settings
        self._room = room
        self._append = redis.register_script(files(__package__).joinpath("append.lua").read_text())

    def get(self, run_id: str, tenant: str | None = None) -> Record:
        return read_record(self._redis, run_id, tenant)

    def get_for(self, caller: Caller, run_id: str) -> Record:
        record = self.get(run_id, caller.tenant)
        caller.require_sight(record.summary.created_by, absence_of(run_id))
        return record

    def find_repeat(self, tenant: str, idempotency: Idempotency) -> Record | None:
        earlier: Any = self._redis.get(idempotency.redis_key(tenant))
        return self.get(idempotency.id_in(earlier)) if earlier else None

    def create(self, tenant: str, queued: RunQueued, idempotency: Idempotency | None) -> Record:
        """The new run's record, or the earlier run's if the idempotency key was used before."""
        quota = self._settings.tenants[tenant].max_queued
        summary = RunSummary.of(queued)
        indexes = lasting_indexes(tenant, summary)
        indexes += [builds_index(tenant, queued.recipe_of)] if queued.recipe_of else []
        change: dict[str, Any] = {"quota": quota, "indexes": indexes}
        change["is_vital"] = queued.parent_id is not None  # Its parent has logged it already.
        if owner := queued.parent_id or queued.recipe_of:
            change["owner"] = owner
        if queued.batch_id:
            change["tickets"] = batch_key(queued.batch_id, "tickets")
            change["used_tickets"] = batch_key(queued.batch_id, "runs")
        if idempotency:
            change |= {
                "idempotency_key": idempotency.redis_key(tenant),
                "fingerprint": idempotency.fingerprint,
                "idempotency_s": IDEMPOTENCY_S,
            }
        record, answer = self._write(Record(tenant, summary, 0), [queued], change)
        if answer[0] == b"repeat" and idempotency:
            return self.get(idempotency.id_in(answer[1]))
        if answer[0] == b"full":
            raise OverQuota(f"Your tenant already has {quota} runs in the queue.")
        if answer[0] != b"done":
            raise RunReleased("Someone else has created this run, or deleted its owner.")
        return record

    def append(
        self,
        record: Record,
        events: Sequence[Event],
        *,
        chores: Sequence[str] = (),
        only_if_expired: bool = False,
        is_vital: bool = False,
    ) -> Record:
        """Raises RunReleased unless `record` is current, and OverQuota for one start too many.

        A full Redis takes a vital append, and any that stops the run's work.
        """
        change: dict[str, Any] = {"chores": chores, "only_if_expired": only_if_expired}
        starts_child = record.summary.parent_id is not None and events[0].type == "run.started"
        change["is_vital"] = is_vital or starts_child or events[-1].type in STOPPING
        quota = self._settings.tenants.get(record.tenant, TenantSettings()).max_running
        if quota and events[0].type == "run.started":
            change["quota"] = quota
        record, answer = self._write(record, events, change)
        if answer[0] == b"full":
            raise OverQuota(f"The tenant already has {quota} runs running.")
        if answer[0] != b"done":
            raise RunReleased("Someone else has written to this run.")
        return record

    def _write(
        self, record: Record, events: Sequence[Event], change: dict[str, Any]
    ) -> tuple[Record, list[bytes]]:
        summary = record.summary
        for number, event in enumerate(events, record.events + 1):
            event.number = number
            summary = summary.after(event)
        header = {
            "run_id": record.id,
            "tenant": record.tenant,
            "after": record.events,
            "status": summary.status,
            "is_child": summary.parent_id is not None,
            "lease_s": self._settings.lease_s,
            "counts": with_share_of(summary.created_by, count_events(events)),
            "audit": audit.entries_of(summary, events),
            "searchable": searchable_text(events),
            "chores": [],
        }
        lines = [event.model_dump_json() for event in events]
        header["fits_on_disk"] = self._room.can_write(sum(map(len, lines)))
        stored_summary = summary.model_dump_json(exclude_defaults=True)
        answer = self._append(args=[json.dumps(header | change), stored_summary, *lines])
        if answer[0] == b"no room":
            raise RedisDiskFull
        return Record(record.tenant, summary, record.events + len(events)), answer


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
