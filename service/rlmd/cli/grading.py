"""Grading an evaluation's runs, and adding up the grades."""

from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
from pydantic import BaseModel, Field

from rlmd.contract.evaluation import EvalTask, TaskKind
from rlmd.contract.events import RunFinished
from rlmd.contract.plain_words import is_abstention
from rlmd.contract.run_folder import ARTIFACTS
from rlmd.contract.usage import Usage
from rlmd.ui.wording import dollars


class Result(BaseModel):
    """One task's grade, with what it used and where its files are."""

    id: str
    kind: TaskKind
    passed: bool
    reason: str | None
    answered: bool
    abstained: bool
    assumptions: list[str]
    warnings: list[str]
    other_stated: bool = Field(description="The answer is one reading, and it gave the other too.")
    usage: Usage
    folder: Path


def grade(task: EvalTask, end: RunFinished, folder: Path) -> Result:
    assumptions = end.explanation.assumptions if end.explanation else []
    abstained = is_abstention(end.error)
    reason = None if task.unanswerable and abstained else _fault(task, end, folder)
    return Result(
        id=str(task.id),
        kind=task.kind,
        passed=reason is None,
        reason=reason,
        answered=end.status == "succeeded",
        abstained=abstained,
        assumptions=[assumption.text for assumption in assumptions],
        warnings=[warning.message for warning in end.warnings],
        other_stated=task.states_other_reading(end.payload or {}, assumptions),
        usage=end.usage,
        folder=folder,
    )


def _fault(task: EvalTask, end: RunFinished, folder: Path) -> str | None:
    def read_cells(name: str, sheet: str, addresses: list[str]) -> dict[str, Any]:
        # Every delivered workbook has already been opened by the workbook check, in a sandbox.
        if name not in [file.name for file in end.artifacts]:
            raise KeyError(f"There is no artifact {name}.")
        with closing(openpyxl.load_workbook(folder / ARTIFACTS / name, data_only=True)) as book:
            return {address: book[sheet][address].value for address in addresses}

    if end.error:
        return end.error.message
    try:
        return task.mismatch(end.payload or {}, read_cells)
    except Exception as error:  # openpyxl's errors have no common parent.
        return f"The workbook cannot be graded: {error}"


def totals_of(results: list[Result]) -> dict[str, Any]:
    costs = [result.usage.total_cost_usd for result in results]
    passed = sum(result.passed for result in results)
    counted = ("model_calls", "prompt_tokens", "completion_tokens")
    kinds = sorted({result.kind for result in results})
    return {
        "tasks": len(results),
        "passed": passed,
        "pass_rate": passed / len(results),
        **{name: sum(getattr(result.usage, name) for result in results) for name in counted},
        "cost_usd": None if None in costs else sum(filter(None, costs)),
        "calls_per_task": _calls_per_task(results),
        "calls_per_task_by_kind": {
            kind: _calls_per_task([result for result in results if result.kind == kind])
            for kind in kinds
        },
        **_findings(results),
    }


def _calls_per_task(results: list[Result]) -> float:
    return sum(result.usage.model_calls for result in results) / len(results)


FINDINGS = {
    "silently_wrong": "Wrong answers with no assumption or warning",
    "answered_unanswerable": "Unanswerable tasks that ended in an answer",
    "abandoned": "Answerable tasks that were abandoned",
    "other_stated": "Tasks with two readings that gave the other figure too",
    "needlessly_assumed": "Tasks with one reading that stated an assumption",
}


def _findings(results: list[Result]) -> dict[str, dict[str, Any]]:
    """For each finding, the tasks that it holds for, and how many it could have held for."""
    wrong = [r for r in results if r.answered and not r.passed]
    unanswerable = [r for r in results if r.kind == "unanswerable"]
    answerable = [r for r in results if r.kind != "unanswerable"]
    holds = {
        "silently_wrong": [(r.id, not (r.assumptions or r.warnings)) for r in wrong],
        "answered_unanswerable": [(r.id, r.answered) for r in unanswerable],
        "abandoned": [(r.id, r.abstained) for r in answerable],
        "other_stated": [(r.id, r.other_stated) for r in results if r.kind == "open"],
        "needlessly_assumed": [(r.id, bool(r.assumptions)) for r in results if r.kind == "clear"],
    }
    return {
        name: {"ids": [task for task, held in tasks if held], "of": len(tasks)}
        for name, tasks in holds.items()
    }


def totals_as_text(totals: dict[str, Any]) -> str:
    lines = ["{passed} of {tasks} passed ({pass_rate:.0%}).".format(**totals)]
    for name, title in FINDINGS.items():
        ids, among = totals[name]["ids"], totals[name]["of"]
        if among:
            lines.append(
                f"{title}: {len(ids)} of {among}" + (f" ({', '.join(ids)})." if ids else ".")
            )
    by_kind = [f"{kind} {calls:.2f}" for kind, calls in totals["calls_per_task_by_kind"].items()]
    lines.append(f"Calls per task: {totals['calls_per_task']:.2f} ({', '.join(by_kind)}).")
    cost = dollars(totals["cost_usd"])
    tokens = "{prompt_tokens:,} prompt, {completion_tokens:,} completion".format(**totals)
    lines.append(f"Model calls: {totals['model_calls']}; tokens: {tokens}; cost: {cost}.")
    return "\n".join(lines)
