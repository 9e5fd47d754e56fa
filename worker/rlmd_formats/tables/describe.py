"""Describes a DataFrame to a model, in as much detail as a budget allows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rlmd_formats.personal import (
    HIDDEN,
    SECRETS,
    hide_in_json,
    is_value_heading,
    judge,
    names_a_secret,
    scrub,
    shape,
    shown_headings,
)
from rlmd_formats.wording import quoted, shorten

from .doubling import doubled_rows
from .reading import Reading, spread_over
from .shapes import PLACEHOLDERS

_MOST_SETTINGS = 2000
_VALUES_LISTED = (30, 12, 5, 2, 0)
_TINY_ROWS = 60
_FIRST_ROWS = 3
_SHORTEST_LINE = 20
_DATE_NAME = re.compile(r"dat(e|um)|when|_at$", re.IGNORECASE)
_SENTINELS = (-99, -999, -9999, -99999)


@dataclass
class _Column:
    head: str
    unique: bool = False
    distinct: int = 0
    commonest: list[tuple[str, int]] = field(default_factory=list)
    remark: str = ""
    name: str = ""

    def line(self, listed: int, sampled: bool) -> str:
        if not self.distinct:
            return self.head + self.remark
        complete = self.distinct <= listed and not self.unique
        shown = self.commonest[: listed if complete else min(listed, 2 if self.unique else 4)]
        values = ", ".join(
            repr(shorten(scrub(value, self.name), 80 if complete else 40))
            + ("" if self.unique or sampled else f" ({count:,})")
            for value, count in shown
        )
        count = "all distinct" if self.unique else f"{self.distinct:,} distinct"
        lead = ": " if complete else ", e.g. " if self.unique or sampled else ", top: "
        return f"{self.head}, {count}{lead + values if values else ''}{self.remark}"


def describe(reading: Reading, budget: int) -> dict[str, Any]:
    frame = _without_secret_settings(reading.frame)
    reading = replace(reading, frame=frame)
    types = {name: str(dtype) for name, dtype in zip(frame.columns, frame.dtypes, strict=True)}
    headings = dict(zip(types, shown_headings(list(types)), strict=True))
    size = _size(reading)
    notes = [f"Note: {note}" for note in reading.notes.lines()]
    columns, private = [], cache(lambda name: _private_kind(name, frame[name]))
    if len(types) * _SHORTEST_LINE < budget:
        columns = [_profile(name, headings[name], reading, private(name)) for name in types]
        notes += _duplicates(reading, columns)
    names_need = sum(len(name) + len(kind) + 5 for name, kind in types.items())
    notes = _fitting(notes, max(budget // 3, (budget - names_need) * 2 // 3))
    room = budget - _length([size, *notes])
    lines = _column_lines(columns, room, reading.sampled) or _names_by_type(types, headings, room)
    rows = _rows(reading, room - _length(lines), private)
    return {"text": shorten("\n".join([size, *lines, *notes, *rows]), budget), "columns": types}


def _length(lines: list[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def _without_secret_settings(frame: pd.DataFrame) -> pd.DataFrame:
    """In a list of settings, the cell before a value says what it is."""
    for before, name in itertools.pairwise(frame.columns):
        if is_value_heading(name) and frame[before].dtype == frame[name].dtype == "str":
            secrets = list(filter(names_a_secret, frame[before].unique()[:_MOST_SETTINGS]))
            frame = frame.copy(deep=False)
            frame[name] = frame[name].mask(frame[before].isin(secrets), HIDDEN)
    return frame


def _size(reading: Reading) -> str:
    rows, width = reading.frame.shape
    if not reading.sampled:
        return f"{rows:,} rows, {width:,} columns:"
    total = reading.total_rows
    if total is None:
        count = f"Over {rows:,} rows"
    elif reading.estimated:
        count = f"About {int(float(f'{total:.3g}')):,} rows (estimated)"
    else:
        count = f"{total:,} rows"
    what = "Text values" if len(reading.statistics) >= width else "Types, nulls, ranges and values"
    return f"{count}, {width:,} columns. {what} are from a SAMPLE of {rows:,} rows:"


def _private_kind(name: str, series: pd.Series) -> str | None:
    if series.dtype.kind in "bMm":
        return None
    return judge(name, _sample(series.dropna().array))


def _sample(present: Any) -> list[Any]:
    return [_plain(cell) for cell in present.take(spread_over(len(present)))]


def _plain(cell: Any) -> Any:
    """Parquet's lists arrive as arrays, at any depth."""
    if isinstance(cell, dict):
        return {key: _plain(item) for key, item in cell.items()}
    return [_plain(item) for item in cell[:50]] if isinstance(cell, np.ndarray | tuple) else cell


