"""The workbook check."""

from rlmd.contract.results import CheckResult
from rlmd_worker.ports import Submission
from rlmd_worker.workspace import Sandboxes

NAME = "workbook"


def check_workbooks(
    submission: Submission, sandboxes: Sandboxes
) -> tuple[Submission, CheckResult | None]:
    return submission, None
