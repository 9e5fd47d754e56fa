"""Previews of workbooks: each sheet as a table, and as cells with their addresses."""

import itertools
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, time
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter

from rlmd_formats import tables
from rlmd_formats.personal import HIDDEN, hidden_cells, scrub, shown_headings
from rlmd_formats.tables.parts import PREVIEWED_ROWS
from rlmd_formats.tables.reading import Notes
from rlmd_formats.tables.shown import open_xml, shown_rows
from rlmd_formats.tables.workbooks import is_strict
from rlmd_formats.wording import first_few, shorten

from . import parts

SAMPLED_COLUMNS = 200
SHEETS_SHOWN = 8
LISTED = 8
SCANNED_BYTES = 64 * 2**20
_MARKS = re.compile(rb'<(?:\w+:)?(?:(f)[ >/]|mergeCell ref="([A-Z0-9:]+)"|row r="(\d+)")')


@dataclass
class _Layout:
    """What openpyxl's streaming reader does not tell."""

    formulas: int = 0
    merged: list[str] = field(default_factory=list)
    last_row: int = 0
    complete: bool = True


class _Cells:
    """A sheet's first rows, as values and as they were written."""

    def __init__(
        self, values: list[list[Any]], written: list[list[Any]], header: int | None
    ) -> None:
        self.written = written
        self._values = values
        self._hidden = hidden_cells(values, header)
        self._headings = {} if header is None else dict(enumerate(map(str, values[header])))

    def line(self, row: int) -> str:
        pairs = enumerate(itertools.zip_longest(self._values[row], self.written[row]))
        return " | ".join(
            f"{get_column_letter(column + 1)}{row + 1} {self._cell(row, column, value, source)}"
            for column, (value, source) in pairs
            if source is not None
        )

    def _cell(self, row: int, column: int, value: Any, source: Any) -> str:
        hidden, heading = (row, column) in self._hidden, self._headings.get(column, "")
        shown = HIDDEN if hidden else _show(value, heading)
        if source == value:
            return shown
        formula = str(getattr(source, "text", source))  # An array formula has its text apart.
        if hidden:
            formula = re.sub(r'"[^"]+"|\b\d{4,}', HIDDEN, formula)
        return f"{scrub(formula)[:120]} → {shown}"


def preview(file: Path, budget: int) -> dict[str, Any]:
    if not is_strict(file):
        with suppress(TypeError, ValueError, IndexError):  # openpyxl is strict about styles.
            return _preview_cells(file, budget)
    return parts.preview(file, budget)


def _preview_cells(file: Path, budget: int) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):
        values, formulas = (
            openpyxl.load_workbook(file, read_only=True, data_only=only) for only in (True, False)
        )
    names = [sheet.title for sheet in values.worksheets]
    lines = ["Workbook. Its .table(sheet) method returns a sheet as a pandas DataFrame."]
    if len(names) > SHEETS_SHOWN:
        lines.append(f"Sheets not shown below: {[scrub(n) for n in names[SHEETS_SHOWN:]]!r}"[:400])
    if defined := [
        scrub(f"{name}={item.attr_text}") for name, item in values.defined_names.items()
    ]:
        lines.append(f"Names: {first_few(defined, LISTED)}"[:300])
    columns: dict[str, str] = {}
    read = []
    for position, name in enumerate(shown := names[:SHEETS_SHOWN]):
        room = (budget - len("\n".join(lines))) // (len(shown) - position) - 1
        text, table = _preview_sheet(values[name], formulas[name], room)
        lines.append(text)
        columns |= {f"{name}!{column}": kind for column, kind in table.get("columns", {}).items()}
        read += [table] if table else []
    # Of several sheets, a run may use none that has a warning.
    warned = read[0].get("warnings", []) if len(read) == 1 else []
    return {"text": "\n".join(lines), "columns": columns or None, "warnings": warned}