def _profile(name: str, heading: str, reading: Reading, private: str | None) -> _Column:
    series = reading.frame[name]
    if private and judge("", [name]) == private:  # The first row was taken for a header.
        heading = HIDDEN
    column = _Column(f"{heading!r} {series.dtype}", name=name)
    absent = np.asarray(pd.isna(series.array))
    nulls, least, greatest = reading.statistics.get(name, (int(absent.sum()), None, None))
    present = series.array[~absent] if absent.any() else series.array
    if nulls:
        column.head += f", {nulls:,} null"
    if private:
        _add_shape(column, present, private)
    elif series.dtype.kind in "iufMm" and least is not None:
        column.head += f", {_show(least)} to {_show(greatest)}"
    elif not len(present):
        return column
    elif series.dtype.kind in "iufMm":
        _add_range(column, present, reading.sampled)
        if series.dtype.kind in "if" and _DATE_NAME.search(name) and _are_serials(present):
            column.remark = " (may be Excel dates: days since 1899-12-30)"
    elif series.dtype.kind == "b":
        column.head += f", {int(present.sum()):,} True"
    elif series.dtype == object:
        example = shorten(_cell(present[0], name), 60)
        column.head += f", {type(present[0]).__name__} such as {example!r}"
    else:
        _add_values(column, pa.array(present).cast(pa.large_string()))
    return column


def _add_shape(column: _Column, present: Any, kind: str) -> None:
    if str(present.dtype) != "object":
        distinct = len(present.unique())
        column.unique = distinct == len(present) > 1
        column.head += ", all distinct" if column.unique else f", {distinct:,} distinct"
    column.head += f", {kind} (hidden)"
    if kind != SECRETS:
        shapes = Counter(shape(str(cell).removesuffix(".0")) for cell in _sample(present))
        column.head += f", shaped like {quoted([s for s, _ in shapes.most_common(2)], 2, 30)}"


def _add_range(column: _Column, present: Any, sampled: bool) -> None:
    if present.dtype.kind in "Mm":
        column.head += f", {_show(present.min())} to {_show(present.max())}"
        return
    values = np.asarray(present)
    least, greatest = values.min(), values.max()
    distinct = pd.unique(values)
    column.unique = len(distinct) == len(values) > 1
    if len(distinct) <= 6 and len(distinct) * 2 <= len(values) and not sampled:
        column.head += f", only {', '.join(map(_show, np.sort(distinct)))}"
    else:
        column.head += f", {_show(least)} to {_show(greatest)}"
        if column.unique and values.dtype.kind != "f":
            column.head += ", all distinct"
    if least in _SENTINELS and not ((distinct < least / 2) & (distinct > least)).any():
        column.remark = f" ({_show(least)} may stand for a missing value)"


def _are_serials(values: Any) -> bool:
    return bool(values.min() > 20_000 and values.max() < 60_000)


