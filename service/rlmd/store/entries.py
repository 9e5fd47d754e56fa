"""The records of guidelines, definitions and feedback. Workers' indexes follow their changes."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from redis import Redis
from redis.client import Pipeline

from rlmd.contract.entries import Entry
from rlmd.contract.guidelines import Guideline
from rlmd.contract.run import Page
from rlmd.errors import Conflict, NotFound
from rlmd.logs import facts
from rlmd.store.erasure import note_deletion
from rlmd.store.vital import VitalWrites, write_vital

logger = logging.getLogger(__name__)

MAX_ENTRIES = 50_000
MAX_SCOPES = 100
_EDITS = "rlmd:entry-edits"

Kind = TypeVar("Kind", bound=Entry)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Entries(Generic[Kind]):
    """One tenant's entries of one kind, with the indexes that find them."""

    redis: Redis
    tenant: str
    model: type[Kind]

    def key(self, *parts: str) -> str:
        return ":".join(["rlmd", self.model.plural, self.tenant, *parts])

    def get(self, entry_id: str) -> Kind:
        for entry in self.many([entry_id]):
            return entry
        raise NotFound(self.absence_of(entry_id))

    def absence_of(self, entry_id: str) -> str:
        return f"There is no {self.model.kind} {entry_id[:80]}."

    def many(self, ids: Iterable[Any]) -> list[Kind]:
        wanted = list(ids)
        stored: Any = self.redis.hmget(self.key(), wanted) if wanted else []
        return [self.model.model_validate_json(record) for record in stored if record]

    def labelled(self, *labels: str) -> list[Kind]:
        """Those under any of these labels, oldest first."""
        ids: Any = self.redis.zunion([self.key(label) for label in labels]) if labels else []
        return self.many(ids)

    def count(self, scope: str) -> int:
        return self.redis.zcard(self.key(f"in:{scope}"))

    def page(
        self, scope: str | None, cursor: str | None, limit: int, label: str | None = None
    ) -> Page[Kind]:
        """Newest first. A `label` takes the place of the scope."""
        index = self.key(label or (f"in:{scope}" if scope else "all"))
        before = f"({cursor}" if cursor else "+"
        ids: Any = self.redis.zrevrangebylex(index, before, "-", 0, limit + 1)
        return Page(items=self.many(ids[:limit]), next=ids[limit - 1] if ids[limit:] else None)

    def each(self, scope: str | None, label: str | None = None) -> Iterator[Kind]:
        page = self.page(scope, None, 500, label)
        yield from page.items
        while page.next:
            page = self.page(scope, page.next, 500, label)
            yield from page.items

    def versions(self) -> dict[str, int]:
        """For each scope, the version of its latest change."""
        stored: Any = self.redis.hgetall(self.key("versions"))
        return {scope.decode(): int(version) for scope, version in stored.items()}

    def changed_since(self, scope: str, version: int, limit: int) -> dict[str, int]:
        """The ids that were added, reworded or removed after `version`, oldest first."""
        changes: Any = self.redis.zrangebyscore(
            self.key(f"changes:{scope}"), f"({version}", "+inf", 0, limit, withscores=True
        )
        return {entry_id.decode(): int(score) for entry_id, score in changes}

    def edit(self, decide: "Callable[[Edit[Kind]], Result]", *also_watch: str) -> Result:
        """Apply what `decide` saves and removes. It is called again after a collision."""

        def attempt(pipeline: Pipeline) -> Any:
            edit = Edit(self)
            result = decide(edit)
            pipeline.multi()
            edit.queue_writes(pipeline)
            return result, edit

        outcome = self.redis.transaction(attempt, self.key(), *also_watch, value_from_callable=True)
        result, edit = cast(tuple[Result, Edit[Kind]], outcome)
        edit.log_changes()
        return result

    def delete(self, entry_id: str) -> None:
        self._take_away(lambda edit: edit.remove(self.get(entry_id)))

    def forget_run(self, run_id: str) -> None:
        """Remove the run from every entry, and the entries that rest on it alone."""

        def decide(edit: Edit[Kind]) -> None:
            for entry in self.labelled(f"run:{run_id}"):
                if entry.without_run(run_id):
                    edit.save(entry)
                else:
                    edit.remove(entry)

        self._take_away(decide)

    def _take_away(self, decide: "Callable[[Edit[Kind]], None]") -> None:
        """Like `edit`, but a full Redis takes it. A script cannot WATCH, so edits are counted."""

        def attempt(writes: VitalWrites) -> Edit[Kind]:
            writes.watch_field(_EDITS, self.key())
            edit = Edit(self)
            decide(edit)
            edit.queue_writes(writes)
            return edit

        write_vital(self.redis, attempt).log_changes()


