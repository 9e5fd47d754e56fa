"""A run's turns, arranged for the page."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from rlmd.contract import events
from rlmd.contract.history import History, Turn
from rlmd.contract.report import Report, TurnFacts
from rlmd.ui.wording import counted

CALLS_IN_A_TURN = 25
CALLS_IN_A_RUN = 1000


@dataclass(frozen=True)
class ShownTurn:
    """One turn, with all that the page shows of it."""

    turn: Turn
    facts: TurnFacts
    start_s: float
    """How long the earlier turns took."""
    prose: str
    calls: list[events.HostCalled]
    """As many as there is room for, failures first."""
    call_counts: Counter[str]

    @property
    def gist(self) -> str:
        return (self.prose or self.turn.reply.code or "An empty reply").strip().partition("\n")[0]


def shown_turns(history: History, report: Report) -> list[ShownTurn]:
    turns_with_calls = sum(bool(turn.calls) for turn in history.turns)
    room = min(CALLS_IN_A_TURN, CALLS_IN_A_RUN // max(turns_with_calls, 1))
    shown, start_s = [], 0.0
    for turn, facts in zip(history.turns, report.by_turn, strict=True):
        reply, made = turn.reply, turn.calls
        prose = re.split("```|~~~", reply.content, maxsplit=1)[0] if reply.code else reply.content
        kept = sorted(made, key=lambda call: not has_failed(call))[:room]
        counts = Counter(call.name for call in made)
        shown.append(ShownTurn(turn, facts, start_s, prose.strip(), kept, counts))
        start_s += facts.seconds
    return shown


def has_failed(call: events.HostCalled) -> bool:
    return call.is_failed_tool or call.error is not None


def notes_by_turn(history: History) -> dict[int, list[str]]:
    """What happened to the run itself, by the turn that it follows."""
    notes, turn = defaultdict(list), 0
    for event in history.events:
        if isinstance(event, events.ModelReplied):
            turn = event.turn
        elif note := _note(event):
            notes[turn].append(note)
    return notes


def _note(event: events.Event) -> str | None:
    match event:
        case events.AttemptStarted():
            effort = f" at {event.effort} effort" if event.effort else ""
            fresh = "" if event.carried is None else ", in a new conversation and sandbox"
            strategy = event.strategy.replace("_", " ")
            return f"New attempt ({strategy}): model {event.model}{effort}{fresh}."
        case events.RunRequeued():
            fate = "shut down" if event.reason == "shutdown" else "was lost"
            return f"The worker {fate}, so the run went back to the queue."
        case events.ModelRetrying():
            return event.sentence
        case events.RecipeCompared() if event.changes:
            return " ".join(["The recipe's script was not run.", *event.changes])
        case events.RunWaiting():
            return f"The run asked: {event.question.text}"
        case events.RunReplied():
            return f"The reply: {event.text}"
        case events.SandboxRebuilt():
            rebuilt = f"The sandbox was rebuilt from {counted(event.cells, 'cell')}."
            return " ".join([rebuilt, *event.differences])
        case events.ContextFolded():
            return "Earlier turns were shortened to fit the model's window."
    return None
