"""A batch's next step. Any process may take it, at any time, from the stored state."""

from contextlib import suppress
from datetime import UTC, datetime

from rlmd.admission.submitting import Admission
from rlmd.batches.endings import take_in_endings
from rlmd.batches.launching import Launcher
from rlmd.batches.progress import Progress
from rlmd.contract.results import RunError
from rlmd.errors import Conflict, NotFound, OverQuota, RunReleased, StorageFailure
from rlmd.store.batch_state import BatchState
from rlmd.store.chores import Chore
from rlmd.store.records import read_records
from rlmd.store.store import Store

STEP_S = 0.15
CANCELLED = RunError(code="cancelled", message="The batch was cancelled.")


def drive_batch(store: Store, admission: Admission, chore: Chore) -> float | None:
    """Returns the seconds until the next step, if there is one."""
    state = store.batches.get(chore.subject.partition("/")[2])
    if state.chore_subject != chore.subject:
        return None
    after = advance(store, admission, state)
    return None if after and after.batch.finished_at else STEP_S


def advance(store: Store, admission: Admission, state: BatchState) -> BatchState | None:
    """Changes `state` and stores it. None if someone else has changed the batch meanwhile."""
    if state.batch.finished_at:
        return state
    progress, before = Progress(store, state), state.model_dump_json()
    # No worker would take the runs of a tenant that has been taken out of the settings.
    state.is_cancelled |= state.tenant not in store.settings.tenants
    if state.is_cancelled:
        _cancel_runs(store, state)
    take_in_endings(progress)
    if state.is_cancelled:
        _cancel_queued_items(progress)
    state.batch.paused = _shortage(store, state.tenant) if state.batch.counts["queued"] else None
    if not (state.is_cancelled or state.batch.paused):
        Launcher(progress, admission).launch()
    counts, chores = state.batch.counts, []
    if not (counts["queued"] or state.attempts):
        _finish(state)
        chores = ["batch-webhook"] if progress.spec.get("webhook") else []
    if state.model_dump_json() == before:
        return state
    tickets = [queued.run_id for queued in progress.new_runs]
    if not store.batches.save(state, progress.items, tickets, chores):
        return None
    for queued in progress.new_runs:
        # The next step finds the ticket unused, and puts the item back.
        with suppress(OverQuota, RunReleased, StorageFailure):
            store.enqueue(state.tenant, queued)
    return state


def _shortage(store: Store, tenant: str) -> str | None:
    """Without room the items wait, where they would otherwise all fail."""
    try:
        store.require_room(tenant)
    except StorageFailure as error:
        return str(error)
    return None


def _cancel_runs(store: Store, state: BatchState) -> None:
    for record in read_records(store.redis, list(state.attempts)):
        with suppress(Conflict, NotFound):
            store.cancel(record)


def _cancel_queued_items(progress: Progress) -> None:
    state, batch = progress.state, progress.state.batch
    rest = progress.store.batches.item_states(batch.id, range(state.scanned, batch.total))
    untouched = [index for index, item in rest.items() if item.status == "queued"]
    for index in [*(work.index for work in state.waiting), *untouched]:
        progress.move(index, "queued", "cancelled", None, CANCELLED)
    state.waiting, state.scanned = [], batch.total


def _finish(state: BatchState) -> None:
    batch = state.batch
    batch.finished_at = datetime.now(UTC)
    if state.is_cancelled:
        batch.status, batch.error = "cancelled", CANCELLED
    elif missing := batch.total - batch.counts["succeeded"]:
        message = f"{missing:,} of {batch.total:,} items did not succeed."
        batch.status, batch.error = "failed", RunError(code="items_failed", message=message)
        if cap := state.cap_reached:
            batch.error = RunError(code=cap.code, message=f"{cap.message} {message}")
    else:
        batch.status = "succeeded"