def _preview_sheet(values: Any, formulas: Any, room: int) -> tuple[str, dict[str, Any]]:
    rows, written = _first_rows(values), _first_rows(formulas)
    title = f"Sheet {scrub(values.title)!r}"
    if values.sheet_state != "visible":
        title += " (hidden)"
    used = [
        (r, c) for r, row in enumerate(written, 1) for c, v in enumerate(row, 1) if v is not None
    ]
    if not used:
        return f"{title}: empty in its first {PREVIEWED_ROWS:,} rows.", {}
    layout = _scan(values)
    sampled = len(written) == PREVIEWED_ROWS
    last_row = layout.last_row if sampled else used[-1][0]
    left, right = (get_column_letter(pick(c for _, c in used)) for pick in (min, max))
    facts = [f"{title}: {left}{used[0][0]}:{right}{last_row}"]
    if not layout.complete:
        facts.append("more rows follow, and the counts here leave them out")
    if layout.merged:
        facts.append(f"merged: {first_few(layout.merged, LISTED)}")
    if layout.formulas:
        facts.append(f"formulas: {layout.formulas:,}")
    try:
        total = last_row if layout.complete else None
        notes = Notes()
        with warnings.catch_warnings(action="ignore"):
            shown = [row[:SAMPLED_COLUMNS] for row in shown_rows(values, notes, PREVIEWED_ROWS)]
        table = tables.describe_sheet(shown, total if sampled else len(shown), room // 3, notes)
    except tables.TableError as error:
        table = {"text": f"Not one table: {error}"[: room // 3]}
    if table.get("header_row"):
        facts.append(f"header in row {table['header_row']}")
    head = "; ".join(facts)[:room]
    columns, described = table.get("columns") or {}, table["text"]
    header = table["header_row"] - 1 if table.get("header_row") else None
    cells = _cell_lines(_Cells(rows, written, header), room - len(head) - len(described) - 2)
    if columns and cells and "…" not in cells:  # Every cell is shown, so statistics add nothing.
        noted = [line for line in described.splitlines() if line.startswith("Note")]
        described = "\n".join(
            [f"As a table, its columns are {shown_headings(list(columns))}", *noted]
        )
    return "\n".join([head, *cells, described])[:room], table


def _first_rows(sheet: Any) -> list[list[Any]]:
    sheet.reset_dimensions()  # Many writers state a wrong size.
    with warnings.catch_warnings(action="ignore"):
        rows = itertools.islice(sheet.iter_rows(values_only=True), PREVIEWED_ROWS)
        return [list(row[:SAMPLED_COLUMNS]) for row in rows]


def _scan(sheet: Any) -> _Layout:
    layout, rest = _Layout(), b""
    with open_xml(sheet) as source:
        for _ in range(SCANNED_BYTES // 2**20):
            if not (chunk := source.read(2**20)):
                return layout
            whole, _, rest = (rest + chunk).rpartition(b">")
            for formula, merged, row in _MARKS.findall(whole + b">"):
                layout.formulas += bool(formula)
                layout.merged += [merged.decode()] if merged else []
                layout.last_row = int(row or layout.last_row)
    layout.complete = False
    return layout


def _cell_lines(cells: _Cells, room: int) -> list[str]:
    """The first rows that fit, and the last of the sample, where totals usually are."""
    written = cells.written
    filled = [n for n, row in enumerate(written) if any(value is not None for value in row)]
    lines = {}
    for index in filled[:2] + (filled[-1:] if len(written) < PREVIEWED_ROWS else []) + filled[2:40]:
        if index not in lines:
            line = cells.line(index)[: max(room // 2, 80)]
            if (room := room - len(line) - 1) < 2:
                break
            lines[index] = line
    shown = [lines[index] for index in sorted(lines)]
    if shown and len(lines) < len(filled):
        shown.insert(-1 if filled[-1] in lines else len(shown), "…")
    return shown


def _show(value: Any, heading: str) -> str:
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, str):
        return repr(shorten(scrub(value, heading), 60))
    return f"{value:.10g}" if isinstance(value, float) else str(value)
