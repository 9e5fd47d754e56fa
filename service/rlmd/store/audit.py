"""Each tenant's audit log: a Redis stream that no deletion touches, trimmed by age alone."""

import hashlib
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from redis import Redis

from rlmd.contract.audit import Action, AuditEntry
from rlmd.contract.events import Event, FilePublished, RunQueued
from rlmd.contract.run import Page, RunSummary
from rlmd.store.vital import VITAL, VitalWrites

# Polling repeats a request every few seconds, and would bury everything else.
REPEATS_COUNT_ONCE_S = 600
REPEATED: tuple[Action, ...] = ("read", "refused")
# A full Redis takes these too. Only cancelling, deleting and the like can succeed then.
NEVER_REFUSED: tuple[Action, ...] = ("changed", "deleted")
# One request looks at this many entries at most; the cursor carries on from there.
MAX_SCANNED = 10_000
SCANNED_AT_ONCE = 1000

_RECORD = """
if ARGV[1] == '0' or redis.call('SET', KEYS[2], 1, 'NX', 'EX', ARGV[1]) then
  redis.call('XADD', KEYS[1], '*', unpack(ARGV, 2))
end
"""


def entries_of(run: RunSummary, events: Iterable[Event]) -> list[list[str]]:
    """What appending these events adds to the audit log, in the same step."""
    actor, entries = run.created_by or "unknown", []
    for event in events:
        if isinstance(event, RunQueued) and not event.parent_id:
            entries.append(_fields(actor, "started", run.id, ""))
        elif isinstance(event, FilePublished):
            entries.append(_fields(actor, "published", run.id, event.path))
    return entries


class Audit:
    """Records and lists what one tenant's callers did."""

    def __init__(self, redis: Redis, tenant: str) -> None:
        self._redis = redis
        self._key = f"rlmd:audit:{tenant}"

    def record(self, actor: str, action: Action, resource: str, detail: str) -> None:
        fields = _fields(actor, action, resource, detail)
        digest = hashlib.sha256(repr(fields).encode()).hexdigest()[:24]
        quiet_s = REPEATS_COUNT_ONCE_S if action in REPEATED else 0
        record = self._redis.register_script(
            VITAL + _RECORD if action in NEVER_REFUSED else _RECORD
        )
        record([self._key, f"{self._key}:{digest}"], [quiet_s, *fields])

    def record_deletion(self, actor: str, resource: str, detail: str, writes: VitalWrites) -> None:
        """In the same step as the deletion, for what goes with something else."""
        writes.execute_command("XADD", self._key, "*", *_fields(actor, "deleted", resource, detail))

    def page(self, cursor: str | None, limit: int, **wanted: str | None) -> Page[AuditEntry]:
        """Newest first. `wanted` holds the values that an entry's fields must have."""
        found: list[AuditEntry] = []
        for _ in range(MAX_SCANNED // SCANNED_AT_ONCE):
            newest = f"({cursor}" if cursor else "+"
            stored: Any = self._redis.xrevrange(self._key, newest, count=SCANNED_AT_ONCE)
            for entry_id, fields in stored:
                entry = _entry(entry_id, fields)
                if all(value in (None, getattr(entry, name)) for name, value in wanted.items()):
                    if len(found) == limit:
                        return Page(items=found, next=cursor)
                    found.append(entry)
                cursor = entry_id.decode()
            if len(stored) < SCANNED_AT_ONCE:
                return Page(items=found, next=None)
        return Page(items=found, next=cursor)

    def trim(self, days: float) -> None:
        oldest_ms = max(0, int((time.time() - days * 86_400) * 1000))
        self._redis.xtrim(self._key, minid=oldest_ms, approximate=False)


def _fields(actor: str, action: Action, resource: str, detail: str) -> list[str]:
    return ["actor", actor, "action", action, "resource", resource, "detail", detail]


def _entry(entry_id: bytes, fields: dict[bytes, bytes]) -> AuditEntry:
    at = datetime.fromtimestamp(int(entry_id.split(b"-")[0]) / 1000, UTC)
    texts = {name.decode(): value.decode() for name, value in fields.items()}
    return AuditEntry.model_validate(texts | {"at": at})
