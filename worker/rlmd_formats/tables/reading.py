"""What the readers of all formats hand on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from rlmd_formats.personal import HIDDEN, judge, scrub
from rlmd_formats.wording import quoted

WHOLE_BYTES = 8 * 2**20  # A preview samples anything larger.
SAMPLE_BYTES = 2**20
_JUDGED = 40
_QUOTED_CELLS = 60  # More than fit in a note.
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, as .xlsx and .ods files are",
    b"\xd0\xcf\x11\xe0": "an old Office file, such as .xls",
    b"%PDF-": "a PDF",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"<?xml": "XML",
}


class TableError(ValueError):
    """A file that cannot be read as one table."""


class SeveralTables(TableError):
    """Tables that can be parted, before each of `lines` or before `column`."""

    def __init__(self, message: str, lines: Sequence[int] = (), column: int = 0) -> None:
        super().__init__(message)
        self.lines, self.column = lines, column


@dataclass(frozen=True)
class Options:
    """What the caller knows better than the reader. None leaves it to the reader."""

    encoding: str | None = None
    header: int | list[int] | Literal[False] | None = None  # Rows of the file, from 0.
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise TableError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        rows = self.header_rows
        if not all(type(row) is int and row >= 0 for row in rows) or self.header == []:
            raise TableError(
                "header must be a row's position from 0, a list of them, or False for no header."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise TableError(f"{self.encoding!r} is no known encoding.") from None

    @property
    def header_rows(self) -> list[int]:
        if self.header is None or self.header is False:
            return []
        return list(self.header) if isinstance(self.header, list | tuple) else [self.header]


AUTOMATIC = Options()


@dataclass
class Notes:
    """What a reader did or left. Warnings may change an answer, so `table()` prints them."""

    facts: list[str] = field(default_factory=list)
    _warnings: list[tuple[str, str, str]] = field(default_factory=list)
    _columns: dict[tuple[str, str | None], list[str]] = field(default_factory=dict)

    def warn(self, code: str, message: str, advice: str = "") -> None:
        """`message` is for whoever reads the answer, and `advice` for the model alone."""
        self._warnings.append((code, message, advice))

    def about(self, column: str, text: str, code: str | None = None) -> None:
        """With a code, the note is a warning."""
        self._columns.setdefault((text, code), []).append(column)

    def add(self, other: "Notes") -> None:
        self.facts += other.facts
        self._warnings += other._warnings
        for key, names in other._columns.items():
            self._columns.setdefault(key, []).extend(names)

    @property
    def warnings(self) -> tuple[str, ...]:
        advised = [". ".join(filter(None, texts)) for _, *texts in self._warnings]
        return (*advised, *(text for code, text in self._about_columns() if code))

    def coded(self) -> list[tuple[str, str]]:
        """Each warning's stable code and its message."""
        whole = [(code, message) for code, message, _ in self._warnings]
        return whole + [(code, f"Column {text}") for code, text in self._about_columns() if code]

    def lines(self, only_warnings: bool = False) -> list[str]:
        others = [text for code, text in self._about_columns() if not code] + self.facts
        return [*self.warnings, *([] if only_warnings else others)]

    def _about_columns(self) -> list[tuple[str | None, str]]:
        return [
            (code, f"{quoted([scrub(name) for name in names[:8]] + names[8:], 8)}: {text}")
            for (text, code), names in self._columns.items()
        ]


@dataclass
class Grid:
    """The rows below a header, as Arrow columns of trimmed text."""

    names: list[str]
    columns: list[Any]
    lines: Any  # Each row's line in the file, or row in the sheet.
    widths: Any = None  # Each row's count of fields, where rows can be ragged.
    unit: str = "line"
    kept: list[int] = field(default_factory=list)  # Where the columns were before empty ones went.
    remarks: list[str] = field(default_factory=list)  # The titles and footnotes around it.
    relabelled: list[int] = field(default_factory=list)  # Lines whose label stood past their end.

    def row(self, index: int | np.integer[Any]) -> list[str]:
        return [column[int(index)].as_py() for column in self.columns]

    def is_private(self, position: int) -> bool:
        """Whether the column holds personal or secret values."""
        return judge(self.names[position], sample_of(self.columns[position])) is not None

    def quote(self, index: int, is_label: Callable[[str], object] = lambda _: False) -> str:
        """A row for a note. A label, such as `Total`, is shown in any column."""
        cells = [(at, cell) for at, cell in enumerate(self.row(index)) if cell][:_QUOTED_CELLS]
        return joined(
            [
                scrub(cell, self.names[at]) if is_label(cell) or not self.is_private(at) else HIDDEN
                for at, cell in cells
            ]
        )

    def place(self, index: int) -> str:
        return f"{self.unit} {self.lines[index]}"

    def keep(self, wanted: Any) -> None:
        if not wanted.all():
            for position, column in enumerate(self.columns):
                self.columns[position] = column.filter(wanted)
            self.lines = self.lines[wanted]
            self.widths = None if self.widths is None else self.widths[wanted]

    def drop(self, indexes: Any) -> None:
        wanted = np.ones(len(self.lines), dtype=bool)
        wanted[indexes] = False
        self.keep(wanted)


@dataclass
class Reading:
    """A table as read, with what the reader did and whether it is only a sample."""

    frame: pd.DataFrame
    notes: Notes
    sampled: bool = False
    total_rows: int | None = None  # Of the whole file, where `frame` is a sample.
    estimated: bool = True
    header_row: int | None = None
    # Each column's nulls, least and greatest value, where metadata gives them for the whole file.
    statistics: dict[str, tuple[int, Any, Any]] = field(default_factory=dict)


def refuse_other_formats(path: Path) -> None:
    """Names what a file really is, if its first bytes belie its suffix."""
    with path.open("rb") as file:
        start = file.read(16).lower()
    if start.startswith(b"\x1f\x8b") and path.suffix.lower() != ".gz":
        raise TableError("It is a gzip file. Add .gz to its name, or unpack it.")
    for signature, kind in _OTHER_FORMATS.items():
        if start.startswith(signature.lower()):
            raise TableError(f"It is {kind}. Save it as .csv or .xlsx, or use a library for that.")


def sample_of(column: Any) -> list[Any]:
    """The first cells of an Arrow column that are filled, and others from all over it."""
    filled = column.filter(pc.not_equal(column, ""))
    return list(filled.take(spread_over(len(filled))).to_pylist())


def spread_over(count: int) -> Any:
    return np.union1d(np.arange(min(count, _JUDGED)), np.arange(0, count, count // _JUDGED + 1))


def joined(row: list[str]) -> str:
    return " | ".join(cell for cell in row if cell)
