"""The tables that a PDF draws with ruled lines."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pdfplumber

from rlmd_formats.tables.reading import Notes

from .content import FIGURES, Table

WORD_GAP = 0.15  # Of the letters' size.


def find(path: Path, notes: Notes, is_overprinted: Callable[[int], bool]) -> list[Table]:
    """A table that runs on over pages is given as one."""
    notes.warn(
        "tables_inferred",
        "A PDF's tables are inferred from its ruled lines, and those without lines or in scans "
        "are missed",
        "Compare with text()",
    )
    tables: list[Table] = []
    may_go_on = False
    with pdfplumber.open(path) as pdf:
        for page in pdf.pages:
            letters = letters_of(page, is_overprinted(page.page_number))
            found = letters.extract_tables({"text_x_tolerance_ratio": WORD_GAP})
            for position, cells in enumerate(found):
                rows = [row for ruled in cells for row in _unstacked(ruled)]
                if may_go_on and position == 0 and _continues(tables[-1].rows, rows):
                    above = tables[-1].rows
                    repeated = [*map(list.__eq__, above, rows), False].index(False)
                    above += rows[repeated:]
                else:
                    tables.append(Table(rows, f"Page {page.page_number}"))
            may_go_on = bool(found)
            page.close()
    return tables


def letters_of(page: Any, is_overprinted: bool) -> Any:
    """Without spaces, as those that pad one cell can lie under the digits of the next."""
    letters = page.filter(lambda each: each.get("text") != " ")
    return letters.dedupe_chars() if is_overprinted else letters


def _unstacked(cells: list[str | None]) -> list[list[str]]:
    """Some tables have a rule only every few rows, which shows as figures one above another."""
    lines = [(cell or "").splitlines() for cell in cells]
    counts = {len(each) for each in lines if each}
    if len(counts) == 1 and any(each and all(map(FIGURES.fullmatch, each)) for each in lines):
        return [list(row) for row in itertools.zip_longest(*lines, fillvalue="")]
    return [[" ".join(each) for each in lines]]


def _continues(above: list[list[str]], rows: list[list[str]]) -> bool:
    """It repeats the header, or starts with figures in the columns where the last row had them."""
    last, first = ([bool(FIGURES.fullmatch(cell)) for cell in row] for row in (above[-1], rows[0]))
    return rows[0] == above[0] or (any(first) and first == last)
