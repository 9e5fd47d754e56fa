"""What a caller may do with a batch: start, cancel, retry and delete it."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from rlmd.admission.refusals import check_reach
from rlmd.admission.submitting import Admission, idempotency_of
from rlmd.batches.caps import CAPS
from rlmd.batches.steps import advance
from rlmd.contract.batches import Batch, Cap, ItemState, NewBatch, all_queued
from rlmd.contract.callers import Caller
from rlmd.contract.documents import validate
from rlmd.contract.handles import CopiedHandle, Handle, find_handles, map_handles
from rlmd.contract.ids import first_id_at, new_id
from rlmd.contract.masks import Mask, mask_of
from rlmd.contract.recipes import Plan
from rlmd.contract.run import RunSummary
from rlmd.contract.spec import RunSpec
from rlmd.errors import Conflict, Invalid, NotFound
from rlmd.store.batch_state import BatchState, Item, MaskedHandle
from rlmd.store.deletion import Deleter, delete_run
from rlmd.store.store import Store

LABEL_CHARACTERS = 200
LOOKUPS_AT_ONCE = 8
RUNS_PURGED_AT_ONCE = 100


def start_batch(
    store: Store, admission: Admission, caller: Caller, new: NewBatch, key: str | None
) -> Batch:
    """Nothing is stored unless every item could run."""
    idempotency = idempotency_of(caller, key and f"batch\n{key}", new.model_dump())
    if idempotency and (earlier := store.batches.find_repeat(caller.tenant, idempotency)):
        return earlier.batch
    store.batches.require_room(caller.tenant)
    store.require_room(caller.tenant)
    try:
        spec, plan = _shared_spec(admission, caller, new)
        first = admission.admit(caller, spec)
        for name in ("may_ask", "follows"):
            if getattr(first.spec, name):
                raise Invalid("cannot be used in a batch", field=name)
    except Invalid as error:
        raise _in_request(error, new.each[0]) from None
    with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:  # Each upload's record is a blob.
        check = partial(_checked_item, store, caller, new, first.spec.json_inputs, plan)
        try:
            items = list(pool.map(check, range(len(new.each))))
        finally:
            pool.shutdown(cancel_futures=True)
    batch = Batch(
        id=new_id("batch"),
        title=RunSummary.of(first).title,
        total=len(items),
        counts=all_queued(len(items)),
        limits={name: cap for name in CAPS if (cap := getattr(new.spec.limits, name))},
        recipe=plan.used if plan else None,
        metadata=new.spec.metadata,
        created_by=caller.name,
    )
    state = BatchState(
        batch=batch,
        tenant=caller.tenant,
        role=caller.role,
        traceparent=caller.traceparent,
        plans=[plan] if plan else [],
    )
    fields = spec.model_dump(exclude_unset=True) | {"inputs": new.spec.inputs}
    fields |= first.spec.model_dump(include={"repair", "checks"})  # An agent may have set these.
    masked = _masked_handles(new, store.settings.tenants[caller.tenant].mask)
    return store.batches.add(state, fields, items, masked, idempotency).batch


def _masked_handles(new: NewBatch, tenants: Mask) -> list[MaskedHandle]:
    """Each once. A shared one counts if an item has something else in its place."""
    replaced = {name for inputs in new.each for name in inputs}
    groups = {f"each[{index}]": inputs for index, inputs in enumerate(new.each)}
    groups["spec.inputs"] = {name: v for name, v in new.spec.inputs.items() if name in replaced}
    fields: dict[str, str] = {}
    for group, inputs in groups.items():
        for where, handle in find_handles(inputs).items():
            if mask_of(handle, tenants):
                as_json = handle.model_dump_json(by_alias=True, exclude_unset=True)
                fields.setdefault(as_json, f"{group}.{where}")
    return [MaskedHandle(field=field, as_json=as_json) for as_json, field in fields.items()]


def _shared_spec(
    admission: Admission, caller: Caller, new: NewBatch
) -> tuple[RunSpec, Plan | None]:
    """With the first item's inputs. Its recipe is looked up once, so all items get one version."""
    inputs = new.spec.inputs | new.each[0]
    spec = validate(RunSpec, new.spec.model_dump(exclude_unset=True) | {"inputs": inputs})
    if spec.recipe is None:
        return spec, None
    spec, plan = admission.recipe(caller.tenant, spec.recipe).spec_for(spec)
    return spec.model_copy(update={"recipe": None}), plan


