"""Previews of files that hold several tables, and of documents."""

from pathlib import Path
from typing import Any

from rlmd_formats.documents.content import open_document
from rlmd_formats.documents.tables import named_tables
from rlmd_formats.personal import HIDDEN, hidden_cells, hide_in_text, scrub, shown_headings
from rlmd_formats.tables import archives, opening
from rlmd_formats.tables.describe import describe
from rlmd_formats.tables.parts import Cells, Part
from rlmd_formats.tables.reading import AUTOMATIC, Notes, Reading, TableError
from rlmd_formats.wording import quoted, shorten

PARTS_DESCRIBED = 6
NAMES_LISTED = 40
FEW_ROWS = 12
_LEAST_ROOM = 250


def preview(file: Path, budget: int) -> dict[str, Any]:
    return _describe_all([], opening.parts_of(file), budget)


def preview_archive(file: Path, budget: int) -> dict[str, Any]:
    names, parts = list(archives.members(file)), archives.parts(file)
    lines = [f"Zip archive; files: {len(names):,}."]
    if others := [scrub(name) for name in names if name not in parts]:
        lines.append(shorten(f"Not tables: {quoted(others, NAMES_LISTED)}", budget // 5))
    return _describe_all(lines, parts, budget)


def preview_document(file: Path, budget: int) -> dict[str, Any]:
    notes = Notes()
    document = open_document(file, notes)
    parts = named_tables(document, notes)
    size = f"{document.unit.lower()}s: {len(document.pages)}; " if document.unit else ""
    length = sum(len(page()) for page in document.pages)
    lines = [f"Document; {size}characters: {length:,}. Its .text() method returns all its text."]
    if start := hide_in_text(document.prose[:4000]):
        room = min(budget // 3 if parts else budget - len(lines[0]) - 20, 1500)
        lines.append(f"It starts:\n{shorten(start, room)}")
    return _describe_all(lines, parts, budget) if parts else {"text": "\n".join(lines)}


def _describe_all(lines: list[str], parts: dict[str, Part], budget: int) -> dict[str, Any]:
    parts = {name: part for name, part in parts.items() if not part.is_empty()}
    lines.append(
        f"Tables: {len(parts):,}. Its .table(name) method returns one as a pandas DataFrame, "
        "already cleaned, and .tables() a dict of all."
    )
    count = max(min(PARTS_DESCRIBED, (budget - len("\n".join(lines))) // _LEAST_ROOM - 1), 1)
    names = sorted(parts, key=lambda name: parts[name].is_cover())
    if rest := [scrub(name) for name in names[count:]]:
        lines.append(shorten(f"Not shown below: {quoted(rest, NAMES_LISTED)}", budget // 4))
    columns: dict[str, str] = {}
    warnings: list[tuple[str, str]] = []
    for position, name in enumerate(shown := names[:count]):
        title = f"{scrub(name)!r}{' (hidden)' if parts[name].is_hidden else ''}: "
        room = (budget - len("\n".join(lines))) // (len(shown) - position) - len(title) - 1
        try:
            reading = parts[name].read(True, AUTOMATIC)
        except TableError as error:
            lines.append(title + shorten(f"Not one table: {scrub(str(error))}", room))
            continue
        table = describe(reading, room)
        lines.append(title + shorten(_in_full(parts[name], reading, room) or table["text"], room))
        columns |= {f"{name}!{column}": kind for column, kind in table["columns"].items()}
        if len(parts) == 1:  # Of several, a run may use none that has a warning.
            warnings = reading.notes.coded()
    return {"text": "\n".join(lines), "columns": columns or None, "warnings": warnings}


def _in_full(part: Part, reading: Reading, room: int) -> str | None:
    """A few cells are shown as they stand, as they may be a form with labels beside values."""
    if not isinstance(part, Cells) or len(part.rows) > FEW_ROWS:
        return None
    header = None if reading.header_row is None else reading.header_row - 1
    hidden = hidden_cells(part.rows, header)
    headings = {} if header is None else dict(enumerate(map(str, part.rows[header])))
    types = zip(shown_headings(list(reading.frame.columns)), reading.frame.dtypes, strict=True)
    lines = [f"{len(reading.frame)} rows; " + ", ".join(f"{n!r} {kind}" for n, kind in types)]
    lines += [f"Note: {note}" for note in reading.notes.lines()]
    for number, row in enumerate(part.rows):
        texts = ("" if cell is None else str(cell) for cell in row)
        cells = (
            HIDDEN if (number, at) in hidden else shorten(scrub(text, headings.get(at, "")), 60)
            for at, text in enumerate(texts)
        )
        lines.append(" | ".join(cells))
    return shorten("\n".join(lines), room)
