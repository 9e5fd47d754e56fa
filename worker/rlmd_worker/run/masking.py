"""What a run requires of its masks, given its log, its recipe, its batch and its tools."""

from rlmd.contract.events import RunPrepared
from rlmd.contract.history import History
from rlmd.errors import RunFailure
from rlmd_worker.masking.inputs import Masks
from rlmd_worker.tenant import TenantContext


def require_same_masks(pinned: RunPrepared, inputs: list[str], masks: Masks | None) -> None:
    """Logged prompts and cells hold what could be seen then, and the stand-ins of that key."""
    before, now = pinned.masked.digests if pinned.masked else {}, masks.digests if masks else {}
    for where in inputs:
        if before.get(where) != now.get(where):
            message = f"inputs.{where}: its mask, or the key of its stand-ins, has changed since "
            raise RunFailure("mask_changed", message + "it was first read. Start a new run.")


def require_recipe_fits(history: History, masks: Masks | None) -> None:
    """A script and what it relies on hold real values or stand-ins, and fit only the same."""
    plan, now = history.queued.plan, set(masks.digests.values() if masks else ())
    if plan and set(plan.masks) != now:
        message = "The recipe was made under another mask than these inputs have. "
        raise RunFailure("mask_changed", message + "Give the same mask, or make the recipe again.")


def require_named_hidden(masks: Masks | None) -> None:
    """A stand-in in the task would silently match nothing in data that has none."""
    if masks and masks.vault.named and not masks.digests:
        message = "The task names a masked value of another item, but these inputs have no masked "
        raise RunFailure("cannot_mask", message + "column. Mask the column that may hold it.")


def require_tools_shut_out(history: History, tenant: TenantContext, masks: Masks) -> None:
    """A tool's manifest may grant it the very place where a masked input lies."""
    tools = [tool for name, tool in tenant.extensions.tools.items() if name in history.spec.tools]
    for where, original in masks.local_originals(tenant.origin.storage) if tools else ():
        for tool in tools:
            places = [
                (tool.folder / each).resolve()
                for each in (".", *tool.grants.read, *tool.grants.write)
            ]
            if any(original.is_relative_to(p) or p.is_relative_to(original) for p in places):
                message = f"inputs.{where}: the tool {tool.name} may read it without its mask."
                raise RunFailure("cannot_mask", message)
