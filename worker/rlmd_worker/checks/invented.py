"""The check for figures that were typed into a submission and come from nowhere."""

import ast
import json
import re
from weakref import WeakKeyDictionary

from rlmd.contract.events import RunFinished, RunPrepared
from rlmd.contract.history import History, Turn
from rlmd.contract.results import CheckResult, last_error_line
from rlmd_formats.registry import format_of
from rlmd_worker.checks.check import Check
from rlmd_worker.checks.figures import Figures, figures_in, is_commonplace
from rlmd_worker.checks.literals import WRAPPERS, Assignments
from rlmd_worker.checks.typed_text import TypedFigures, copied_into, without_names
from rlmd_worker.engine.code import called, parse
from rlmd_worker.engine.ports import Submission

LISTED = 5


class _Reader:
    """Reads each turn of one run once, however often the run submits."""

    def __init__(self, earlier: list[History]) -> None:
        self._earlier = earlier
        self._shown: Figures | None = None
        self._typed: set[float] = set()
        self._outputs_read = 0
        self._begin_attempt(0)

    def _begin_attempt(self, after_turn: int) -> None:
        self._attempt_start = self._cells_read = after_turn
        self._assignments = Assignments()
        self._parameters: set[str] = set()
        self.typed = TypedFigures()
        for turn in (turn for run in self._earlier for turn in run.attempt_turns if turn.cell):
            self._read_cell(turn)

    def _read_cell(self, turn: Turn) -> None:
        statements = parse(turn.reply.code).body
        self._assignments.follow(statements)
        self.typed.read(statements)
        self._parameters |= _parameters(statements)

    def typed_into_submit(self, history: History) -> list[ast.Constant]:
        if history.attempt and history.attempt.after_turn != self._attempt_start:
            self._begin_attempt(history.attempt.after_turn)
        for turn in history.turns[self._cells_read :]:
            if turn.cell or turn is history.turns[-1]:
                self._read_cell(turn)
        self._cells_read = len(history.turns)
        return self._assignments.typed_into_submit(ignoring=self._parameters)

    def unseen(self, history: History, figures: dict[float, bool]) -> list[float]:
        """`figures` says of each whether it may have a unit. A quote just found counts as seen."""
        if not figures:
            return []
        replies = [_readings(text) for run in history.chain for _, text in run.replies]
        seen = self.shown(history), Figures([*_quoted_in(history.turns[-1]), *replies])
        return sorted(
            figure
            for figure, has_unit in figures.items()
            if not any(each.hold(figure, has_unit=has_unit) for each in seen)
        )

    def shown(self, history: History) -> Figures:
        """Not the checks' messages, nor a figure that a cell only typed and printed back."""
        if self._shown is None:
            prompts = [each.prompt for run in history.chain for each in run.all(RunPrepared)]
            answers = [end.payload for run in self._earlier for end in run.all(RunFinished)]
            given = [*map(_readings, prompts), json.dumps(history.spec.inputs), *answers]
            self._shown = Figures(given)
            for turn in (turn for run in self._earlier for turn in run.turns):
                self._read_output(turn, self._shown)
        for turn in history.turns[self._outputs_read :]:
            if turn is history.turns[-1] and not turn.cell:
                break  # Its output is yet to be logged.
            self._read_output(turn, self._shown)
            self._outputs_read += 1
        return self._shown

    def _read_output(self, turn: Turn, shown: Figures) -> None:
        nodes = ast.walk(parse(turn.reply.code))
        self._typed.update(figures_in([n.value for n in nodes if isinstance(n, ast.Constant)]))
        if turn.cell:
            shown.add(set(figures_in(_readings(turn.cell.output))) - self._typed)
            shown.add(_quoted_in(turn))


_readers: WeakKeyDictionary[History, _Reader] = WeakKeyDictionary()


