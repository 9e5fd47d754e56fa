"""Thai Buddhist years, which run 543 ahead of Gregorian ones."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .numbers import KeptAsText
from .reading import Notes
from .shapes import replaced

_AHEAD = 543
_FIRST, _LAST = 2400, 2699
_YEAR = re.compile(r"(?<![\d:])(?<!:\d\d\.)2[4-6]\d\d(?!\d)")
_THAI = re.compile("[ก-ฮ]")
_YEAR_NAME = re.compile(r"(?i)ปี(?![ก-ฮ]$)|พ\.?ศ|(?<![a-z])year(?![a-z])")


def may_be_buddhist(values: Any, wording: str) -> bool:
    """Whether dates that were read as written need a closer look."""
    if values is None or values.dtype.kind != "M":
        return False
    days = values if _THAI.search(wording) else values[:1]
    first, end = np.datetime64(str(_FIRST)), np.datetime64(str(_LAST + 1))
    return bool(((days >= first) & (days < end)).any())


def with_gregorian_years(name: str, column: Any, wording: str, notes: Notes) -> Any:
    """Works on the text, as 29 February 2567 is a date only once its year is 2024."""
    is_thai = _THAI.search(wording)
    if not is_thai and not _YEAR.search(column[pc.index(column.is_valid(), True).as_py()].as_py()):
        return column
    texts = column.unique().drop_null()
    written = texts.to_pylist()
    if not is_thai:
        if all(map(_YEAR.search, written)):
            raise KeptAsText(f"kept as TEXT, as its years may be Buddhist ({_AHEAD} ahead)")
        return column
    if not any(re.search(r"\d{4}", text) for text in written):
        raise KeptAsText("kept as TEXT, as its two-digit years may be Buddhist or Gregorian")
    changed = [_YEAR.sub(lambda year: str(int(year[0]) - _AHEAD), text, 1) for text in written]
    if changed == written:
        return column
    notes.about(name, "Buddhist years were made Gregorian (2567 is 2024)", "buddhist_years")
    return replaced(column, texts, changed)


def note_buddhist_years(name: str, values: Any, notes: Notes) -> None:
    """Bare years stay as written, as they are labels that a question may quote."""
    if values.dtype.kind in "if" and _YEAR_NAME.search(name):
        years = values[~np.isnan(values)]
        if len(years) and years.min() >= _FIRST and years.max() <= _LAST:
            text = f"kept as written, but these look like Buddhist years ({_AHEAD} ahead)"
            notes.about(name, text, "buddhist_years")
