"""All the checks of one run, in order."""

from collections.abc import Mapping
from dataclasses import replace
from pkgutil import resolve_name

from rlmd.contract.results import CheckResult
from rlmd.contract.spec import PythonValidator, SqlValidator
from rlmd_worker.checks.check import Check, CheckContext
from rlmd_worker.checks.sql import SqlCheck, SqlTables
from rlmd_worker.checks.validators import PythonCheck
from rlmd_worker.engine.ports import Submission
from rlmd_worker.masking.messages import hide_in_messages

BUILT_IN = [
    "rlmd_worker.checks.real_values:RealValues",
    "rlmd_worker.checks.contract:OutputContract",
    "rlmd_worker.checks.workbooks:Workbooks",
    "rlmd_worker.checks.real_values:RealFiles",
    "rlmd_worker.checks.publications:Publications",
    "rlmd_worker.checks.failed_calls:FailedCalls",
    "rlmd_worker.checks.stand_in_use:StandInUse",
    "rlmd_worker.checks.spellings:MaskedSpellings",
    "rlmd_worker.checks.invented:InventedNumbers",
    "rlmd_worker.checks.second_opinion:SecondOpinion",
]
"""Gates come first."""
RECIPE = "recipe"
_SEE_NO_VALUES = {RECIPE, "real_values", "stand_in_use", "invented_numbers", "workbook"}
"""These quote only what a model wrote, which must not be searched for values."""


class CheckSuite:
    """The built-in checks, then the caller's validators, then the skills' verifiers."""

    def __init__(self, context: CheckContext, verifiers: Mapping[str, str]) -> None:
        self.context = context
        built_in: list[Check] = [resolve_name(entry)(context) for entry in BUILT_IN]
        self._checks = [check for check in built_in if check.is_enabled]
        taken = {RECIPE, *(check.name for check in built_in)}
        if context.own_masks:  # Validators compare real values with real data.
            context = replace(context, sandboxes=context.own_masks.originals)
        tables = SqlTables(context.sandboxes, context.queries)
        of_skills = [PythonValidator(name=f"skill:{k}", code=code) for k, code in verifiers.items()]
        for number, validator in enumerate([*context.history.spec.validators, *of_skills], 1):
            name = validator.name or f"validator_{number}"
            while name in taken:
                name = f"{name}_{number}"
            taken.add(name)
            if isinstance(validator, SqlValidator):
                self.add(SqlCheck(context, name, validator, tables))
            else:
                self.add(PythonCheck(context, name, validator))

    def add(self, check: Check) -> None:
        self._checks.append(check)
        self._checks.sort(key=lambda each: each.is_costly)

    def leave_out_costly(self) -> None:
        self._checks = [check for check in self._checks if not check.is_costly]

    @property
    def announced(self) -> list[str]:
        return [check.name for check in self._checks if check.is_announced]

    def run(self, submission: Submission) -> list[CheckResult]:
        results: list[CheckResult] = []
        is_stopped = False
        for check in self._checks:
            if check.is_costly and any(each.verdict != "passed" for each in results):
                is_stopped = True
            if is_stopped and check.is_announced:
                results.append(check.result("skipped"))
            elif not is_stopped and (result := check.judge(submission)):
                results.append(result)
                is_stopped = check.is_gate and result.verdict != "passed"
        self._hide_values(results, submission)
        return results

    def _hide_values(self, results: list[CheckResult], submission: Submission) -> None:
        """Messages go to the model, and from the log into later prompts."""
        told = [each for each in results if each.message and each.name not in _SEE_NO_VALUES]
        if masks := self.context.own_masks:
            messages = [str(each.message) for each in told]
            messages = hide_in_messages(masks.vault, messages, submission.own_words)
            for result, message in zip(told, messages, strict=True):
                result.message = message
