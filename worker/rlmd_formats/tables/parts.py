"""The parts of a file with several tables: its sheets, its tables, or an archive's files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from .reading import AUTOMATIC, Notes, Options, Reading
from .sheets import read_all_cells, read_cells

PREVIEWED_ROWS = 1000


class Part(ABC):
    """One named part, which is read only when it is asked for."""

    is_hidden = False

    @abstractmethod
    def read(self, sample: bool, options: Options) -> Reading:
        """If `sample` is true, some of a large table is enough."""

    def read_all(self, options: Options) -> dict[str, Reading]:
        """Every table in the part, by its title. A lone table has the empty title."""
        return {"": self.read(False, options)}

    def is_empty(self) -> bool:
        return False

    def is_cover(self) -> bool:
        """Whether it is only a title page or a list of remarks."""
        return False

    def is_large(self, rows: int) -> bool:
        """Whether a preview saw only a sample of it."""
        return rows > PREVIEWED_ROWS


class Cells(Part):
    """Rows of cells, whose header and types are yet to be found."""

    def __init__(self, load: Callable[[Notes], list[Any]], is_hidden: bool = False) -> None:
        self._load = load
        self._notes = Notes()
        self.is_hidden = is_hidden

    @cached_property
    def rows(self) -> list[Any]:
        return self._load(self._notes)

    def read(self, sample: bool, options: Options) -> Reading:
        rows, notes = self.rows, Notes()
        notes.add(self._notes)
        if not sample or len(rows) <= PREVIEWED_ROWS:
            return read_cells(rows, notes, False, options)
        reading = read_cells(rows[:PREVIEWED_ROWS], notes, True, options)
        return replace(reading, total_rows=len(reading.frame) + len(rows) - PREVIEWED_ROWS)

    def read_all(self, options: Options) -> dict[str, Reading]:
        if options != AUTOMATIC:
            return super().read_all(options)
        return read_all_cells(self.rows, self._notes)

    def is_empty(self) -> bool:
        return self._ask_rows(lambda rows: not any(map(_filled, rows)))

    def is_cover(self) -> bool:
        return self._ask_rows(_are_a_cover)

    def is_large(self, rows: int) -> bool:
        return len(self.rows) > PREVIEWED_ROWS

    def _ask_rows(self, question: Callable[[Iterable[Any]], bool]) -> bool:
        """Where rows can be streamed, this need read no more of them than `question` takes."""
        return question(self.rows)


def _are_a_cover(rows: Iterable[Any]) -> bool:
    wide = (row for row in islice(rows, PREVIEWED_ROWS) if _filled(row) > 1)
    return len(list(islice(wide, 2))) < 2


def _filled(row: Any) -> int:
    return sum(cell is not None and cell != "" for cell in row)


def unused_name(name: str, taken: dict[str, Any]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name} ({number})"
    return candidate
