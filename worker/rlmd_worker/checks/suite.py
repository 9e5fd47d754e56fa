"""All the checks of one run, in order."""

from collections.abc import Callable, Mapping
from functools import partial

from rlmd.contract.results import CheckResult
from rlmd.contract.spec import PythonValidator
from rlmd_worker.checks import contract, publications, workbooks
from rlmd_worker.checks.validators import check_with_python
from rlmd_worker.ports import Submission
from rlmd_worker.workspace import Sandboxes

Check = Callable[[Submission, Sandboxes], CheckResult]


class CheckSuite:
    def __init__(self, sandboxes: Sandboxes, verifiers: Mapping[str, str]) -> None:
        self._sandboxes = sandboxes
        self._checks: dict[str, Check] = {}
        of_skills = [PythonValidator(name=f"skill:{k}", code=code) for k, code in verifiers.items()]
        for number, validator in enumerate([*sandboxes.spec.validators, *of_skills], 1):
            name = validator.name or f"validator_{number}"
            if name in (*self.names, workbooks.NAME, publications.NAME):
                name = f"{name}_{number}"
            self._checks[name] = partial(check_with_python, name, validator)

    @property
    def names(self) -> list[str]:
        return [contract.NAME, *self._checks]

    def run(self, submission: Submission) -> tuple[Submission, list[CheckResult]]:
        """Later checks rely on the contract and on the files' final form, so they wait."""
        submission, first = contract.check_contract(submission, self._sandboxes)
        results = [first]
        for settle in (workbooks.check_workbooks, publications.check_publications):
            if results[-1].verdict == "passed":
                submission, result = settle(submission, self._sandboxes)
                results += [result] if result else []
        if any(result.verdict != "passed" for result in results):
            results += [CheckResult(name=name, verdict="skipped") for name in self._checks]
        else:
            results += [check(submission, self._sandboxes) for check in self._checks.values()]
        return submission, results
