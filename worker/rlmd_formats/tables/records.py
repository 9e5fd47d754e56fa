"""JSON and JSON Lines."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from rlmd_formats.wording import quoted

from .reading import AUTOMATIC, Notes, Options, Reading, TableError, refuse_other_formats
from .sheets import read_cells, type_values
from .source import load

_SPACE = re.compile(r"\s*")
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_LIST_OF_OBJECTS = re.compile(r"\[\s*(?=\{)")
_MOST_EMPTY_CELLS = 20_000_000
_USE_JSON = "Read it with the json module."


def read_lines(path: Path, sample: bool, options: Options = AUTOMATIC) -> Reading:
    return read(path, sample, options, lines=True)


def read(path: Path, sample: bool, options: Options = AUTOMATIC, lines: bool = False) -> Reading:
    refuse_other_formats(path)
    notes = Notes()
    source = load(path, notes, sample, encoding=options.encoding)
    text = source.data.decode()
    try:
        values = _first_values(text) if source.sampled else _values(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise TableError(f"It is not valid JSON: {error.msg} at {place}.") from None
    except (RecursionError, ValueError) as error:
        raise TableError(f"Its JSON cannot be read: {error}.") from None
    one_document = len(values) == 1 and not source.sampled
    if one_document and (not lines or isinstance(values[0], list)):
        values = _rows_of(values[0], notes)
    try:
        if values and all(isinstance(value, list) for value in values):
            frame = read_cells(values, notes, source.sampled, options).frame
        elif options.header is not None:
            raise TableError("Its records name their own fields, so it takes no header.")
        else:
            frame = _frame(values, notes, options.decimal)
    except UnicodeEncodeError:
        raise TableError(f"A string in it holds half a surrogate pair. {_USE_JSON}") from None
    return Reading(frame, notes, source.sampled, round(len(frame) / source.share))


def _values(text: str) -> list[Any]:
    decoder, values, position = json.JSONDecoder(), [], 0
    while (position := _skip(_SPACE, text, position)) < len(text):
        value, position = decoder.raw_decode(text, position)
        values.append(value)
    return values


def _first_values(text: str) -> list[Any]:
    """The whole items at the start of a cut file: its lines, or its first list of objects."""
    decoder = json.JSONDecoder()
    inner = _LIST_OF_OBJECTS.search(text)
    for position in (0, *([inner.end()] if inner else [])):
        values = []
        try:
            while True:
                value, position = decoder.raw_decode(text, _skip(_BETWEEN_ITEMS, text, position))
                values.append(value)
        except json.JSONDecodeError:
            if values:
                return values
    raise TableError(f"No list of records starts in its first megabyte. {_USE_JSON}")


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _rows_of(document: Any, notes: Notes) -> list[Any]:
    if isinstance(document, list):
        return document
    fields = _flat(document) if isinstance(document, dict) else {}
    lists = {key: value for key, value in fields.items() if isinstance(value, list)}
    tables = [key for key, value in lists.items() if value and isinstance(value[0], dict)]
    if len(tables) > 1:
        raise TableError(f"It holds several tables, under {quoted(tables, 10)}. {_USE_JSON}")
    if tables:
        others = [key for key in fields if key != tables[0]]
        read = f"Read the rows under {tables[0]!r}"
        if others:
            notes.warn("fields_left_out", f"{read}; left out: {quoted(others, 10)}")
        else:
            notes.facts.append(read)
        return lists[tables[0]]
    if {"columns", "data"} <= lists.keys():
        return [lists["columns"], *lists["data"]]
    if len(lists) == len(fields) and len({len(value) for value in lists.values()}) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    raise TableError(f"It is not a list of records. {_USE_JSON}")


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        nested = isinstance(value, dict)
        part = _flat(value, f"{prefix}{key}.") if nested else {prefix + key: value}
        if clash := [name for name in part if name in flat]:
            raise TableError(f"Two fields would both be the column {clash[0]!r}. {_USE_JSON}")
        flat |= part
    return flat


def _frame(records: list[Any], notes: Notes, decimal: str | None) -> pd.DataFrame:
    if not records:
        raise TableError("It is empty, so there is no table to read.")
    for index, record in enumerate(records):
        if not isinstance(record, dict):
            raise TableError(f"Item {index + 1} is not an object, so it is no row. {_USE_JSON}")
        if dict in map(type, record.values()):
            records[index] = _flat(record)
    names = list(dict.fromkeys(name for record in records for name in record))
    if len(names) * len(records) - sum(map(len, records)) > _MOST_EMPTY_CELLS:
        raise TableError(f"Its records share few of their {len(names):,} keys. {_USE_JSON}")
    columns = {name: [record.get(name) for record in records] for name in names}
    nested = [name for name in names if list in map(type, columns[name])]
    typed = {name: pd.Series(columns.pop(name), dtype=object) for name in nested}
    typed |= type_values(columns, notes, decimal)
    return pd.DataFrame({name: typed[name] for name in names}, index=range(len(records)))
