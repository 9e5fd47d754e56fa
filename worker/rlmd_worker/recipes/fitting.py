"""Whether a run's inputs are such that a recipe's script may be trusted with them."""

import re
from dataclasses import dataclass

from rlmd.contract.events import RunPrepared
from rlmd.contract.handles import variable_of
from rlmd.contract.history import History
from rlmd.contract.recipes import InputShape, Plan, digest_of, shape_of
from rlmd_worker.engine.code import names_used, parse
from rlmd_worker.recipes.reliance import changes_in_data
from rlmd_worker.recipes.shapes import column_changes, folder_changes, stale_names, typed_values
from rlmd_worker.recipes.sheets import following_renamed_sheets
from rlmd_worker.sources.inputs import Inputs
from rlmd_worker.workspace.working import RunWorkspace

CHANGES_NAMED = 10


@dataclass(frozen=True)
class Fit:
    """A recipe's script for these inputs, and the changes that keep it from running on them."""

    plan: Plan
    changes: list[str]


def best_fit(plans: list[Plan], history: History, inputs: Inputs, workspace: RunWorkspace) -> Fit:
    """The first that fits, or else the nearest."""
    [prepared] = history.all(RunPrepared)
    # As queued, since a plan's digests are of plain inputs with nothing hidden.
    shapes, misfits = shape_of(history.queued.spec, prepared.columns, prepared.sources), []
    files = {where: list(folder.files) for where, folder in inputs.folders.items()}
    for plan in (following_renamed_sheets(each, shapes) for each in plans):
        in_shape = _shape_changes(plan, shapes, files)
        fit = Fit(plan, (in_shape or changes_in_data(plan, inputs, workspace))[:CHANGES_NAMED])
        if not fit.changes:
            return fit
        misfits.append(((len(in_shape), len(fit.changes)), fit))
    return min(misfits, key=lambda each: each[0])[1]


def _shape_changes(
    plan: Plan, shapes: dict[str, InputShape], files: dict[str, list[str]]
) -> list[str]:
    used, changes = names_used(parse(plan.script)), []
    typed = set(map(digest_of, typed_values(plan.script, plan.inputs)))
    for where in sorted(shapes.keys() ^ plan.inputs.keys()):
        name = variable_of(where)
        # A loop takes any number of files, but `files[0] + files[1]` does not.
        if name not in used or re.search(rf"\b{name}\[[-\d'\"]", plan.script):
            changes.append(f"{where} is {'new' if where in shapes else 'missing'}.")
    for where in shapes.keys() & plan.inputs.keys():
        expected, found = plan.inputs[where], shapes[where]
        if found.kind != expected.kind:
            changes.append(f"{where} is no longer a {expected.kind}.")
        elif expected.digest not in (None, found.digest) and where not in used:
            changes.append(f"{where} has changed, and the script never reads it.")
        elif expected.digest != found.digest and expected.digest in typed:
            changes.append(f"{where} has changed, and the script has its old value typed in.")
        elif found.kind == "folder":
            changes += [f"{where}{each}" for each in folder_changes(expected, found, plan.script)]
        else:
            changes += [f"{where}{each}" for each in column_changes(expected, found, plan.script)]
    digests = {name: shape.digest for name, shape in plan.inputs.items()}
    roots = {variable_of(where) for where in files}
    if any(shapes[name].digest != digests.get(name) for name in roots):
        changes += stale_names([name for names in files.values() for name in names], plan.script)
    return sorted(changes)
