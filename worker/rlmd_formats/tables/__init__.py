"""Reads files as tables, and describes the DataFrames that result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rlmd_formats import registry
from rlmd_formats.personal import scrub
from rlmd_formats.wording import quoted

from . import opening
from .describe import describe
from .reading import AUTOMATIC, Notes, Options, Reading, TableError
from .sheets import read_cells
from .source import as_utf8

__all__ = [
    "Options",
    "TableError",
    "describe_sheet",
    "preview_table",
    "read_table",
    "read_tables",
    "warm_up",
]


def read_table(
    path: Path, sheet: str | int | None = None, options: Options = AUTOMATIC
) -> pd.DataFrame:
    """The whole table. Prints whatever could change an answer and a preview may not have shown."""
    with _naming(path):
        part = opening.find_part(path, sheet)
        reading = part.read(False, options)
    printed = reading.notes.lines(only_warnings=True)
    if options == AUTOMATIC and part.is_large(len(reading.frame)):
        try:
            sample = part.read(True, options)
        except TableError:
            sample = reading
        printed += [note for note in _surprises(reading, sample) if note not in printed]
    for note in printed:
        print(f"{path.name}: {note}")
    return _with_notes(reading)


def read_tables(path: Path, notes: Notes, options: Options = AUTOMATIC) -> dict[str, pd.DataFrame]:
    """Every table by its name. `notes` is told of the parts that could not be read."""
    with _naming(path):
        readings, failures = opening.read_all(path, options)
    for failure in failures:
        notes.warn("table_not_read", failure)
    for name, reading in readings.items():
        for note in reading.notes.lines(only_warnings=True):
            print(f"{path.name}, {scrub(name)!r}: {note}")
    return {name: _with_notes(reading) for name, reading in readings.items()}


def preview_table(path: Path, budget: int) -> dict[str, Any]:
    reading = opening.find_part(path, None).read(True, AUTOMATIC)
    return describe(reading, budget) | {"warnings": reading.notes.coded()}


def describe_sheet(
    rows: list[list[Any]], total_rows: int | None, budget: int, notes: Notes | None = None
) -> dict[str, Any]:
    """`rows` start at A1. `total_rows` is the sheet's last row, or None if that is unknown."""
    sampled = total_rows is None or total_rows > len(rows)
    reading = read_cells(rows, notes or Notes(), sampled)
    if total_rows is not None:
        reading = replace(reading, total_rows=len(reading.frame) + total_rows - len(rows))
    found = {"header_row": reading.header_row, "warnings": reading.notes.coded()}
    return describe(reading, budget) | found


def warm_up() -> None:
    """Sets up what first use would, so that forked processes share it. Starts no thread."""
    registry.load_all()
    as_utf8("Größe;Stück".encode("cp1252"), Notes())
    rows = [["id", "day", "name", "count", "price"]]
    rows += [
        [f"0{n}", f"2025-01-0{n}", "ab"[n % 2], str(n), "" if n == 4 else "1.5"]
        for n in (1, 2, 3, 4)
    ]
    for _ in range(10):  # Python specialises code after a few runs, which would copy its pages.
        describe_sheet(rows, len(rows), 2500)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise TableError(f"{path.name}: {error}") from None


def _with_notes(reading: Reading) -> pd.DataFrame:
    reading.frame.attrs["notes"] = reading.notes.lines()
    reading.frame.attrs["warnings"] = reading.notes.coded()
    return reading.frame


def _surprises(reading: Reading, sample: Reading) -> list[str]:
    """What the whole table has that a preview's sample did not show."""
    seen, before = sample.notes.lines(), sample.frame.dtypes
    found = [note for note in reading.notes.lines() if note not in seen]
    changed = [
        f"{name} is {kind}, not {before.get(name, 'absent')}"
        for name, kind in reading.frame.dtypes.items()
        if str(before.get(name)) != str(kind)
    ]
    if changed:
        found.append(f"Unlike in the preview's sample: {quoted(changed, 20, 120)}")
    return found
