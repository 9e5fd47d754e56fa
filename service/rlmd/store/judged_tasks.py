"""The runs whose right answer people have given, as tasks for `rlmd eval`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from rlmd.contract.evaluation import EvalTask
from rlmd.contract.events import RunFinished
from rlmd.contract.feedback import Feedback
from rlmd.contract.handles import find_handles, source_of
from rlmd.contract.history import History
from rlmd.errors import NotFound
from rlmd.store.store import Store

KEPT_FIELDS = {"inputs", "json_inputs", "skills", "skip_skills", "tools"}
WIDEST_TOLERANCE = 0.005


def judged_tasks(store: Store, newest_first: Iterable[Feedback]) -> Iterator[EvalTask]:
    by_run = defaultdict(list)
    for feedback in newest_first:
        if feedback.run_id:
            by_run[feedback.run_id].append(feedback)
    for run_id, verdicts in by_run.items():
        if standing := _standing(verdicts):
            with suppress(NotFound):  # It was deleted meanwhile.
                history = store.logs.load_earlier(store.logs.history(store.runs.get(run_id)))
                if task := _task_of(history, standing):
                    yield task


def _standing(newest_first: list[Feedback]) -> Feedback | None:
    """The latest that knows the answer, unless that is a `right` which has since been doubted."""
    if newest_first[0].verdict == "right":
        return newest_first[0]
    return next((each for each in newest_first if each.expected), None)


def _task_of(history: History, feedback: Feedback) -> EvalTask | None:
    spec, [end] = history.spec, history.all(RunFinished)
    # Testing a model must not write to anyone's destination.
    publishes = any(source_of(each).publishes for each in find_handles(spec.inputs).values())
    expected = feedback.expected or _without_files(end)
    unanswerable = feedback.verdict == "right" and end.payload is None
    if publishes or not (expected or unanswerable):
        return None
    typed = (feedback.expected or {}).items()
    return EvalTask(
        id=history.summary.id,
        task=history.whole_task,
        outputs=spec.outputs,
        expected=expected,
        unanswerable=unanswerable,
        tolerance={name: _rounding(value) for name, value in typed if isinstance(value, float)},
        spec=spec.model_dump(include=KEPT_FIELDS, exclude_defaults=True)
        | {"memory": {"scope": spec.memory.scope}},
    )


def _without_files(end: RunFinished) -> dict[str, Any]:
    """What a run chose to call its file says nothing of whether another run is right."""
    files = [file.name for file in end.artifacts]

    def names_file(value: Any) -> bool:
        return any(map(names_file, value)) if isinstance(value, list) else value in files

    return {name: value for name, value in (end.payload or {}).items() if not names_file(value)}


def _rounding(typed: float) -> float:
    """A person who types 12.34 means anything that rounds to it."""
    return min(0.5 * 10.0 ** int(Decimal(repr(typed)).as_tuple().exponent), WIDEST_TOLERANCE)
