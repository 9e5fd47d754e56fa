"""Splits a text file or a sheet that holds several tables."""

import itertools
from collections.abc import Callable
from typing import Any

from .reading import Reading, SeveralTables, TableError

_Rows = list[list[Any]]
_MOST_TABLES = 500


def split_tables(rows: _Rows, read: Callable[[_Rows], Reading]) -> dict[str, Reading]:
    """Each table by its title. `rows` has an entry for each line that `read` counts."""
    parts, found = [rows], dict[str, Reading]()
    while parts:
        part = parts.pop()
        try:
            reading = read(part)
        except SeveralTables as several:
            parts += reversed(_cut(part, several))
            if len(parts) + len(found) > _MOST_TABLES:
                raise TableError(f"It holds more than {_MOST_TABLES} tables.") from None
            continue
        title = _title(part)
        if part is rows:
            return {"": reading}
        found[title if title and title not in found else f"{title or 'Table'} {len(found) + 1}"] = (
            reading
        )
    return found


def _cut(rows: _Rows, several: SeveralTables) -> list[_Rows]:
    if several.column:
        return [[row[: several.column] for row in rows], [row[several.column :] for row in rows]]
    edges = [0, *(line - 1 for line in several.lines), len(rows)]
    return [rows[start:end] for start, end in itertools.pairwise(edges)]


def _title(rows: _Rows) -> str:
    """The first line of the last group of lines above the header."""
    filled = ([str(cell).strip() for cell in row if cell not in (None, "")] for row in rows)
    above = itertools.takewhile(lambda cells: len(cells) < 2, filled)
    groups = [next(group)[0] for used, group in itertools.groupby(above, bool) if used]
    return groups[-1] if groups else ""
