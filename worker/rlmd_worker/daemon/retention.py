"""Deleting what has passed the operator's retention, and uploads that were never finished."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from rlmd.batches.requests import expire_batches
from rlmd.contract.ids import first_id_at
from rlmd.errors import Conflict, NotFound
from rlmd.store.deletion import delete_run
from rlmd.store.indexes import ids_before, tenants_with_runs
from rlmd.store.store import Store

UPLOAD_WITHIN = timedelta(hours=6)


def expire(store: Store, days: float) -> None:
    cutoff = datetime.now(UTC) - timedelta(days=days)
    expire_batches(store, cutoff)
    # Not the tenants in the settings: one that was taken out of them still has its data here.
    for tenant in tenants_with_runs(store.redis):
        for run_id in ids_before(store.redis, tenant, first_id_at("run", cutoff)):
            with suppress(NotFound, Conflict):
                record = store.runs.get(run_id)
                if record.summary.finished_at and record.summary.finished_at < cutoff:
                    delete_run(store, record)
                elif not record.finished and tenant not in store.settings.tenants:
                    store.cancel(record)  # No worker would ever take it.
    for tenant in store.files.tenants():
        store.files.delete_before(tenant, first_id_at("file", cutoff))


def clear_unfinished_uploads(store: Store) -> None:
    """Nobody was told their ids, so nobody else can delete them."""
    cutoff = datetime.now(UTC) - UPLOAD_WITHIN
    # An object store lists no part of an unfinished upload, but the tenant's quota counts it.
    for tenant in {*store.files.tenants(), *store.settings.tenants}:
        store.files.delete_unfinished_before(tenant, first_id_at("file", cutoff))
    for tenant in store.blobs.children("ingest"):
        for name in store.blobs.children(f"ingest/{tenant}"):
            folder = f"ingest/{tenant}/{name}"
            is_old = "trajectory_" < name < first_id_at("trajectory", cutoff)
            if is_old and not store.chores.is_owed("ingest", folder):
                store.remove_ingested(folder)
