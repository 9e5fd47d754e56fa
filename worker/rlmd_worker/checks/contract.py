"""The output contract check."""

import json
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from rlmd.contract.outputs import Schema, output_schemas
from rlmd.contract.results import CheckResult
from rlmd.contract.schema_values import map_scalars
from rlmd_confined.tasks.schemas import find_faults
from rlmd_worker.checks.check import Check
from rlmd_worker.engine.ports import Submission

# Payload size times schema size, up to which a sandbox would cost more than the check.
QUICK_WORK = 2_000_000


class OutputContract(Check):
    """The payload has the outputs that the spec names, with their types."""

    name = "output_contract"
    is_gate = True

    def judge(self, submission: Submission) -> CheckResult | None:
        sandboxes = self.context.sandboxes
        if submission.fault:
            return self.result("failed", submission.fault)
        outputs = sandboxes.spec.outputs
        schemas, files = output_schemas(outputs), [file.name for file in submission.files]
        paths = {path: name for name in files for path in (name, f"{submission.made_in}/{name}")}
        ordered = {name: submission.payload[name] for name in schemas if name in submission.payload}
        payload = {
            name: map_scalars(value, schemas.get(name, {}), partial(_plain_form, paths))
            for name, value in (ordered | submission.payload).items()
        }
        submission.payload = payload
        arguments: dict[str, Any] = {"payload": payload, "schemas": schemas, "files": files}
        masks = self.context.own_masks
        arguments["may_quote"] = masks is None or masks.vault.is_empty
        work = len(json.dumps(payload)) * len(json.dumps(schemas))
        if work < QUICK_WORK and all(map(_is_quick, schemas.values())):
            faults = find_faults(**arguments)
        else:
            result = sandboxes.call("schemas:find_faults", arguments)
            if result.ending != "ok":
                message = f"The schema could not be applied: {str(result.error).splitlines()[-1]}"
                return self.result("error", message)
            faults = result.value
        if faults:
            return self.result("failed", " ".join(faults))
        return self.result("passed")


def _is_quick(schema: Any) -> bool:
    """Patterns, references and uniqueness can take for ever, so they need a process to kill."""
    if isinstance(schema, list):
        return all(map(_is_quick, schema))
    if not isinstance(schema, dict):
        return True
    slow = ("pattern", "$", "uniqueItems", "unevaluated", "oneOf", "allOf")
    return all(not key.startswith(slow) and _is_quick(item) for key, item in schema.items())


def _plain_form(files: dict[str, str], value: Any, schemas: list[Schema]) -> Any:
    """Deliver 3.0 as 3 where an integer is wanted, and a path as its artifact's name."""
    if isinstance(value, float) and any(each.get("type") == "integer" for each in schemas):
        return int(value) if value.is_integer() else value
    if isinstance(value, str) and any(each.get("format") == "file" for each in schemas):
        return files.get(str(PurePosixPath(value)), value)
    return value