def _add_values(column: _Column, texts: Any) -> None:
    tally = pc.value_counts(texts)
    values, counts = tally.field("values"), tally.field("counts").to_numpy()
    order = np.argsort(-counts, kind="stable")[: _VALUES_LISTED[0]]
    column.distinct, column.unique = len(values), len(values) == len(texts) > 1
    column.commonest = [(values[int(at)].as_py(), int(counts[at])) for at in order]
    short = values.filter(pc.binary_length(values).to_numpy() <= len("missing")).to_pylist()
    markers = [value for value in short if value.lower() in PLACEHOLDERS]
    if markers:
        column.remark = f"; {quoted(markers, 4)} is text here, not null"
    if not column.unique and len(pc.utf8_lower(values).unique()) < len(values):
        column.remark += "; some differ only in letter case"


def _duplicates(reading: Reading, columns: list[_Column]) -> list[str]:
    frame = reading.frame
    if reading.sampled or len(columns) < 3 or any(column.unique for column in columns):
        return []
    if any(dtype == np.dtype(object) for dtype in frame.dtypes):
        return []
    count = doubled_rows(frame)
    return [f"Note: Rows that repeat an earlier row, kept: {count:,}"] if count else []


def _show(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.12g}"
    return str(value).removesuffix(" 00:00:00")


def _fitting(notes: list[str], room: int) -> list[str]:
    if _length(notes) <= room:
        return notes
    more = "More in .attrs['notes']."
    each = max(room // len(notes) - 1, 120)
    kept: list[str] = []
    for note in notes:
        if (left := room - _length([*kept, more]) - 1) >= 40:
            kept.append(shorten(note, min(each, left)))
    return [*kept, more]


def _column_lines(columns: list[_Column], room: int, sampled: bool) -> list[str]:
    for listed in _VALUES_LISTED:
        lines = [column.line(listed, sampled) for column in columns]
        if _length(lines) <= room:
            return lines
    return []


def _names_by_type(types: dict[str, str], headings: dict[str, str], room: int) -> list[str]:
    """For a wide table: the first and last names of each type, the rarest type first."""
    groups: dict[str, list[str]] = {}
    for name, kind in types.items():
        groups.setdefault(kind, []).append(repr(headings[name]))
    lines: list[str] = []
    for done, (kind, names) in enumerate(sorted(groups.items(), key=lambda item: len(item[1]))):
        share = (room - _length(lines)) // (len(groups) - done) - 1
        line = f"{kind} ({len(names):,}): {', '.join(names)}"
        if len(line) > share:
            tail = ", … " + ", ".join(names[-2:] if share > 200 else [])
            line = line[: max(share - len(tail), 0)].rpartition(", ")[0] or line.partition(":")[0]
            line += tail
        lines.append(line)
    return lines


def _rows(reading: Reading, room: int, private: Callable[[str], str | None]) -> list[str]:
    frame = reading.frame
    if not frame.size or room < 3 * frame.shape[1]:
        return []
    tiny = len(frame) <= _TINY_ROWS and not reading.sampled
    count = len(frame) if tiny else _FIRST_ROWS
    columns = [
        [_cell(cell, name, bool(private(name))) for cell in series.array[:count]]
        for name, series in frame.items()
    ]
    rows = list(zip(*columns, strict=True))
    if tiny and _length(lines := ["All rows:", *(_row(row, room) for row in rows)]) <= room:
        return lines
    lines = ["First rows:", *(_row(row, 60) for row in rows[:_FIRST_ROWS])]
    while lines and _length(lines) > room:
        lines.pop()
    return lines if len(lines) > 1 else []


def _cell(cell: Any, name: str, private: bool = False) -> str:
    if pd.isna(cell) is True:
        return ""
    if private:
        return HIDDEN
    if isinstance(cell, dict | list | np.ndarray):
        [cell] = hide_in_json([_plain(cell)], name)
    return _show(cell) if isinstance(cell, float | np.floating) else scrub(_show(cell), name)


def _row(row: tuple[str, ...], longest: int) -> str:
    text = io.StringIO()
    csv.writer(text).writerow([shorten(cell, longest) for cell in row])
    # One line for each row, so that a cell cannot pass for a note.
    return "\\n".join(text.getvalue().splitlines())
