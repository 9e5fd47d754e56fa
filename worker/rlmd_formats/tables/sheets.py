"""Worksheets, whose cells are turned into text and then read as a CSV's are."""

import itertools
from collections.abc import Iterable
from datetime import datetime, time
from typing import Any

import numpy as np
import pyarrow as pa

from .assembly import assemble
from .columns import TEXT, Dialect, type_columns
from .header import SEARCHED_ROWS, find_header
from .numbers import EXACT_IN_A_FLOAT
from .reading import AUTOMATIC, Grid, Notes, Options, Reading
from .several import split_tables


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float) and value.is_integer() and abs(value) >= EXACT_IN_A_FLOAT:
        return f"{value:.17e}"  # Already a float, so no id with digits to keep.
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value)


def type_values(columns: dict[str, list[Any]], notes: Notes, decimal: str | None) -> dict[str, Any]:
    """Columns of Python values, as JSON and SQLite give them, typed as a sheet's are."""
    texts = [pa.chunked_array([list(map(as_text, values))], TEXT) for values in columns.values()]
    native = {at for at, values in enumerate(columns.values()) if float in map(type, values)}
    return type_columns(list(columns), texts, Dialect(native=native, decimal=decimal), notes)


def read_cells(
    cells: Iterable[Iterable[Any]],
    notes: Notes,
    sampled: bool = False,
    options: Options = AUTOMATIC,
) -> Reading:
    rows, native = [], set()
    for values in map(list, cells):
        while values and values[-1] is None:
            values.pop()
        native |= {at for at, value in enumerate(values) if isinstance(value, float)}
        rows.append([as_text(value) for value in values])
    width = max(map(len, rows), default=0)
    top = next((index for index, row in enumerate(rows) if any(row)), 0)
    top = 0 if options.header_rows else top
    end = top + SEARCHED_ROWS + max(options.header_rows, default=0)
    header = find_header([row + [""] * (width - len(row)) for row in rows[top:end]], notes, options)
    first = top + header.first_data_row
    body = itertools.zip_longest([""] * width, *rows[first:], fillvalue="")
    columns = [pa.chunked_array([column[1:]], TEXT) for column in body]
    lines = np.arange(first, len(rows)) + 1
    grid = Grid(header.names, columns, lines, unit="row", remarks=list(header.titles))
    dialect = Dialect(native=native, missing=header.missing, decimal=options.decimal)
    frame = assemble(grid, dialect, notes, sampled)
    header_row = None if header.row is None else top + header.row + 1
    return Reading(frame, notes, sampled, header_row=header_row)


def read_all_cells(cells: Iterable[Iterable[Any]], notes: Notes) -> dict[str, Reading]:
    """Every table on a sheet, by its title. A lone table has the key ""."""

    def read_part(part: list[list[Any]]) -> Reading:
        own = Notes()
        own.add(notes)
        return read_cells(part, own)

    return split_tables(list(map(list, cells)), read_part)
