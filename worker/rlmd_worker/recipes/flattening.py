"""A conversation as if it were one run that asked nothing, so that one script makes its answer."""

import ast
import json
from dataclasses import replace

from rlmd.contract.events import SubmissionChecked
from rlmd.contract.handles import find_handles, source_of, variable_of
from rlmd.contract.history import History, Turn
from rlmd.contract.questions import ASK
from rlmd_worker.engine.code import called, calls_of, names_used, parse
from rlmd_worker.recipes.script import Statement, bound_by, statements_run

_ENDED_ITS_CELL = SubmissionChecked(
    turn=0, accepted=False, payload={}, files=[], checks=[], seconds=0
)


class _Flattened(History):
    """A run whose turns start with those of the runs that it follows."""

    def __init__(self, run: History) -> None:
        super().__init__(run.events)
        self.follow(run.earlier)
        own = [_with_replies(turn) for turn in run.attempt_turns]
        self.turns = [*_earlier_turns(run, own), *own]
        self.spec = run.spec.model_copy(update={"task": run.whole_task})

    @property
    def attempt_turns(self) -> list[Turn]:
        return self.turns


def flattened(run: History) -> History:
    return _Flattened(run) if run.earlier or run.replies else run


def _earlier_turns(run: History, own: list[Turn]) -> list[Turn]:
    """What their cells did to the variables, without what they submitted or published."""
    handles = find_handles(run.spec.inputs).items()
    outgoing = {variable_of(at) for at, each in handles if not source_of(each).must_exist}
    destinations = set(outgoing)
    used_later = {name for turn in own for name in names_used(parse(turn.reply.code))}
    turns, submitting = [], {"SUBMIT"}
    for earlier in run.earlier:
        added_later = run.spec.inputs.keys() - earlier.spec.inputs.keys()
        for turn in earlier.attempt_turns:
            if turn.cell is None:
                continue
            lines = []
            for statement in _statements(_with_replies(turn), submitting):
                if touched := names_used(statement.node) & outgoing:
                    outgoing |= (bound := bound_by(statement.node) or set())
                    is_read_later = (touched | bound) & used_later - destinations
                    if _promises(statement.node, destinations) or not is_read_later:
                        continue
                lines.append(_for_a_later_run(statement, added_later))
            reply = turn.reply.model_copy(update={"turn": 0, "code": "\n".join(lines)})
            cell = turn.cell.model_copy(update={"ending": "ok", "error": None, "remarks": None})
            turns.append(Turn(reply, cell))
    return turns


def _statements(turn: Turn, submitting: set[str]) -> list[Statement]:
    if turn.cell and turn.cell.abstention:
        return statements_run(replace(turn, submission=_ENDED_ITS_CELL), False, {"ABSTAIN"})
    if turn.cell and turn.cell.ending == "timeout":  # A follow-up runs it up to that statement.
        turn = replace(turn, cell=turn.cell.model_copy(update={"ending": "error"}))
    return statements_run(turn, False, submitting)


def _promises(node: ast.stmt, destinations: set[str]) -> bool:
    """Whether it asks anything of a destination but a place to write."""
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    return any(names_used(call.func) & destinations and called(call) != "stage" for call in calls)


def _for_a_later_run(statement: Statement, added_later: set[str]) -> str:
    """`otherwise` names the earlier run's outputs, and a variable must not hide a later input."""
    node = statement.node
    assumptions = calls_of("ASSUME", node)
    hiding = [n for n in ast.walk(node) if isinstance(n, ast.Name) and n.id in added_later]
    for call in assumptions:
        call.args = call.args[:1]
        call.keywords = [each for each in call.keywords if each.arg != "otherwise"]
    for name in hiding:
        name.id = f"earlier_{name.id}"
    return ast.unparse(node) if assumptions or hiding else statement.text


def _with_replies(turn: Turn) -> Turn:
    """With each reply typed in the place of its ASK. Every other line keeps its number."""
    answered = [call for call in turn.calls if call.name == ASK and call.error is None]
    if not (answered and turn.reply.code):
        return turn
    places = calls_of(ASK, parse(turn.reply.code))
    places.sort(key=lambda call: (call.lineno, call.col_offset))
    lines = turn.reply.code.encode().splitlines(keepends=True)
    for position, place in reversed(list(enumerate(places))):
        given = [*place.args, *(each.value for each in place.keywords)][:1]
        if given and isinstance(given[0], ast.Constant):
            start = json.dumps(given[0].value, ensure_ascii=False)[:200]
            replies = [call.value for call in answered if start in call.arguments]
        else:
            replies = [answered[position].value] if len(answered) == len(places) else []
        if len(replies) == 1:
            first, last = place.lineno - 1, (place.end_lineno or place.lineno) - 1
            typed = repr(replies[0]) if first == last else f"({replies[0]!r}"
            typed += "\n" * (last - first) + ("" if first == last else ")")
            before, after = lines[first][: place.col_offset], lines[last][place.end_col_offset :]
            lines[first : last + 1] = (before + typed.encode() + after).splitlines(keepends=True)
    return replace(turn, reply=turn.reply.model_copy(update={"code": b"".join(lines).decode()}))
