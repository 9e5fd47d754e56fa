"""What the readers of all documents hand on."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rlmd_formats import registry
from rlmd_formats.tables.reading import Notes, TableError

MOST_CELLS = 20_000_000
FIGURES = re.compile(r"\W*\d[\d\W]*")
"""A cell that has digits and no letter."""


class DocumentError(TableError):
    """A file that cannot be read as a document."""


@dataclass
class Cell:
    """A table's cell, with the rows and columns that it covers."""

    text: str
    rows: int = 1
    columns: int = 1


@dataclass
class Table:
    """A table inside a document, as rows of text."""

    rows: list[list[str]]
    title: str = ""

    def __str__(self) -> str:
        return "\n".join(" | ".join(" ".join(cell.split()) for cell in row) for row in self.rows)


Block = str | Table


@dataclass
class Document:
    """Pages and tables, each of which is read only when it is asked for."""

    pages: list[Callable[[], str]]
    tables: Callable[[], list[Table]] = list
    unit: str = ""  # What a page is called, in a format that has pages.
    prose: str = ""  # The text outside tables, for a preview.
    finish: Callable[[], None] = lambda: None  # Notes what reading the pages found.


def open_document(path: Path, notes: Notes) -> Document:
    """A file of an unknown format is taken for plain text."""
    entry = registry.format_of_file(path)
    if not entry.document and entry.suffixes and not entry.is_text:
        raise DocumentError("It has no text form. If it holds tables, call tables().")
    document: Document = registry.load(entry.document or "documents.text:read")(path, notes)
    return document


def of_blocks(pages: list[list[Block]], unit: str = "") -> Document:
    """A table with no title of its own takes the line above it."""
    tables = []
    for number, blocks in enumerate(pages, 1):
        above = f"{unit} {number}" if unit else ""
        for block in blocks:
            if isinstance(block, Table):
                tables.append(Table(block.rows, block.title or above))
                above = ""
            elif block:
                above = block
    prose = "\n".join(b for blocks in pages for b in blocks if b and isinstance(b, str))
    return Document([partial(_as_text, blocks) for blocks in pages], lambda: tables, unit, prose)


def _as_text(blocks: list[Block]) -> str:
    texts = (f"\n{block}\n" if isinstance(block, Table) else block for block in blocks)
    return "\n".join(filter(None, texts)).strip("\n")


def laid_out(rows: Iterable[Iterable[Cell]]) -> list[list[str]]:
    """Cells in their columns. A label fills each row that it covers; an amount counts once."""
    grid: list[list[str]] = []
    covered: dict[int, tuple[int, str]] = {}  # By column: the last row covered, and its text.
    count = 0
    for number, cells in enumerate(rows):
        covered = {at: cover for at, cover in covered.items() if cover[0] >= number}
        row = {at: text for at, (_, text) in covered.items()}
        at = 0
        for cell in cells:
            while at in row:
                at += 1
            is_label = number > 0 and (at == 0 or not FIGURES.fullmatch(cell.text))
            for text in [cell.text] + [""] * (cell.columns - 1):
                row[at] = text
                covered[at] = number + cell.rows - 1, text if is_label else ""
                at += 1
            if count + at > MOST_CELLS:
                raise DocumentError(f"A table in it has over {MOST_CELLS:,} cells.")
        grid.append([row.get(at, "") for at in range(max(row, default=-1) + 1)])
        count += len(grid[-1])
    return grid


def span(stated: str | None, most: int = 1000) -> int:
    """A count of rows or columns, as an attribute states it."""
    digits = (stated or "").strip()[:9]
    return min(max(int(digits), 1), most) if digits.isdecimal() else 1
