"""The rule by which submitted values become JSON: whole and exact, or refused."""

import dataclasses
import datetime as dt
import enum
import json
import math
import os
import uuid
from collections import deque
from collections.abc import Iterable, Mapping, MappingView, Set
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from rlmd_confined.kernel.wire import MAX_DEPTH, MAX_VALUE_BYTES, encode

_MAX_DIGITS = 4000  # Python refuses to parse integers much longer than this.
_INTEGER_LIMIT = 10**_MAX_DIGITS
_SEQUENCES = (list, tuple, range, deque, MappingView)
_TABLES = (pd.DataFrame, pl.DataFrame, pa.Table, pa.RecordBatch)
_COLUMNS = (pd.Series, pd.Index, pd.api.extensions.ExtensionArray, pl.Series)
_ARROW_COLUMNS = (pa.Array, pa.ChunkedArray)

_Where = tuple[str | int, ...]


class SubmitError(ValueError):
    """A value that has no exact JSON form."""


def to_json(value: Any, folder: Path) -> Any:
    converted = _Converter(folder).convert(value, (), in_table=False)
    if len(encode(converted)) > MAX_VALUE_BYTES:
        raise _too_large(())
    return converted


class _Converter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Counted low, and only so that a huge value is refused before all of it is converted.
        self._bytes_left = MAX_VALUE_BYTES

    def convert(self, value: Any, where: _Where, in_table: bool) -> Any:
        self._spend(len(value) + 1 if isinstance(value, str) else 1, where)
        if value is None or value is pd.NA or value is pd.NaT:
            return None
        if isinstance(value, enum.Enum):
            return self.convert(value.value, where, in_table)
        if isinstance(value, str):
            return _text(value, where)
        if isinstance(value, bool | np.bool_):
            return bool(value)
        # Before numbers, since NumPy counts its durations among the integers.
        if isinstance(value, dt.date | dt.time | dt.timedelta | np.datetime64 | np.timedelta64):
            return _time(value, where)
        if isinstance(value, int | float | np.integer | np.floating | Decimal | Fraction):
            return _number(value, where, in_table)
        if isinstance(value, uuid.UUID | pd.Period | pd.Interval):
            return str(value)
        if isinstance(value, PurePath):
            return _text(self._file_name(value, where), where)
        if isinstance(value, np.ndarray) and value.ndim == 0 and value is not np.ma.masked:
            return self.convert(value[()], where, in_table)
        return self._container(value, where, in_table)

    def _container(self, value: Any, where: _Where, in_table: bool) -> Any:
        if len(where) >= MAX_DEPTH:
            raise _fault(where[:3], f"nested more than {MAX_DEPTH} deep, or contains itself")
        if isinstance(value, Mapping):
            return self._object(value.items(), where, in_table)
        if isinstance(value, _SEQUENCES) or (isinstance(value, np.ndarray) and value.ndim):
            return self._array(value.A if isinstance(value, np.matrix) else value, where, in_table)
        if isinstance(value, Set):
            return sorted(self._array(value, where, in_table), key=_set_order)
        if isinstance(value, _TABLES):
            return self._records(value, where)
        if isinstance(value, pd.Series) and _has_labels(value):
            return self._object(value.items(), where, in_table=True)
        if isinstance(value, _COLUMNS + _ARROW_COLUMNS):
            return self._array(value, where, in_table=True)
        if isinstance(value, pa.Scalar):
            return self.convert(value.as_py(), where, in_table)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in dataclasses.fields(value))
            return self._object(((name, getattr(value, name)) for name in names), where, in_table)
        if isinstance(value, bytes | bytearray | memoryview):
            raise _fault(where, "bytes have no JSON form; decode them, or write them to a file")
        kind = type(value).__name__
        raise _fault(where, f"{kind} has no JSON form; give numbers, text, lists or dicts")

    def _array(self, items: Any, where: _Where, in_table: bool) -> list[Any]:
        self._spend(len(items), where)
        return [self.convert(item, (*where, index), in_table) for index, item in enumerate(items)]

    def _object(
        self, items: Iterable[tuple[Any, Any]], where: _Where, in_table: bool
    ) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, item in items:
            name = self._key(key, where, in_table)
            if name in result:
                raise _fault(where, f"two keys or columns are both {name[:80]!r} as text")
            result[name] = self.convert(item, (*where, name), in_table)
        return result

    def _key(self, key: Any, where: _Where, in_table: bool) -> str:
        converted = self.convert(key, where, in_table)
        if isinstance(converted, list | dict):
            raise _fault(where, f"a {type(key).__name__} cannot be a key or a column's name")
        return converted if isinstance(converted, str) else json.dumps(converted)

    def _records(self, table: Any, where: _Where) -> list[dict[str, Any]]:
        if len(where) + 1 >= MAX_DEPTH:
            raise _fault(where[:3], f"nested more than {MAX_DEPTH} deep")
        self._spend(2 * math.prod(table.shape), where)
        if isinstance(table, pd.DataFrame):
            table = with_labels_as_columns(table)
            names, rows = list(table.columns), table.itertuples(index=False, name=None)
        elif isinstance(table, pl.DataFrame):
            names, rows = table.columns, table.iter_rows()
        else:
            names, rows = table.column_names, zip(*table.columns, strict=True)
        return [
            self._object(zip(names, row, strict=True), (*where, index), in_table=True)
            for index, row in enumerate(rows)
        ]

    def _file_name(self, path: PurePath, where: _Where) -> str:
        # The last part is left unresolved, because an input is a link out of the folder.
        named = Path(os.path.realpath(path.parent), path.name)
        if path.name == ".." or not named.is_relative_to(self._folder):
            raise _fault(where, f"{path} is outside the working folder")
        return str(named.relative_to(self._folder))

    def _spend(self, size: int, where: _Where) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _too_large(where[:1])


