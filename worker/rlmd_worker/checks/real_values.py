"""The gates that put real values in the place of a submission's stand-ins."""

import json
from typing import Any

from rlmd.contract.masks import MaskedSubmission
from rlmd.contract.outputs import Schema, output_schemas
from rlmd.contract.results import CheckResult
from rlmd.contract.schema_values import map_scalars
from rlmd_formats.masking import (
    PREFIX,
    STAND_IN,
    damage_in,
    map_texts,
    stand_ins_in,
    with_values,
)
from rlmd_worker.checks.check import Check
from rlmd_worker.engine.ports import Submission
from rlmd_worker.engine.remarks import remarks_of_conversation


class RealValues(Check):
    """Every stand-in in the payload is whole, and stands for a value of the data."""

    name = "real_values"
    is_gate = True
    is_announced = False

    def judge(self, submission: Submission) -> CheckResult | None:
        masks, history = self.context.own_masks, self.context.history
        if masks is None or not masks.vault.has_stand_ins:
            return None
        others = [each.otherwise for each in submission.assumptions]
        submitted = _as_text([submission.payload, others])
        if damage := damage_in(submitted):
            return self.result("failed", damage)
        # One that is mistyped in a filter would silently match nothing.
        needed = stand_ins_in([submitted, history.turns[-1].reply.code or ""])
        said = [each.text for each in submission.assumptions]
        said += [turn.reply.content for turn in history.turns]
        said += [each.model_dump_json() for each in remarks_of_conversation(history)]
        explained = stand_ins_in([_as_text(others), *said])
        values = masks.vault.look_up(needed | explained)
        if unknown := needed - values.keys():
            message = f"{min(unknown)} is no stand-in of this data. Copy it exactly, or compute it."
            return self.result("failed", message)
        submission.masked = MaskedSubmission(
            payload=submission.payload, values={k: v for k, v in values.items() if k in explained}
        )
        texts: list[str] = []
        map_texts(submission.payload, texts.append)
        submission.own_words = {str(with_values(text, values)): text for text in texts}
        schemas = output_schemas(history.spec.outputs)
        submission.payload = {
            name: _restored(value, schemas.get(name, {}), values)
            for name, value in submission.payload.items()
        }
        return self.result("passed")


def _as_text(value: Any) -> str:
    """JSON in which an escape cannot join a stand-in to the letter before it."""
    return json.dumps(value, ensure_ascii=False).replace("\\n", " ").replace("\\t", " ")


def _restored(value: Any, schema: Schema, values: dict[str, Any]) -> Any:
    def as_declared(item: Any, schemas: list[Schema]) -> Any:
        """7 and "7" have one stand-in, so the output's type says which is wanted."""
        if not (isinstance(item, str) and STAND_IN.fullmatch(item)):
            return item
        real, declared = values[item.lower()], str([each.get("type") for each in schemas])
        is_numeric = "integer" in declared or "number" in declared
        if "string" in declared and not is_numeric:
            return str(real)
        is_whole = isinstance(real, str) and real.isascii() and real.isdigit() and real[0] != "0"
        return int(real) if is_whole and is_numeric and "string" not in declared else real

    typed = map_scalars(value, schema, as_declared)
    return map_texts(typed, lambda text: with_values(text, values))


class RealFiles(RealValues):
    """Each file gets its real values, and none is delivered that could still show a stand-in."""

    name = "real_values_in_files"

    def judge(self, submission: Submission) -> CheckResult | None:
        masks, names = self.context.own_masks, [file.name for file in submission.files]
        if not (masks and submission.masked and names):
            return None
        if named := [name for name in names if PREFIX in name.lower()]:
            return self.result("failed", f"{named[0]} is named by a stand-in. Rename it.")
        fault, restored = masks.vault.restore_files(submission.folder, names)
        if fault and "no stand-in" in fault and masks.vault.catch_up():
            fault, restored = masks.vault.restore_files(submission.folder, names)
        if fault:
            return self.result("failed", fault)
        for name, file in restored.items():
            file.path.replace(submission.folder / name)
            submission.files[names.index(name)] = file.facts.model_copy(update={"name": name})
        submission.masked.files = sorted(restored)
        return self.result("passed")
