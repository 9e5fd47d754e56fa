"""The results of a `predict_each` that raised, so that calling again asks only for the rest.

A replay must make the same calls, so what a call finds here cannot depend on which thread was
first. It finds what earlier cells left, and what its own line of work has left since.
"""

import threading
import traceback
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

_Results = dict[tuple[str, Hashable], Any]
"""By prompt and item. None stands for a result that has been used."""

_of_earlier_cells: _Results = {}
_by_line_of_work: dict[Hashable, _Results] = {}


def find(prompt: str) -> dict[Any, Any]:
    known = _of_earlier_cells | _by_line_of_work.get(_line_of_work(), {})
    return {item: result for (asked, item), result in known.items() if asked == prompt and result}


def keep(prompt: str, results: Mapping[Any, Any]) -> None:
    if results:
        own = _by_line_of_work.setdefault(_line_of_work(), {})
        own |= {(prompt, item): result for item, result in results.items()}


def forget(prompt: str, items: Iterable[Hashable]) -> None:
    keep(prompt, dict.fromkeys(find(prompt).keys() & items))


def share_among_threads() -> None:
    """Between cells. Where two threads have a result for one item, their order has no say."""
    changes: list[tuple[Any, Any]] = []
    while _by_line_of_work:
        changes += list(_by_line_of_work.popitem()[1].items())
    for key, result in sorted(changes, key=lambda change: repr(change[1] or "")):
        _of_earlier_cells[key] = result


def _line_of_work() -> Hashable:
    """Off the main thread, the call of a cell's function: a pool gives its jobs to any thread."""
    if threading.current_thread() is threading.main_thread():
        return None
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    of_cells = [frame for frame in frames if frame.f_globals.get("__name__") == "__main__"]
    return of_cells[-1] if of_cells else object()