def _text(value: str, where: _Where) -> str:
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        raise _fault(where, "the text holds a lone surrogate, which is not Unicode") from None


def _time(value: Any, where: _Where) -> str | None:
    if isinstance(value, np.datetime64 | np.timedelta64) and np.isnat(value):
        return None
    if isinstance(value, np.datetime64):
        return str(value)
    if not isinstance(value, dt.timedelta | np.timedelta64):
        return str(value.isoformat())
    try:
        duration = pd.Timedelta(value)
    except (ValueError, OverflowError):
        raise _fault(where, "the duration has no fixed length; give a number") from None
    return f"{'-' if duration < pd.Timedelta(0) else ''}{abs(duration).isoformat()}"


def _number(value: Any, where: _Where, in_table: bool) -> int | float | None:
    if isinstance(value, int | np.integer):
        if abs(int(value)) >= _INTEGER_LIMIT:
            raise _fault(where, f"the integer has over {_MAX_DIGITS} digits; give it as text")
        return int(value)
    if isinstance(value, Fraction):
        return _exact(value, where)
    if isinstance(value, Decimal | np.longdouble):
        value = Decimal(str(value))
        if value.is_finite():
            return _exact(value, where)
        value = math.nan if value.is_nan() else value
    number = float(value)
    if math.isfinite(number):
        return number
    if math.isnan(number) and in_table:
        return None
    kind = "NaN" if math.isnan(number) else "infinity"
    raise _fault(where, f"{kind} is not a JSON number; fix the calculation, or give None")


def _exact(value: Decimal | Fraction, where: _Where) -> int | float:
    if -_INTEGER_LIMIT < value < _INTEGER_LIMIT and value == int(value):
        return int(value)
    if -1e308 < value < 1e308 and type(value)(repr(float(value))) == value:
        return float(value)
    raise _fault(
        where,
        f"a JSON number cannot hold this {type(value).__name__} exactly; "
        "round it, or give float(value) or str(value)",
    )


def with_labels_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """After a groupby, the index holds the keys. A level that only repeats a column is left out."""
    index = frame.index
    if not _is_meaningful(index):
        return frame

    def is_repeated(level: int, name: Any) -> bool:
        columns = (column for heading, column in frame.items() if heading == name)
        return any(index.get_level_values(level).equals(pd.Index(each)) for each in columns)

    levels = [level for level, name in enumerate(index.names) if not is_repeated(level, name)]
    return frame.reset_index(levels, allow_duplicates=True) if levels else frame


def _is_meaningful(index: Any) -> bool:
    """Unnamed integers are row numbers, perhaps left over from filtering or sorting."""
    named = any(name is not None for name in index.names)
    return named or (len(index) > 0 and not pd.api.types.is_integer_dtype(index.dtype))


def _has_labels(series: Any) -> bool:
    """A column keeps its name when filtered. A nameless one, as from `df.sum()`, has real keys."""
    numbered = series.index.equals(pd.RangeIndex(len(series)))
    return _is_meaningful(series.index) or (series.name is None and not numbered)


def _set_order(item: Any) -> tuple[int, Any]:
    if isinstance(item, int | float):
        return 0, item
    if isinstance(item, str):
        return 1, item
    if isinstance(item, list):
        return 2, [_set_order(part) for part in item]
    return 3, json.dumps(item)


def _too_large(where: _Where) -> SubmitError:
    limit = MAX_VALUE_BYTES // 2**20
    return _fault(where, f"over {limit} MiB as JSON; write the data to a file and give its name")


def _fault(where: _Where, reason: str) -> SubmitError:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in where)
    return SubmitError(f"{path.removeprefix('.') or 'payload'}: {reason}.")
