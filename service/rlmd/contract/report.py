"""The account of a run: facts that follow from its log alone, with no model and no clock."""

from itertools import takewhile
from statistics import median_low
from typing import Literal

from pydantic import BaseModel, Field

from rlmd.contract.events import ModelRetrying, RunFinished, RunPrepared
from rlmd.contract.history import History, Turn
from rlmd.contract.plain_words import CANNOT_ANSWER, in_words, is_abstention
from rlmd.contract.results import Outcome, RunError, Status, last_error_line
from rlmd.contract.usage import Usage

ALWAYS_SLOW_S = 60
NEVER_SLOW_S = 5
MESSAGE_CHARACTERS = 300

Label = Literal["slow", "repair", "error", "rejected", "accepted"]


class TurnFacts(BaseModel):
    """One turn's labels, time and tokens."""

    turn: int
    labels: list[Label]
    model_s: float
    execution_s: float = Field(description="The cell and its calls, as far as it came.")
    checks_s: float
    tokens: int = Field(description="Prompt and completion, nested calls included.")
    problem: str | None = Field(description="What went wrong, in a line.")

    @property
    def seconds(self) -> float:
        return self.model_s + self.execution_s + self.checks_s


class TimeSplit(BaseModel):
    """Where a run's time went."""

    total_s: float = Field(description="From the first event to the last.")
    queued_s: float = Field(description="Without a worker.")
    model_s: float
    execution_s: float
    checks_s: float
    other_s: float = Field(description="Preparing, rebuilding, publishing and unfinished work.")


class TurnProblem(BaseModel):
    """What went wrong in a turn."""

    turn: int
    message: str


class Report(BaseModel):
    """How a run went and why, worked out from its log."""

    run_id: str
    status: Status
    outcome: Outcome | None
    in_words: str | None = Field(
        description="The answer, its warnings and its explanation as plain text, or why there is "
        "no answer. Null until the run ends."
    )
    why: str = Field(examples=["The submission in turn 2 passed every check, after 1 repair."])
    error: RunError | None
    turns: int
    repairs: int = Field(description="Turns that followed an error or a rejection.")
    retries: int = Field(description="Failed model calls that were made again.")
    usage: Usage
    time: TimeSplit
    slowest_turn: int | None
    last_error: TurnProblem | None = Field(description="The last one in a turn, even if repaired.")
    by_turn: list[TurnFacts]


def report_of(history: History) -> Report:
    turns = _facts_by_turn(history)
    repairs = sum("repair" in turn.labels for turn in turns)
    problems = [TurnProblem(turn=turn.turn, message=turn.problem) for turn in turns if turn.problem]
    finished = history.last(RunFinished)
    return Report(
        run_id=history.summary.id,
        status=history.summary.status,
        outcome=history.summary.outcome,
        in_words=in_words(finished) if finished else None,
        why=_why(history, repairs),
        error=finished.error if finished else None,
        turns=len(turns),
        repairs=repairs,
        retries=len(history.all(ModelRetrying)),
        usage=history.summary.usage,
        time=_time_split(history, turns),
        slowest_turn=max(turns, key=lambda turn: turn.seconds).turn if turns else None,
        last_error=problems[-1] if problems else None,
        by_turn=turns,
    )


def _facts_by_turn(history: History) -> list[TurnFacts]:
    turns: list[TurnFacts] = []
    for turn in history.turns:
        usages = [turn.reply.usage, *(call.usage for call in turn.calls)]
        error, rejection = _error(turn), _rejection(turn)
        applies: dict[Label, object] = {
            "repair": turns and turns[-1].problem,
            "error": error,
            "rejected": rejection,
            "accepted": turn.submission and turn.submission.accepted,
        }
        problem = rejection or error
        turns.append(
            TurnFacts(
                turn=turn.number,
                labels=[label for label, holds in applies.items() if holds],
                model_s=turn.reply.seconds,
                execution_s=turn.cell.seconds if turn.cell else _unfinished_s(history, turn),
                checks_s=turn.submission.seconds if turn.submission else 0,
                tokens=sum(each.prompt_tokens + each.completion_tokens for each in usages if each),
                problem=problem and " ".join(problem[:MESSAGE_CHARACTERS].split()),
            )
        )
    usual_s = median_low([turn.seconds for turn in turns] or [0])
    for facts in turns:
        if facts.seconds >= ALWAYS_SLOW_S or facts.seconds >= max(NEVER_SLOW_S, 2 * usual_s):
            facts.labels.insert(0, "slow")
    return turns


def _unfinished_s(history: History, turn: Turn) -> float:
    """A cell that a cancel or a timeout cut off logs no end, so the run's last event is its end."""
    if turn.reply.code is None or turn.feedback:
        return 0
    before = takewhile(lambda event: event is not turn.reply, history.events)
    return max(history.worked_seconds - History([*before, turn.reply]).worked_seconds, 0)


def _error(turn: Turn) -> str | None:
    """A cell that has yet to finish is no error."""
    if turn.reply.code is None:
        cut_off = turn.reply.finish_reason == "length"
        return "The reply was cut off." if cut_off else "The reply held no code."
    if turn.cell and turn.cell.ending != "ok":
        return last_error_line(turn.cell.error or "") or f"The cell ended: {turn.cell.ending}."
    return f"The tool {turn.failed_calls[-1].name} failed." if turn.failed_calls else None


def _rejection(turn: Turn) -> str | None:
    if turn.submission is None or turn.submission.accepted:
        return None
    against = [check for check in turn.submission.checks if check.verdict in ("failed", "error")]
    return "; ".join(f"{c.name}: {c.message or c.verdict}" for c in against) or "It was rejected."


def _why(history: History, repairs: int) -> str:
    finished = history.last(RunFinished)
    if finished is None:
        if question := history.summary.question:
            return f"The run is waiting for a reply to its question: {question.text}"
        return _doing(history)
    if finished.error:
        start = f"{CANNOT_ANSWER}: " if is_abstention(finished.error) else ""
        return start + finished.error.message
    after = f", after {repairs} repair{'s' if repairs > 1 else ''}" if repairs else ""
    return f"The submission in turn {finished.turns} passed every check{after}."


def _doing(history: History) -> str:
    if history.summary.status == "queued":
        return "The run is waiting for a worker."
    if isinstance(latest := history.events[-1], ModelRetrying):
        return latest.sentence
    if not history.last(RunPrepared):
        return "The run is reading its inputs."
    if history.accepted:
        return "The answer passed every check, and is being delivered."
    if history.turns and not history.turns[-1].feedback:
        running = f"The code of turn {len(history.turns)} is running."
        for call in reversed(history.turns[-1].calls):
            if call.progress:
                return f"{running} {call.progress}"
        return running
    return f"The model is writing turn {len(history.turns) + 1}."


def _time_split(history: History, turns: list[TurnFacts]) -> TimeSplit:
    total = (history.events[-1].at - history.queued.at).total_seconds()
    worked = history.worked_seconds
    parts = {
        "model_s": sum(turn.model_s for turn in turns),
        "execution_s": sum(turn.execution_s for turn in turns),
        "checks_s": sum(turn.checks_s for turn in turns),
    }
    parts |= {"other_s": worked - sum(parts.values()), "queued_s": total - worked, "total_s": total}
    # The clocks of the API's host and the workers' may disagree.
    return TimeSplit(**{name: round(max(seconds, 0), 3) for name, seconds in parts.items()})