class InventedNumbers(Check):
    """No figure in the payload, an assumption or a document was typed without being shown."""

    name = "invented_numbers"

    @property
    def is_enabled(self) -> bool:
        return self.context.history.spec.checks.invented_numbers

    def judge(self, submission: Submission) -> CheckResult | None:
        others = [each.otherwise for each in submission.assumptions]
        if invented := invented_numbers(self.context.history, [submission.payload, others]):
            is_submitted = Figures([submission.payload]).hold(invented[0], exactly=True)
            return self._sent_back(invented, "the submission" if is_submitted else "ASSUME")
        return self._judge_documents(submission) or self.result("passed")

    def _judge_documents(self, submission: Submission) -> CheckResult | None:
        history, replayed = self.context.history, self.context.replayed
        names = [file.name for file in submission.files if format_of(file.name).is_document]
        end = replayed.last(RunFinished) if replayed else None
        if not names or (end and end.payload is not None and end.explanation is None):
            return None  # Version 0.1 did not look into documents, and its runs must still replay.
        reader = _readers[history]
        typed = [figure for figure in reader.typed.figures if not is_commonplace(figure)]
        suspects = reader.unseen(history, dict.fromkeys(typed, True))
        for name in names if suspects else ():
            arguments = {"path": str(submission.folder / name)}
            read = self.context.sandboxes.call(
                "documents:read_pages", arguments, readable=[submission.folder]
            )
            if read.ending != "ok":
                why = last_error_line(read.error or read.ending)
                return self.result("failed", f"{name} cannot be read: {why}")
            if invented := copied_into(read.value, suspects):
                return self._sent_back(invented, name)
        return None

    def _sent_back(self, invented: list[float], place: str) -> CheckResult:
        listed = ", ".join(f"{figure:.15g}" for figure in invented[:LISTED])
        message = (
            f"You typed {listed} into {place}, but the task, the inputs' previews and your "
            "earlier output do not show it. Compute it from the inputs, and use the variable."
        )
        return self.result("failed", message)


def invented_numbers(history: History, payload: object) -> list[float]:
    if history not in _readers:
        _readers[history] = _Reader(history.earlier)
    reader = _readers[history]
    suspects: dict[float, bool] = {}
    for node in reader.typed_into_submit(history):
        value, in_text = node.value, isinstance(node.value, str)
        value = without_names(value) if isinstance(value, str) else value
        suspects |= {figure: in_text for figure in figures_in(value) if not is_commonplace(figure)}
    if not suspects:
        return []
    submitted = Figures([payload])
    reaching = {
        figure: in_text
        for figure, in_text in suspects.items()
        if submitted.hold(figure, exactly=True)
    }
    return reader.unseen(history, reaching)


def _quoted_in(turn: Turn) -> list[list[str]]:
    cited = (each for call in turn.calls if call.remarks for each in call.remarks.citations)
    return [_readings(each.quote) for each in cited]


def _parameters(statements: list[ast.stmt]) -> set[str]:
    """Variables that steer a computation. A threshold beside its result is not invented."""
    used: list[ast.expr] = []
    for statement in (each for each in statements if not isinstance(each, ast.Assert)):
        for node in ast.walk(statement):
            if isinstance(node, ast.Compare):
                used += [node.left, *node.comparators]
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                steers = called(node) not in {*WRAPPERS, "append", "extend", "update", "dumps"}
                used += [*node.args, *(each.value for each in node.keywords)] if steers else []
    return {node.id for node in used if isinstance(node, ast.Name)}


def _readings(text: str) -> list[str]:
    """In 12,345,6 the commas may separate figures, and 1.234,5 or 12 345 may be one."""
    text = re.sub(r"(?<=[^\W\d])\.?(?=\d)", " ", text)
    joined = re.sub(r"(?<=\d)[ \u00a0\u202f'](?=\d{3}\b)", "", text)
    return [text, text.replace(",", " "), joined, joined.replace(".", "").replace(",", ".")]
