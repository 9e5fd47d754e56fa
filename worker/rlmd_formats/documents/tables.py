"""A document's tables, as the parts of its file."""

from functools import partial
from pathlib import Path

from rlmd_formats.personal import hide_in_text
from rlmd_formats.tables.parts import Cells, Part, unused_name
from rlmd_formats.tables.reading import Notes

from .content import Document, Table, open_document

_LONGEST_TITLE = 60


def parts(path: Path) -> dict[str, Part]:
    notes = Notes()
    return named_tables(open_document(path, notes), notes)


def named_tables(document: Document, notes: Notes) -> dict[str, Part]:
    """Each is named by its heading if it has one, and otherwise by its number."""
    found: dict[str, Part] = {}
    for number, table in enumerate(document.tables(), 1):
        title = " ".join(table.title.split())
        is_heading = 0 < len(title) <= _LONGEST_TITLE and not title.endswith(".")
        # A name appears in previews and warnings, so it must hold nothing personal.
        if not is_heading or hide_in_text(title) != title:
            title = f"Table {number}"
        found[unused_name(title, found)] = Cells(partial(_rows, table, notes))
    return found


def _rows(table: Table, of_document: Notes, notes: Notes) -> list[list[str]]:
    notes.add(of_document)
    return table.rows
