"""Which of a run's assumptions, quotes and warnings still stand."""

from collections.abc import Iterator
from typing import Any

from rlmd.contract.events import CellFinished
from rlmd.contract.explanation import Assumption, Remarks
from rlmd.contract.history import History, Turn


def remarks_of_conversation(history: History) -> list[Remarks]:
    return [each for run in history.chain for each in _standing_remarks(run)]


def _standing_remarks(history: History) -> Iterator[Remarks]:
    """Not those of an abandoned attempt, nor of a cell that took its sandbox with it."""
    for turn in history.standing_turns:
        for event in (*turn.calls, turn.cell):
            if event and event.remarks:
                yield event.remarks


def restated_turns(history: History) -> set[int]:
    """The turns that went wrong, and whose assumptions a later cell has replaced with its own."""
    assuming = [turn for turn in history.standing_turns if assumed_in(turn.cell)]
    return {turn.number for turn in assuming[:-1] if _was_sent_back(turn)}


def reversed_choices(history: History) -> list[Assumption]:
    """Those that a rejected answer rested on, and whose other reading is the accepted answer."""
    if not (accepted := history.accepted):
        return []

    def is_given_by(payload: dict[str, Any], assumption: Assumption) -> bool:
        return all(payload.get(k) == v for k, v in (assumption.otherwise or {}).items())

    stated: dict[str, Assumption] = {}
    undone: dict[str, Assumption] = {}
    for turn in history.standing_turns:
        for each in assumed_in(turn.cell):
            stated[each.text] = each
            undone.pop(each.text, None)
        if (tried := turn.submission) and not tried.accepted:
            undone |= {
                k: each for k, each in stated.items() if not is_given_by(tried.payload, each)
            }
    return [each for each in undone.values() if is_given_by(accepted.payload, each)]


def own_assumptions(history: History, unlogged: CellFinished | None = None) -> list[Assumption]:
    """`unlogged` is the cell whose submission is being checked. The same text counts once."""
    turns = history.standing_turns
    replaced = restated_turns(history)
    if assumed_in(unlogged):
        replaced = {turn.number for turn in turns if _was_sent_back(turn)}
    cells = [*(turn.cell for turn in turns if turn.number not in replaced), unlogged]
    stated = {each.text: each for cell in cells for each in assumed_in(cell)}
    undone = reversed_choices(history)
    return [each for each in stated.values() if each not in undone]


def standing_assumptions(history: History) -> list[Assumption]:
    """Those of the whole conversation that no later cell withdrew, the run's own first."""
    withdrawn: set[str] = set()
    for remarks in remarks_of_conversation(history):
        withdrawn -= {each.text for each in remarks.assumptions}
        withdrawn.update(remarks.withdrawn)
    own = _with_those_of_children(history)
    # Without their figures, which are those of another run's outputs.
    inherited = {
        each.text: Assumption(text=each.text, earlier_id=run.summary.id)
        for run in history.earlier
        for each in _with_those_of_children(run)
    }
    for restated in own:
        inherited.pop(restated.text, None)
    return [each for each in (*own, *inherited.values()) if each.text not in withdrawn]


def _with_those_of_children(run: History) -> list[Assumption]:
    of_children = {
        a.text: a for each in _standing_remarks(run) for a in each.assumptions if a.child_id
    }
    return [*own_assumptions(run), *of_children.values()]


def assumed_in(cell: CellFinished | None) -> list[Assumption]:
    return cell.remarks.assumptions if cell and cell.remarks else []


def _was_sent_back(turn: Turn) -> bool:
    return turn.submission is not None or (turn.cell is not None and turn.cell.ending != "ok")