Guidelines = Entries[Guideline]


class Edit(Generic[Kind]):
    """The entries that one transaction saves and removes."""

    def __init__(self, entries: Entries[Kind]) -> None:
        self._entries = entries
        self._new: dict[str, Kind | None] = {}
        self._old: dict[str, Kind] = {}
        self._marks: list[tuple[str, str]] = []

    def save(self, entry: Kind) -> Kind:
        self._new[entry.id] = entry
        return entry

    def remove(self, entry: Kind) -> None:
        self._new[entry.id] = None

    def mark(self, key: str, field: str) -> None:
        """Set a field of some other hash, in the same transaction."""
        self._marks.append((key, field))

    def queue_writes(self, pipeline: Pipeline) -> None:
        entries, key = self._entries, self._entries.key
        self._old = {entry.id: entry for entry in entries.many(self._new)}
        versions = entries.versions()
        self._require_room(versions)
        # From the clock, so that an index that has outlived its Redis still sees what is new.
        version = max(time.time_ns() // 1000, *versions.values(), 0)
        if self._new:
            pipeline.hincrby(_EDITS, key())
        for entry_id, new in self._new.items():
            old = self._old.get(entry_id)
            for label in _labels(old) - _labels(new):
                pipeline.zrem(key(label), entry_id)
            for label in _labels(new) - _labels(old):
                pipeline.zadd(key(label), {entry_id: 0})
            if new:
                pipeline.hset(key(), entry_id, new.model_dump_json(exclude={"recurrence"}))
            else:
                pipeline.hdel(key(), entry_id)
            if _indexed(old) != _indexed(new):
                if old:
                    note_deletion(pipeline)
                version += 1
                for scope in {each.scope for each in (old, new) if each}:
                    pipeline.zadd(key(f"changes:{scope}"), {entry_id: version})
                    pipeline.hset(key("versions"), scope, str(version))
        for other, field in self._marks:
            pipeline.hset(other, field, "1")

    def log_changes(self) -> None:
        for entry in filter(None, self._new.values()):
            old = self._old.get(entry.id)
            for change in entry.history if old else entry.history[-1:]:
                if not (old and old.history) or change.at > old.history[-1].at:
                    known = facts(
                        **{entry.kind: entry.id}, run_id=change.run_id, reason=change.reason
                    )
                    logger.info("%s.%s", entry.kind, change.action, extra=known)

    def _require_room(self, versions: dict[str, int]) -> None:
        plural = self._entries.model.plural
        added = [new for name, new in self._new.items() if new and name not in self._old]
        stored = self._entries.redis.hlen(self._entries.key())
        if added and stored + len(added) > MAX_ENTRIES:
            raise Conflict(f"A tenant may keep {MAX_ENTRIES:,} {plural}.")
        if new_scopes := {entry.scope for entry in added} - versions.keys():
            in_use = sum(self._entries.count(scope) > 0 for scope in versions)
            if in_use + len(new_scopes) > MAX_SCOPES:
                raise Conflict(f"A tenant may keep {plural} in {MAX_SCOPES} scopes.")


def _labels(entry: Entry | None) -> set[str]:
    return {"all", f"in:{entry.scope}", *entry.labels()} if entry else set()


def _indexed(entry: Entry | None) -> object:
    return entry and (entry.scope, entry.wording(), entry.occasions(), entry.likely_requests())
