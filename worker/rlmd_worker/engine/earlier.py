"""What a follow-up's model is told of the runs before it."""

import ast

from rlmd.contract.events import RunFinished, RunPrepared
from rlmd.contract.history import History
from rlmd.contract.results import SURVIVED
from rlmd_confined.cell.clip import clip
from rlmd_worker.engine.code import parse
from rlmd_worker.engine.prompts import render, shown_answer

SUMMARY_CHARACTERS = 8000
ADDED_INPUTS_CHARACTERS = 4000
VARIABLES_LISTED = 100


def ending_of(run: History) -> str:
    """It follows the run's last message, which is a reply if its last turn got no feedback."""
    untold = run.turns[-1] if run.turns and not run.turns[-1].feedback else None
    cells = [turn for turn in run.attempt_turns if turn.cell]
    return render(
        "ending",
        turn=untold,
        is_lost=untold and not (untold.cell and untold.cell.ending in SURVIVED),
        interrupted=[turn.number for turn in cells if turn.cell and turn.cell.ending == "timeout"],
        replies=[pair for pair in run.replies if untold and pair[0].turn == untold.number],
        outcome=_outcome(run),
    )


def summary_of(runs: list[History]) -> str:
    """Stands in for their turns. Every request stays, since it may hold a standing instruction."""
    share = SUMMARY_CHARACTERS // len(runs)
    [first], [last] = runs[0].all(RunPrepared), runs[-1].all(RunPrepared)
    added = [f"- {name}" for name in runs[-1].spec.inputs if name not in runs[0].spec.inputs]
    added += [f"{at}: {text}" for at, text in last.previews.items() if at not in first.previews]
    return render(
        "earlier",
        runs=[(clip(run.request, share * 2 // 3), clip(_outcome(run), share // 3)) for run in runs],
        added=clip("\n  ".join("\n".join(added).splitlines()), ADDED_INPUTS_CHARACTERS),
        variables=_variables(runs)[-VARIABLES_LISTED:],
    )


def _outcome(run: History) -> str:
    [end] = run.all(RunFinished)
    if end.error:
        return f"It ended with no answer ({end.error.code}): {clip(end.error.message, 600)}"
    return f"The answer was accepted: {shown_answer(end.payload)}"


def _variables(runs: list[History]) -> list[str]:
    """Those that cells set at their top level, the latest last."""
    names: list[str] = []
    for turn in (turn for run in runs for turn in run.attempt_turns if turn.cell):
        for statement in parse(turn.reply.code).body:
            if isinstance(statement, ast.FunctionDef):
                names.append(f"{statement.name}()")
            elif isinstance(statement, ast.Assign):
                names += [each.id for each in statement.targets if isinstance(each, ast.Name)]
    return list(dict.fromkeys(reversed(names)))[::-1]
