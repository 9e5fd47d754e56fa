"""The workbook functions that cells can call."""

import io
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import polars as pl
from openpyxl import Workbook

from rlmd_confined.cell.convert import with_labels_as_columns
from rlmd_formats.xlsx.merge.lineage import PART, Lineage
from rlmd_formats.xlsx.references.areas import Area

from .tracker import Tracker

_CELL_CHARACTERS = 32_767
_EXACT_DIGITS = 15


def write_rows(sheet: Any, data: Any, at: str = "A1", header: bool = True) -> str:
    """Write a DataFrame, dicts or rows from the cell `at`, and return the range that they fill.

    Text stays text, even if it starts with `=`. Missing values clear their cells.
    """
    top, left = Area.parse(at).first
    rows = [[_plain(value) for value in row] for row in _rows(data, header)]
    for number, row in enumerate(rows, top):
        for column, value in enumerate(row, left):
            cell = sheet.cell(number, column)
            cell.value = value
            if isinstance(value, str) and cell.data_type != "s":
                cell.data_type = "s"
                cell.quotePrefix = True  # So that it stays text when it is edited in Excel.
    width = max(map(len, rows), default=0)
    return str(Area(top, left, top + len(rows) - 1, left + width - 1)) if width else ""


def accept_losses(workbook: str | PathLike[str] | Workbook, reason: str) -> None:
    """Declare that what a workbook, or the file of that name, loses is meant to be lost."""
    if not isinstance(reason, str) or not reason.strip():
        raise ValueError("Give the reason why the loss is intended.")
    if isinstance(workbook, Workbook):
        Tracker.of(workbook).lineage.loss_reason = reason
        return
    copy = io.BytesIO()
    with ZipFile(workbook) as source, ZipFile(copy, "w", ZIP_DEFLATED) as target:
        lineage = Lineage.read(source) or Lineage()
        lineage.loss_reason = reason
        for name in source.namelist():
            if name != PART:
                target.writestr(name, source.read(name))
        target.writestr(PART, lineage.as_part())
    Path(workbook).write_bytes(copy.getvalue())


def _rows(data: Any, header: bool) -> Iterable[Iterable[Any]]:
    if isinstance(data, pl.DataFrame):
        return [data.columns, *data.rows()] if header else data.rows()
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        data = with_labels_as_columns(data)
        names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else n for n in data.columns]
        body = list(data.itertuples(index=False, name=None))
        return [names, *body] if header else body
    rows = list(data)
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        body = [[row.get(name) for name in names] for row in rows]
        return [names, *body] if header else body
    if any(isinstance(row, str) or not isinstance(row, Iterable) for row in rows):
        raise TypeError("write_rows takes a DataFrame or a list of rows, such as [[1, 2], [3, 4]].")
    return rows


def _plain(value: Any) -> Any:
    if pd.isna(value) is True or (isinstance(value, np.generic) and pd.isna(value)):
        return None
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and np.isinf(value):
        raise ValueError("A cell cannot hold infinity.")
    if isinstance(value, str) and len(value) > _CELL_CHARACTERS:
        raise ValueError(f"A cell holds {_CELL_CHARACTERS:,} characters at most.")
    if isinstance(value, int) and abs(value) >= 10**_EXACT_DIGITS:
        return str(value)  # Excel would round it, and numbers this long are ids.
    return str(value) if isinstance(value, pd.Period | pd.Interval) else value
