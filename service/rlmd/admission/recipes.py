"""Starting the run that makes a recipe."""

from contextlib import suppress
from typing import Any

from rlmd.contract.callers import Caller
from rlmd.contract.events import RunPrepared, RunQueued
from rlmd.contract.history import History
from rlmd.contract.ids import new_id
from rlmd.contract.recipes import KEPT_FIELDS, NewRecipe, Recipe, Version, shape_of
from rlmd.contract.spec import Limits
from rlmd.errors import Conflict, Invalid, NotFound, RunReleased
from rlmd.store.recipe_builds import settled
from rlmd.store.store import Store

REWRITES = 3


def start_build(store: Store, caller: Caller, new: NewRecipe) -> Recipe:
    try:
        record = store.runs.get_for(caller, new.run_id)
    except NotFound as error:
        raise Invalid(str(error), field="run_id") from None
    summary = record.summary
    if summary.status != "succeeded" or summary.parent_id or summary.replay_of:
        raise Invalid("must be a run that succeeded, and no child or replay", field="run_id")
    source, recipes = store.logs.history(record), store.recipes(caller.tenant)
    try:
        store.logs.load_earlier(source)
    except NotFound:
        raise Invalid("follows a run that has been deleted", field="run_id") from None
    version = version_of(source, new_id("run"))
    earlier = _continued(store, caller.tenant, source, new.name)
    if earlier is None:
        recipe = Recipe(**dict(version), name=new.name)
    else:
        recipe = _with_next_version(earlier, version)
    # The run comes first: if it is refused, there is no recipe left waiting for it.
    try:
        store.enqueue(caller.tenant, build_of(source, version, caller, {"recipe": recipe.id}))
    except RunReleased:
        raise Invalid("has just been deleted", field="run_id") from None
    if earlier is None:
        return recipes.add(recipe)
    return recipes.change(recipe.id, lambda current: _with_next_version(current, version))


def version_of(source: History, build_id: str) -> Version:
    spec = source.spec.model_dump(include=KEPT_FIELDS)
    spec["task"] = source.whole_task
    if source.queued.batch_id:  # Its caps were only its share of the batch's.
        spec["limits"] |= {"max_cost_usd": None, "max_tokens": None}
    [prepared] = source.all(RunPrepared)
    return Version(
        spec=spec,
        inputs=shape_of(source.spec, prepared.columns, source.sources),
        masks=sorted(set(prepared.masked.digests.values())) if prepared.masked else [],
        masked_values=prepared.masked.named if prepared.masked else None,
        run_id=source.summary.id,
        build_run_id=build_id,
    )


def build_of(
    source: History, version: Version, caller: Caller, metadata: dict[str, Any]
) -> RunQueued:
    changes: dict[str, Any] = {
        "engine": "default",
        "recipe": None,
        "webhook": None,
        "metadata": metadata,
    }
    changes |= {"task": source.whole_task, "follows": None, "may_ask": False}
    spec = source.spec.model_copy(deep=True, update=changes)
    spec.limits = Limits(**version.spec["limits"] | {"max_turns": 1 + REWRITES})
    spec.memory.read = spec.memory.write = False
    return RunQueued(
        run_id=version.build_run_id or "",
        spec=spec,
        recipe_of=version.run_id,
        created_by=caller.name,
    )


def _continued(store: Store, tenant: str, source: History, name: str | None) -> Recipe | None:
    """The recipe of that name, or without a name the one that the run used."""
    used = source.summary.recipe
    with suppress(NotFound):
        recipe = store.recipes(tenant).get(name or (used and used.id) or "")
        kept = (recipe.spec.get("task"), recipe.spec.get("outputs"))
        is_same_task = kept == (source.whole_task, source.spec.outputs)
        # Whoever runs it by name would get the answer to another question.
        if not is_same_task and not (used and used.id == recipe.id):
            raise Conflict(f"The recipe {name} has another task or other outputs.")
        return settled(store, tenant, recipe)
    return None


def _with_next_version(recipe: Recipe, version: Version) -> Recipe:
    if recipe.status == "building":
        raise Conflict(f"Version {recipe.version} of {recipe.id} is still being made.")
    kept = [each for each in recipe.versions if each.status != "rejected"]
    number = kept[0].version + 1 if kept else 1
    return recipe.with_versions([version.model_copy(update={"version": number}), *kept])