def _checked_item(
    store: Store,
    caller: Caller,
    new: NewBatch,
    json_inputs: list[str],
    plan: Plan | None,
    index: int,
) -> Item:
    """Only its own inputs are checked here, since the shared ones may be large."""
    inputs = new.each[index]
    try:
        own_json = [name for name in json_inputs if name in inputs]
        spec = validate(RunSpec, {"task": "Any.", "inputs": inputs, "json_inputs": own_json})
        check_reach(spec, caller, store)
        if plan:
            plan.require_inputs(new.spec.inputs.keys() | inputs.keys())
    except Invalid as error:
        field = (error.field or "").removeprefix("inputs")
        raise Invalid(error.reason, field=f"each[{index}]{field}") from None

    def name_of(_: str, handle: Handle) -> str:
        if isinstance(handle, CopiedHandle) and handle.is_upload:
            return store.files.get(caller.tenant, handle.reference).name
        return handle.reference

    named = map_handles(inputs, name_of)
    return Item(inputs=inputs, labels={name: _label(value) for name, value in named.items()})


def _label(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:LABEL_CHARACTERS]


def _in_request(error: Invalid, first_item: dict[str, Any]) -> Invalid:
    """Names the field as the request has it, where the error names that of one run's spec."""
    field = error.field or ""
    within = field.removeprefix("inputs.")
    if within != field and within.partition(".")[0].partition("[")[0] in first_item:
        return Invalid(error.reason, field=f"each[0].{within}")
    return Invalid(error.reason, field=f"spec.{field}".rstrip("."))


def cancel_batch(store: Store, admission: Admission, state: BatchState) -> Batch:
    """A run whose answer is already accepted still ends as it would have."""
    batch_id = state.batch.id
    while not (state.is_cancelled or state.batch.finished_at):
        state.is_cancelled = True
        store.batches.save(state, {})
        state = store.batches.get(batch_id)
    if not state.is_cancelled:
        raise Conflict(f"The batch has already {state.batch.status}.")
    while advance(store, admission, state) is None:
        state = store.batches.get(batch_id)
    return state.batch


def retry_batch(
    store: Store, state: BatchState, caps: dict[Cap, float], with_cancelled: bool
) -> Batch:
    """Queues the failed items again. The batch keeps its scripts, and what it has spent."""
    batch = state.batch
    if not batch.finished_at:
        raise Conflict("The batch has not ended.")
    wanted = ("failed", "cancelled") if with_cancelled else ("failed",)
    items = store.batches.item_states(batch.id, range(batch.total))
    if not (again := [index for index, item in items.items() if item.status in wanted]):
        raise Conflict(f"The batch has no {' or '.join(wanted)} items.")
    if not (again := [index for index in again if not _has_appended(store, items[index])]):
        raise Conflict("These items have appended rows, which a retry would append again.")
    if uncapped := caps.keys() - batch.limits.keys():
        raise Invalid("can be changed only in a batch that has it", field=min(uncapped))
    store.batches.require_room(state.tenant)
    store.require_room(state.tenant)
    for index in again:
        batch.counts[items[index].status] -= 1
    batch.counts["queued"] = len(again)
    batch.status, batch.error, batch.finished_at = "queued", None, None
    batch.limits |= caps
    state.retries += 1
    state.is_cancelled, state.cap_reached, state.scanned, state.failures = False, None, 0, 0
    store.batches.release_paths(batch.id, {items[index].run_id for index in again})
    if not store.batches.save(state, dict.fromkeys(again, ItemState()), chores=["batch"]):
        raise Conflict("The batch has just been retried or deleted.")
    return batch


def _has_appended(store: Store, item: ItemState) -> bool:
    """A run can fail on one destination after it has written to another."""
    if item.run_id and item.error and item.error.code == "publish_failed":
        with suppress(NotFound):
            published = store.logs.run(store.runs.get(item.run_id)).published
            return any(each.mode == "append" for each in published)
    return False


def delete_batch(store: Store, state: BatchState, actor: str | None = None) -> None:
    """With its runs. Those of a large batch are left to a chore."""
    if not (state.batch.finished_at and store.batches.delete(state, actor)):
        raise Conflict("The batch has not ended; cancel it first.")
    purge_runs(store, state.batch.id)


def purge_runs(store: Store, batch_id: str) -> float | None:
    """Deletes some of a deleted batch's runs, and returns 0 if there may be more."""
    actor = store.batches.deleter(batch_id)
    by = Deleter(actor, f"DELETE /batches/{batch_id}") if actor else None
    run_ids = store.batches.some_runs(batch_id, RUNS_PURGED_AT_ONCE)
    for run_id in run_ids:
        with suppress(NotFound):
            delete_run(store, store.runs.get(run_id), by)
        store.batches.forget_run(batch_id, run_id)
    if not run_ids:
        store.batches.forget_deleter(batch_id)
    return 0 if run_ids else None


def expire_batches(store: Store, cutoff: datetime) -> None:
    for batch_id in store.batches.ids_before(first_id_at("batch", cutoff)):
        with suppress(NotFound, Conflict):
            state = store.batches.get(batch_id)
            if state.batch.finished_at and state.batch.finished_at < cutoff:
                delete_batch(store, state)
