"""Writing masked tables in their file's own format. The same tables give the same bytes."""

import gzip
import io
import json
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell

from rlmd_formats import registry

from . import MaskError

_EXACT_IN_A_SHEET = 10**15
_SAVED_AT = "docProps/core.xml"
_NO_PROPERTIES = (
    b'<coreProperties xmlns="http://schemas.openxmlformats.org/package/2006/metadata/'
    b'core-properties"/>'
)


@dataclass
class Sheet:
    """One part of a file, with its tables by title. A lone table has the empty title."""

    name: str
    is_hidden: bool
    frames: dict[str, pd.DataFrame]


Writer = Callable[[list[Sheet], Path], None]


def writers_for(target: Path, entry: registry.Format) -> list[Writer]:
    """The separator bears on how text is typed, so there are several to try."""
    name = target.name.lower().removesuffix(".gz")
    if entry.parts in (registry.WORKBOOK.parts, registry.OTHER_WORKBOOK.parts):
        return [_write_workbook]
    if entry in (registry.SQLITE, registry.DUCKDB):
        raise MaskError("It is a database with a masked column. Use a $database, or export it.")
    if entry.parts:
        raise MaskError("It is a document whose table has a masked column. Give the table as CSV.")
    if (content := entry.inside or entry) in (registry.JSON, registry.JSON_LINES):
        return [partial(_write_records, as_lines=content is registry.JSON_LINES)]
    separators = "\t,;" if name.endswith((".tsv", ".tab")) else ",;\t"
    return [partial(_write_delimited, separator=separator) for separator in separators]


@contextmanager
def _text_file(target: Path) -> Iterator[IO[str]]:
    is_packed = target.suffix.lower() == ".gz"
    with (
        gzip.GzipFile(target, "wb", 1, mtime=0) if is_packed else target.open("wb") as binary,
        io.TextIOWrapper(binary, "utf-8", newline="") as text,
    ):
        yield text


def _write_delimited(sheets: list[Sheet], target: Path, separator: str) -> None:
    with _text_file(target) as file:
        for number, (title, frame) in enumerate(sheets[0].frames.items()):
            file.write("\n" if number else "")
            if title:
                pd.Series([title]).to_csv(file, sep=separator, index=False, header=False)
            frame.to_csv(file, sep=separator, index=False)


def _rows(frame: pd.DataFrame) -> Iterator[list[Any]]:
    for row in frame.itertuples(index=False, name=None):
        yield [
            None if not isinstance(cell, list | dict) and pd.isna(cell) else _plain(cell)
            for cell in row
        ]


def _plain(cell: Any) -> Any:
    return cell.item() if hasattr(cell, "item") else cell


def _write_records(sheets: list[Sheet], target: Path, as_lines: bool) -> None:
    [frame] = sheets[0].frames.values()
    with _text_file(target) as file:
        file.write("" if as_lines else "[")
        for number, row in enumerate(_rows(frame)):
            record = dict(zip(frame.columns, row, strict=True))
            file.write("," if number and not as_lines else "")
            file.write(json.dumps(record, ensure_ascii=False, default=str) + "\n")
        file.write("" if as_lines else "]")


def _write_workbook(sheets: list[Sheet], target: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    any_is_visible = not all(sheet.is_hidden for sheet in sheets)
    for sheet in sheets:
        written = book.create_sheet(sheet.name)
        written.sheet_state = "hidden" if sheet.is_hidden and any_is_visible else "visible"
        for number, (title, frame) in enumerate(sheet.frames.items()):
            above: list[list[Any]] = [[]] if number else []
            above += [[title]] if title else []
            for rows in ([*above, list(frame.columns)], _rows(frame)):
                for row in rows:
                    written.append([_cell(written, value) for value in row])
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(target, "w") as undated:
        for name in source.namelist():
            member = zipfile.ZipInfo(name)
            member.compress_type = zipfile.ZIP_DEFLATED
            content = io.BytesIO(_NO_PROPERTIES) if name == _SAVED_AT else source.open(name)
            with content, undated.open(member, "w") as into:
                shutil.copyfileobj(content, into)


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, pd.Timestamp):
        is_held = not (value.tzinfo or value.microsecond) and value.year > 1900
        return value.to_pydatetime() if is_held else str(value)
    if isinstance(value, int) and abs(value) >= _EXACT_IN_A_SHEET:
        return str(value)
    if isinstance(value, float) or (isinstance(value, str) and value.startswith("=")):
        # Left to itself, openpyxl rounds a float to 16 digits, and takes such text for a formula.
        cell = WriteOnlyCell(sheet, str(value))
        cell.data_type = "n" if isinstance(value, float) else "s"
        return cell
    return value
