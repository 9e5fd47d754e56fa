"""Batches in Redis.

A batch decides on a run by storing a ticket for its id, and `append.lua` creates the run only by
using that ticket up. So whatever is killed or stalls, each decision makes one run at most.
"""

import json
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

from redis import Redis, WatchError
from redis.client import Pipeline

from rlmd.contract.batches import Batch, ItemState
from rlmd.contract.callers import Caller
from rlmd.contract.masks import NamedValue
from rlmd.contract.run import Page
from rlmd.errors import NotFound, OverQuota
from rlmd.store.batch_state import BatchState, Item, MaskedHandle
from rlmd.store.chores import Chores
from rlmd.store.erasure import note_deletion
from rlmd.store.indexes import batch_key, batches_index
from rlmd.store.runs import IDEMPOTENCY_S, Idempotency
from rlmd.store.vital import VitalWrites, write_vital

MAX_UNFINISHED = 100


class Batches:
    """Every tenant's batches."""

    def __init__(self, redis: Redis, chores: Chores) -> None:
        self._redis, self._chores = redis, chores

    def get(self, batch_id: str) -> BatchState:
        if not (stored := self._redis.hget(batch_key(batch_id), "state")):
            raise NotFound(_absence_of(batch_id))
        return BatchState.model_validate_json(stored)

    def get_for(self, caller: Caller, batch_id: str) -> BatchState:
        state = self.get(batch_id)
        if state.tenant != caller.tenant:
            raise NotFound(_absence_of(batch_id))
        caller.require_sight(state.batch.created_by, _absence_of(batch_id))
        return state

    def spec(self, batch_id: str) -> dict[str, Any]:
        """The fields that all of its runs share."""
        if not (stored := self._redis.hget(batch_key(batch_id), "spec")):
            raise NotFound(_absence_of(batch_id))
        return dict(json.loads(stored))

    def items(self, batch_id: str, indexes: Sequence[int]) -> list[Item]:
        stored = self._fields(batch_key(batch_id, "each"), indexes)
        if not all(stored):
            raise NotFound(_absence_of(batch_id))
        return list(map(Item.model_validate_json, stored))

    def item_states(self, batch_id: str, indexes: Sequence[int]) -> dict[int, ItemState]:
        stored = self._fields(batch_key(batch_id, "items"), indexes)
        return {
            index: ItemState.model_validate_json(each) if each else ItemState()
            for index, each in zip(indexes, stored, strict=True)
        }

    def page(self, caller: Caller, cursor: str | None, limit: int) -> Page[Batch]:
        index, before = batches_index(caller.tenant, caller.only_sees), cursor and f"({cursor}"
        ids: Any = self._redis.zrevrangebylex(index, before or "+", "-", 0, limit + 1)
        stored: Any = [self._redis.hget(batch_key(each.decode()), "state") for each in ids[:limit]]
        batches = [BatchState.model_validate_json(each).batch for each in stored if each]
        return Page(items=batches, next=ids[limit - 1].decode() if ids[limit:] else None)

    def ids_before(self, batch_id: str) -> list[str]:
        """Those of all tenants."""
        ids: Any = self._redis.zrangebylex(_EVERY_BATCH, "-", f"({batch_id}")
        return [each.decode() for each in ids]

    def unfinished(self, tenant: str) -> list[str]:
        """Oldest first."""
        ids: Any = self._redis.smembers(_unfinished(tenant))
        return sorted(each.decode() for each in ids)

    def find_repeat(self, tenant: str, idempotency: Idempotency) -> BatchState | None:
        earlier: Any = self._redis.get(idempotency.redis_key(tenant))
        batch_id = earlier and idempotency.id_in(earlier)
        return self.get(batch_id) if batch_id and self._redis.exists(batch_key(batch_id)) else None

    def add(
        self,
        state: BatchState,
        spec: dict[str, Any],
        items: list[Item],
        masked: list[MaskedHandle],
        idempotency: Idempotency | None,
    ) -> BatchState:
        """The new batch, or the earlier one if the idempotency key was used before."""
        batch_id, tenant = state.batch.id, state.tenant
        each: dict[Any, Any] = {index: item.model_dump_json() for index, item in enumerate(items)}

        def attempt(pipeline: Pipeline) -> Any:
            if idempotency and (earlier := self.find_repeat(tenant, idempotency)):
                return earlier
            self.require_room(tenant)
            pipeline.multi()
            if idempotency:
                key, stored = idempotency.redis_key(tenant), f"{batch_id} {idempotency.fingerprint}"
                pipeline.set(key, stored, ex=IDEMPOTENCY_S)
            pipeline.hset(batch_key(batch_id), "spec", json.dumps(spec))
            pipeline.hset(batch_key(batch_id, "each"), mapping=each)
            if masked:
                unread = (handle.model_dump_json() for handle in masked)
                pipeline.sadd(batch_key(batch_id, "unread"), *unread)
            for index in _indexes(state):
                pipeline.zadd(index, {batch_id: 0})
            self._write(pipeline, state)
            self._chores.schedule("batch", state.chore_subject, 0, pipeline)
            return state

        added: Any = self._redis.transaction(attempt, _unfinished(tenant), value_from_callable=True)
        return BatchState.model_validate(added)

    def require_room(self, tenant: str) -> None:
        if len(self.unfinished(tenant)) >= MAX_UNFINISHED:
            raise OverQuota(f"Your tenant already has {MAX_UNFINISHED} batches under way.")

    def save(
        self,
        state: BatchState,
        items: Mapping[int, ItemState],
        tickets: Iterable[str] = (),
        chores: Iterable[str] = (),
    ) -> bool:
        """False if the batch has changed since `state` was read."""
        batch_id = state.batch.id

        def write(pipeline: Pipeline) -> None:
            state.revision += 1
            self._write(pipeline, state)
            for index, item in items.items():
                stored = item.model_dump_json(exclude_defaults=True)
                pipeline.hset(batch_key(batch_id, "items"), str(index), stored)
            for run_id in tickets:
                pipeline.sadd(batch_key(batch_id, "tickets"), run_id)
            for kind in chores:
                self._chores.schedule(kind, state.chore_subject, 0, pipeline)

        return self._unless_changed(state, write)

    def revoke_ticket(self, batch_id: str, run_id: str) -> bool:
        """Whether the run was never created. If so, it never will be."""
        self._redis.srem(batch_key(batch_id, "tickets"), run_id)
        return not self._redis.sismember(batch_key(batch_id, "runs"), run_id)

    def claim_path(self, batch_id: str, path: str, run_id: str) -> str:
        """The first of the batch's runs that came to publish there."""
        key = batch_key(batch_id, "paths")
        write_vital(self._redis, lambda writes: writes.hsetnx(key, path, run_id))
        holder: Any = self._redis.hget(key, path)
        return str(holder.decode())

    def any_unread(self, batch_id: str) -> MaskedHandle | None:
        """One at random, so that runs which start together share the reading."""
        stored: Any = self._redis.srandmember(batch_key(batch_id, "unread"))
        return MaskedHandle.model_validate_json(stored) if stored else None

    def note_read(self, batch_id: str, handle: MaskedHandle, named: list[NamedValue]) -> None:
        def write(pipeline: Pipeline) -> None:
            if pipeline.exists(batch_key(batch_id)):
                pipeline.multi()
                for value in named:
                    pipeline.sadd(batch_key(batch_id, "named"), value.model_dump_json())
                pipeline.srem(batch_key(batch_id, "unread"), handle.model_dump_json())

        self._redis.transaction(write, batch_key(batch_id))

    def named_values(self, batch_id: str) -> list[NamedValue]:
        """Those of the handles that have been read."""
        stored: Any = self._redis.smembers(batch_key(batch_id, "named"))
        return list(map(NamedValue.model_validate_json, sorted(stored)))

    def release_paths(self, batch_id: str, run_ids: Container[str | None]) -> None:
        key = batch_key(batch_id, "paths")
        for path, holder in self._redis.hscan_iter(key):
            if holder.decode() in run_ids:
                self._redis.hdel(key, path)

    def delete(self, state: BatchState, actor: str | None) -> bool:
        """Leaves only the list of its runs, who deleted them, and the chore that does it."""
        batch_id = state.batch.id

        def write(pipeline: Pipeline) -> None:
            parts = ("state", "each", "items", "tickets", "paths", "unread", "named")
            pipeline.delete(*(batch_key(batch_id, part) for part in parts))
            for index in _indexes(state):
                pipeline.zrem(index, batch_id)
            if actor:
                pipeline.set(batch_key(batch_id, "deleter"), actor)
            note_deletion(pipeline)
            self._chores.schedule("batch-purge", batch_id, 0, pipeline)

        return self._unless_changed(state, write)

    def deleter(self, batch_id: str) -> str | None:
        actor: Any = self._redis.get(batch_key(batch_id, "deleter"))
        return actor.decode() if actor else None

    def forget_deleter(self, batch_id: str) -> None:
        self._redis.delete(batch_key(batch_id, "deleter"))

    def some_runs(self, batch_id: str, count: int) -> list[str]:
        ids: Any = self._redis.srandmember(batch_key(batch_id, "runs"), count)
        return [each.decode() for each in ids]

    def forget_run(self, batch_id: str, run_id: str) -> None:
        self._redis.srem(batch_key(batch_id, "runs"), run_id)

    def _unless_changed(self, state: BatchState, write: Callable[[VitalWrites], None]) -> bool:
        writes = VitalWrites(self._redis)
        if writes.watch_field(batch_key(state.batch.id), "revision") != b"%d" % state.revision:
            return False
        write(writes)
        try:
            writes.execute()
        except WatchError:
            return False
        return True

    def _write(self, pipeline: Pipeline, state: BatchState) -> None:
        batch = state.batch
        fields: dict[Any, Any] = {"revision": state.revision, "state": state.model_dump_json()}
        fields["tenant"] = state.tenant  # For choosing among chores.
        pipeline.hset(batch_key(batch.id), mapping=fields)
        if batch.finished_at:
            pipeline.srem(_unfinished(state.tenant), batch.id)
        else:
            pipeline.sadd(_unfinished(state.tenant), batch.id)

    def _fields(self, key: str, indexes: Sequence[int]) -> Any:
        return self._redis.hmget(key, list(map(str, indexes))) if indexes else []


_EVERY_BATCH = "rlmd:every-batch"


def _indexes(state: BatchState) -> list[str]:
    tenant = state.tenant
    return [_EVERY_BATCH, batches_index(tenant), batches_index(tenant, state.batch.created_by)]


def _unfinished(tenant: str) -> str:
    return f"rlmd:unfinished-batches:{tenant}"


def _absence_of(batch_id: str) -> str:
    return f"There is no batch {batch_id[:80]}."
