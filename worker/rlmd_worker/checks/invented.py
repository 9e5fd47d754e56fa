"""The check for figures that were typed into a submission and come from nowhere."""

import json

from rlmd.contract.events import RunPrepared
from rlmd.contract.history import History
from rlmd.contract.results import CheckResult
from rlmd_worker.checks.literals import (
    Figures,
    figures_in,
    is_commonplace,
    parse,
    typed_into_submit,
)

NAME = "invented_numbers"
LISTED = 5


def check_invented_numbers(history: History, payload: object) -> CheckResult:
    if not (invented := invented_numbers(history, payload)):
        return CheckResult(name=NAME, verdict="passed")
    listed = ", ".join(f"{figure:.15g}" for figure in invented[:LISTED])
    message = (
        f"You typed {listed} into the submission, but the task, the inputs' previews and your "
        "earlier output do not show it. Compute it from the inputs, and submit the variable."
    )
    return CheckResult(name=NAME, verdict="failed", message=message)


def invented_numbers(history: History, payload: object) -> list[float]:
    *earlier, last = history.attempt_turns
    cells = [turn.reply.code for turn in earlier if turn.cell and turn.cell.ending == "ok"]
    statements = [statement for code in (*cells, last.reply.code) for statement in parse(code).body]
    typed = {f for node in typed_into_submit(statements) for f in figures_in(node.value)}
    if not (suspects := {figure for figure in typed if not is_commonplace(figure)}):
        return []
    submitted, seen = Figures([payload]), Figures(what_was_shown(history))
    return sorted(f for f in suspects if submitted.hold(f, exactly=True) and not seen.hold(f))


def what_was_shown(history: History) -> list[object]:
    """Not the checks' messages: a figure copied from a rejection is not computed either."""
    [prepared] = history.all(RunPrepared)
    cells = [turn.cell for turn in history.turns if turn.cell]
    outputs = [cell.output for cell in cells]
    # In a printed row such as 12,345,6 the commas may separate figures.
    texts = [prepared.prompt, *outputs]
    return [*texts, *(text.replace(",", " ") for text in texts), json.dumps(history.spec.inputs)]
