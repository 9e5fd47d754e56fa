"""The sheets of any workbook. Calamine reads those that openpyxl cannot."""

import io
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import openpyxl
from openpyxl.utils.exceptions import InvalidFileException
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rlmd_formats.xlsx.references.areas import Area

from .looks import read_looks
from .numbers import EXACT_IN_A_FLOAT
from .parts import Cells, Part
from .reading import Notes, TableError
from .shown import Looks, show, shown_rows
from .zips import open_zip, starts_as_zip

_STRICT = b"http://purl.oclc.org/ooxml/spreadsheetml/main"
_UNUSUAL = (TypeError, ValueError, IndexError)  # What openpyxl raises over odd styles and settings.


class _XlsxSheet(Cells):
    """A sheet that openpyxl streams, so that choosing among many does not load them all."""

    def __init__(self, path: Path, sheet: Any) -> None:
        super().__init__(self._shown_rows, sheet.sheet_state != "visible")
        self._path, self._sheet = path, sheet
        sheet.reset_dimensions()  # Many writers state a wrong size.

    def _shown_rows(self, notes: Notes) -> list[Any]:
        with suppress(*_UNUSUAL), warnings.catch_warnings(action="ignore"):
            return shown_rows(self._sheet, notes)
        return _load(self._path, _open(self._path), self._sheet.title, notes)

    def _ask_rows(self, question: Callable[[Iterable[Any]], bool]) -> bool:
        with suppress(*_UNUSUAL), warnings.catch_warnings(action="ignore"):
            return question(self._sheet.values)
        return question(self.rows)


def xlsx_parts(path: Path) -> dict[str, Part]:
    if is_strict(path):
        return parts(path)
    content = io.BytesIO(path.read_bytes())  # The sheets are read later, and no file stays open.
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
    except (BadZipFile, InvalidFileException, KeyError) as error:
        raise TableError(
            f"It is not an .xlsx workbook, or is damaged or has a password ({error})."
        ) from None
    except _UNUSUAL:
        return parts(path)
    return {sheet.title: _XlsxSheet(path, sheet) for sheet in book.worksheets}


def parts(path: Path) -> dict[str, Part]:
    book = _open(path)
    return {
        name: Cells(partial(_load, path, book, name), hidden)
        for name, hidden in _sheets(book).items()
    }


def is_strict(path: Path) -> bool:
    """Whether it is Strict Open XML, in which openpyxl finds no sheets."""
    if not starts_as_zip(path):
        return False
    with open_zip(path) as archive, suppress(KeyError), archive.open("xl/workbook.xml") as book:
        return _STRICT in book.read(2000)
    return False


def _open(path: Path) -> CalamineWorkbook:
    if starts_as_zip(path):
        with open_zip(path):
            pass  # Refuses what would unpack too large.
    try:
        with path.open("rb") as file:  # From a stream, calamine goes by content and not by name.
            return CalamineWorkbook.from_filelike(file)
    except CalamineError as error:
        raise TableError(
            f"It is cut short or damaged, or is not a workbook, or has a password ({error})."
        ) from None


def _sheets(book: CalamineWorkbook) -> dict[str, bool]:
    """Each worksheet's name, and whether it is hidden."""
    return {
        sheet.name: sheet.visible != SheetVisibleEnum.Visible
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
    }


def _load(path: Path, book: CalamineWorkbook, name: str, notes: Notes) -> list[Any]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    except CalamineError as error:
        raise TableError(f"It is cut short or damaged ({error}).") from None
    stored = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    rows = [[_as_written(value) for value in row] for row in stored]
    looks = read_looks(path, name, len(rows), max(map(len, rows), default=0))
    if looks is None:
        notes.warn(
            "formats_not_read",
            "Its number formats and hidden rows could not be read. A code may have lost its "
            "leading zeros, amounts may be in different currencies, and hidden rows are included",
        )
        looks = Looks(merged=_merged(book, name))
    show(rows, looks, notes)
    return rows


def _merged(book: CalamineWorkbook, name: str) -> list[Area]:
    with suppress(CalamineError):
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        return [
            Area(*(at + 1 for at in (*first, *last))) for first, last in sheet.merged_cell_ranges
        ]
    return []


def _as_written(value: Any) -> Any:
    if isinstance(value, CellError):
        return value.value
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < EXACT_IN_A_FLOAT
    return int(value) if is_whole else value
