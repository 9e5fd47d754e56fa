"""Recording what a script relies on in its data, and comparing other data with that."""

import ast
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from rlmd.contract.recipes import Plan
from rlmd.contract.reliance import MAX_RELIANCES, Columns, Reliance
from rlmd.contract.results import last_error_line
from rlmd.errors import RunFailure
from rlmd_worker.engine.code import names_used, parse
from rlmd_worker.processes.sandbox import CallResult
from rlmd_worker.recipes.reach import Reach
from rlmd_worker.recipes.review import dependent_names
from rlmd_worker.sources.inputs import Inputs
from rlmd_worker.workspace.ranking import without_numbers
from rlmd_worker.workspace.sandboxes import Sandboxes
from rlmd_worker.workspace.working import RunWorkspace

_RELIANCES = TypeAdapter(list[Reliance])
_LISTS_FILES = re.compile(r"\b(r?glob|iterdir|listdir|scandir|walk|find_sources)\b|[*?]\w*\.\w")


def record(script: str, sandboxes: Sandboxes, earlier: list[Plan]) -> list[Reliance]:
    """`earlier` are the scripts that this one was repaired from."""
    before = [each for plan in earlier for each in _about_tables(plan)]
    arguments = {"script": script, "files": _within_reach(script, sandboxes.inputs)}
    result = sandboxes.call("reliance:record", arguments | {"earlier": before}, with_inputs=True)
    if result.ending != "ok" or len(result.value) > MAX_RELIANCES:
        why = "There is too much of it." if result.ending == "ok" else _why(result)
        raise RunFailure("recipe_failed", f"What the script relies on cannot be recorded: {why}")
    return [*_RELIANCES.validate_python(result.value), *_fixed_files(script, sandboxes)]


def changes_in_data(plan: Plan, inputs: Inputs, workspace: RunWorkspace) -> list[str]:
    changes = [change for each in plan.relies_on or () for change in _new_files(each, inputs)]
    if relied := _about_tables(plan):
        arguments = {"script": plan.script, "files": _within_reach(plan.script, inputs)}
        result = workspace.look_at_inputs("reliance:compare", arguments | {"relied": relied})
        if result.ending != "ok":
            return [f"They cannot be compared with what the script relies on: {_why(result)}"]
        changes += map(str, result.value)
    return changes


def _about_tables(plan: Plan) -> list[dict[str, Any]]:
    relied = plan.relies_on or []
    return [each.model_dump() for each in relied if each.kind not in ("files", "unchecked")]


def _within_reach(script: str, inputs: Inputs) -> dict[str, list[str]]:
    return {
        where: list(filter(Reach(script).covers, folder.files))
        for where, folder in inputs.folders.items()
    }


def _why(result: CallResult) -> str:
    return last_error_line(result.error or f"Reading them ended the sandbox ({result.ending}).")


def _fixed_files(script: str, sandboxes: Sandboxes) -> Iterator[Reliance]:
    """A script that counts through file names, as with `range(25)`, never finds one more."""
    if _LISTS_FILES.search(script) or not _has_a_fixed_loop(script, set(sandboxes.spec.inputs)):
        return
    for where, folder in sandboxes.inputs.folders.items():
        series = defaultdict(list)
        for name in folder.files:
            series[without_numbers(name)].append(name)
        for pattern, names in series.items():
            if len(names) > 1:
                yield Reliance(
                    kind="files",
                    text=f"{where} has only its {len(names)} known files like {pattern}",
                    columns=Columns(input=where),
                    values=[pattern],
                    known=list(map(_digest, names)),
                )


def _has_a_fixed_loop(script: str, inputs: set[str]) -> bool:
    tree = parse(script)
    dependent = dependent_names(tree, inputs)
    for node in ast.walk(tree):
        if isinstance(node, ast.For | ast.comprehension):
            # `range` and `pd` count as dependent once they have stood beside an input.
            parts = node.iter.args if isinstance(node.iter, ast.Call) else []
            if not any(names_used(part) & dependent for part in parts or [node.iter]):
                return True
    return False


def _new_files(relied: Reliance, inputs: Inputs) -> Iterator[str]:
    where, known = relied.columns.input, set(relied.known)
    if relied.kind == "files" and (folder := inputs.folders.get(where)):
        for name in folder.files:
            if [without_numbers(name)] == relied.values and _digest(name) not in known:
                yield f"{where} has the new file {name!r}, and the script counts through old names."
                return


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]
