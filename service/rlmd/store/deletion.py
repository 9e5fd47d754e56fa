"""Deleting runs and recipes, with the runs that hold copies of their data.

The record goes first, in one step with the chores that finish the job if this process dies.
"""

from contextlib import suppress
from typing import Any, NamedTuple, get_args

from rlmd.contract.results import Status
from rlmd.errors import Conflict, NotFound
from rlmd.store.chores import Chore
from rlmd.store.erasure import note_deletion
from rlmd.store.indexes import builds_index, lasting_indexes, metadata_indexes, status_index
from rlmd.store.logs import run_prefix, stream_key
from rlmd.store.recipe_builds import settle_build
from rlmd.store.records import Record, read_records, record_key
from rlmd.store.store import Store
from rlmd.store.vital import VitalWrites, write_vital

PURGE_AGAIN_S = 30
# For a worker that went on storing a large file, and died before it could clear up.
LAST_PURGE_S = 600


class Deleter(NamedTuple):
    """Who deleted what a run goes with, for the run's own entry in the audit log."""

    actor: str
    detail: str


def delete_run(store: Store, record: Record, by: Deleter | None = None) -> None:
    if not record.finished:
        raise Conflict("The run has not ended; cancel it first.")
    _remove(store, record, by)


def delete_recipe(store: Store, tenant: str, id_or_name: str) -> None:
    def decide(writes: VitalWrites) -> str:
        recipe = store.recipes(tenant).delete(id_or_name, writes)
        store.chores.schedule("purge", f"{tenant}/{recipe.id}", PURGE_AGAIN_S, writes)
        return recipe.id

    _purge_recipe(store, tenant, write_vital(store.redis, decide))


def purge(store: Store, chore: Chore) -> float | None:
    """Returns the seconds until it should be done once more."""
    tenant, deleted_id = chore.subject.split("/")
    if deleted_id.startswith("recipe_"):
        _purge_recipe(store, tenant, deleted_id)
    else:
        _purge_run(store, tenant, deleted_id)
    return LAST_PURGE_S if chore.attempt == 1 else None


def purge_if_deleted(store: Store, record: Record) -> None:
    """For a worker that may have stored something after the run was deleted."""
    if not store.redis.exists(record_key(record.id)):
        _purge_run(store, record.tenant, record.id)


def _remove(store: Store, record: Record, by: Deleter | None = None) -> None:
    def decide(writes: VitalWrites) -> None:
        is_there = writes.watch_field(record_key(record.id), "format")
        if by and is_there:  # The API and a chore may both be at it.
            store.audit(record.tenant).record_deletion(by.actor, record.id, by.detail, writes)
        # A build may still be moving from one status to the next.
        by_status = [status_index(record.tenant, status) for status in get_args(Status)]
        for index in (*lasting_indexes(record.tenant, record.summary), *by_status, "rlmd:leases"):
            writes.zrem(index, record.id)
        writes.delete(record_key(record.id), stream_key(record.id))
        # After its expiry, the key may have passed to another run.
        idempotency_key = store.redis.hget(record_key(record.id), "idempotency_key")
        if idempotency_key and record.id in str(store.redis.get(idempotency_key)):
            writes.delete(idempotency_key)
        note_deletion(writes)
        store.chores.schedule("purge", f"{record.tenant}/{record.id}", PURGE_AGAIN_S, writes)

    write_vital(store.redis, decide)
    _purge_run(store, record.tenant, record.id, by)


def _purge_run(store: Store, tenant: str, run_id: str, by: Deleter | None = None) -> None:
    """No child or build can be created once the run's record is gone, so this finds them all."""
    for child in _records_in(store, status_index(tenant, run_id)):
        _remove(store, child)
    for build in _records_in(store, builds_index(tenant, run_id)):
        _remove_build(store, build, by)
    store.redis.delete(builds_index(tenant, run_id))
    store.guidelines(tenant).forget_run(run_id)
    store.feedback(tenant).forget_run(run_id)
    store.blobs.delete_under(run_prefix(run_id))
    store.quotas.release(tenant, run_id)


def _purge_recipe(store: Store, tenant: str, recipe_id: str) -> None:
    [index] = metadata_indexes(tenant, {"recipe": recipe_id})
    for record in _records_in(store, index):
        with suppress(NotFound):
            # A caller may have given a run of its own the same metadata.
            if store.logs.history(record).queued.recipe_of:
                _remove_build(store, record)


def _remove_build(store: Store, build: Record, by: Deleter | None = None) -> None:
    with suppress(Conflict, NotFound):
        store.cancel(build)
    with suppress(NotFound):
        settle_build(store, build.id)  # Its recipe may outlive it, and needs its verdict.
    _remove(store, build, by)


def _records_in(store: Store, index: str) -> list[Record]:
    ids: Any = store.redis.zrange(index, 0, -1)
    return read_records(store.redis, [run_id.decode() for run_id in ids])
