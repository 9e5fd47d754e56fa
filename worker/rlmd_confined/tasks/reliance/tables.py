"""The tables in a run's inputs, each able to count its values wherever it is kept."""

import datetime
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from rlmd_confined.cell.host import CallError
from rlmd_confined.names.bindings import materialise
from rlmd_formats import registry
from rlmd_formats.sql_quoting import identifier, literal
from rlmd_formats.tables import TableError, read_tables
from rlmd_formats.tables.reading import Notes

from .clues import Clues
from .facts import KEY_SEPARATOR, Counts
from .traits import Spread, padded

LARGE_BYTES = 128 * 2**20
"""A script may have queried a larger file without ever holding it in memory."""
MOST_VALUES = 2_000_000
KEYS = "keys"
"""The one column of an input that is a dict of plain values."""
_DAX_COLUMN = re.compile(r"(?:'([^'\[\]]+)'|(\w+))\[([^\[\]']+)\]")

Tally = Callable[[list[str]], pd.DataFrame]
"""Each combination of these columns' values, and lastly its number of rows."""


class Uncounted(Exception):
    """A column's values cannot be counted."""


@dataclass
class Table:
    """One table of one input."""

    input: str
    name: str | None
    """Set only if the script picks it by that name."""
    columns: list[str]
    tally: Tally
    measures: set[str] = field(default_factory=set)
    """Columns that are known to hold fractions, and so neither codes nor keys."""
    notes: list[str] = field(default_factory=list)
    spreads: Mapping[str, Callable[[], Spread]] = field(default_factory=dict)
    """For each column of numbers."""
    padded: set[str] = field(default_factory=set)
    """Values that the file has with spaces around them, if the script would see those."""
    is_file: bool = False
    has_rows: bool = True
    """False where only the distinct values can be had."""


def counted(tables: list[Table], names: tuple[str, ...]) -> tuple[Counts, str]:
    """The values over all the tables, and whether they are `text`, `date`, `whole` or `other`."""
    counts, kinds = Counter[str](), set()
    for table in tables:
        try:
            tally = table.tally(list(names))
        except (CallError, duckdb.Error, TypeError) as error:  # Lists cannot be grouped.
            raise Uncounted(str(error)[:200]) from None
        for *values, rows in tally.itertuples(index=False, name=None):
            spelled = list(map(_spelled, values))
            counts[KEY_SEPARATOR.join(text for text, _ in spelled)] += int(rows)
            kinds.add(spelled[0][1])
    kinds.discard("blank")
    return counts, "text" if "text" in kinds else kinds.pop() if len(kinds) == 1 else "other"


def _spelled(value: Any) -> tuple[str, str]:
    if isinstance(value, str):
        return value, "text"
    if pd.isna(value) is True:
        return "", "blank"
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00"), "date"
    is_number = pd.api.types.is_number(value) or isinstance(value, Decimal)
    if is_number and not pd.api.types.is_bool(value) and float(value).is_integer():
        return str(int(value)), "whole"
    return str(value), "other"


def tables_of(inputs: dict[str, Any], clues: Clues, files: dict[str, list[str]]) -> list[Table]:
    """`files` names, for each folder, those that the script may read."""
    found: list[Table] = []
    for name, value in materialise(inputs).items():
        if clues.names(name):
            found += _tables_in(value, name, name, clues, files)
    return found


def _tables_in(
    value: Any, where: str, group: str, clues: Clues, files: dict[str, list[str]]
) -> Iterator[Table]:
    """What a script only loops over is one `group`, whose tables are told apart by layout."""
    if isinstance(value, Path):
        for name in files.get(where, [""]):
            picked = name if name and Path(name).name in clues.code else None
            yield from _file_tables(value / name, group, picked, clues)
    elif isinstance(value, list | dict):
        yield from _json_tables(value, where, group, clues, files)
    elif "dax" in dir(value):
        yield from _model_tables(value, group, clues)
    elif "query" in dir(value):
        yield from _source_tables(value, group, clues)


def _json_tables(
    value: Any, where: str, group: str, clues: Clues, files: dict[str, list[str]]
) -> Iterator[Table]:
    items = list(value.items() if isinstance(value, dict) else enumerate(value))
    if isinstance(value, dict) and all(_is_plain(item) for _, item in items):
        yield _frame_table(pd.DataFrame({KEYS: list(value)}), group, None)
    elif all(isinstance(item, dict) and all(map(_is_plain, item.values())) for _, item in items):
        yield _frame_table(pd.DataFrame([item for _, item in items]), group, None)
    else:
        for step, item in items:
            if not _is_plain(item):
                at = f"{where}[{step!r}]"
                yield from _tables_in(item, at, at if at in clues.code else group, clues, files)


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float)


def _file_tables(path: Path, group: str, picked: str | None, clues: Clues) -> Iterator[Table]:
    entry = registry.format_of_file(path)
    if not entry.may_hold_tables:
        return
    is_delimited = entry.table == registry.READ_DELIMITED
    if (is_delimited or entry is registry.PARQUET) and path.stat().st_size > LARGE_BYTES:
        reader = "read_parquet" if entry is registry.PARQUET else "read_csv"
        source = f"{reader}({literal(str(path))})"
        table = _sql_table(lambda sql: duckdb.execute(sql).df(), source, group, picked)
        yield replace(table, is_file=True)
        return
    frames: dict[str, pd.DataFrame] = {}
    with suppress(TableError):  # The script does not read it as a table either.
        frames = read_tables(path, Notes())
    # A script that names some of the sheets reads those. Any other may read them all.
    named = [name for name in frames if len(frames) > 1 and _picks(clues, name, entry)]
    sees_spaces = clues.reads_untidied and not clues.strips
    spaced = padded(path.read_bytes()) if sees_spaces and is_delimited else set()
    for name in named or frames:
        part = "/".join(filter(None, [picked, name if named else None]))
        yield replace(_frame_table(frames[name], group, part or None), is_file=True, padded=spaced)


def _picks(clues: Clues, name: str, entry: registry.Format) -> bool:
    if entry in (registry.SQLITE, registry.DUCKDB):
        return clues.names(name)
    return name.partition("/")[0] in clues.texts and not re.search(
        r"\.table\(\d*\)|\.(items|values)\(\)|\.active\b|worksheets", clues.code
    )


def _frame_table(frame: pd.DataFrame, group: str, name: str | None) -> Table:
    notes, frame = frame.attrs.get("notes", []), frame.rename(columns=str)
    frame.attrs = {}  # pandas copies them at every step.

    def tally(names: list[str]) -> pd.DataFrame:
        rows = frame.groupby(names, dropna=False, observed=True, sort=False).size()
        return (
            rows.index.to_frame(index=False)
            .set_axis(range(len(names)), axis=1)
            .assign(n=rows.values)
        )

    def spread(name: str) -> Spread:
        values = frame[name].dropna().astype(float)
        sizes = values[values != 0].abs()
        return Spread(len(sizes), (values < 0).sum(), (sizes > 1).sum(), (sizes < 1).sum())

    spreads = {name: partial(spread, name) for name in _of_numbers(frame)}
    floats = frame.select_dtypes("float")
    measures = {column for column in floats if (floats[column].dropna() % 1 != 0).any()}
    return Table(group, name, list(frame.columns), tally, measures, notes, spreads)


def _of_numbers(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes("number", exclude="timedelta"))


def _source_tables(source: Any, group: str, clues: Clues) -> Iterator[Table]:
    is_lakehouse = "fetch" in dir(source)
    for entry in source.list_sources():
        name = entry["name"]
        if entry["kind"] != "table":
            if name in clues.texts:
                yield from _file_tables(source.fetch(name), group, name, clues)
        elif clues.names(name.rpartition(".")[2].strip('"')):
            query = partial(source.query, sources={"t": name}) if is_lakehouse else source.query
            written = "t" if is_lakehouse else name  # A database lists its names with their quotes.
            with suppress(CallError):  # A word in the script only happens to be its name.
                yield _sql_table(query, written, group, name)


def _sql_table(
    query: Callable[[str], pd.DataFrame], source: str, group: str, name: str | None
) -> Table:
    """Only in SQL that every dialect takes."""

    def tally(names: list[str]) -> pd.DataFrame:
        listed = ", ".join(map(identifier, names))
        grouped = f"SELECT {listed}, COUNT(*) AS rlmd_rows FROM {source} GROUP BY {listed}"
        if query(f"SELECT COUNT(*) AS n FROM ({grouped}) AS g").iat[0, 0] > MOST_VALUES:
            raise Uncounted(f"It has over {MOST_VALUES:,} different values.")
        return query(grouped)

    def spread(column: str) -> Spread:
        tests = ("{0} <> 0", "{0} < 0", "ABS({0}) > 1", "{0} <> 0 AND ABS({0}) < 1")
        counts = ", ".join(
            f"COUNT(CASE WHEN {test.format(column)} THEN 1 END) AS n{number}"
            for number, test in enumerate(tests)
        )
        try:
            return Spread(*map(int, query(f"SELECT {counts} FROM {source}").iloc[0]))
        except (CallError, duckdb.Error) as error:
            raise Uncounted(str(error)[:200]) from None

    empty = query(f"SELECT * FROM {source} WHERE 1 = 0")
    spreads = {each: partial(spread, identifier(each)) for each in _of_numbers(empty)}
    measures = set(empty.select_dtypes("float"))
    return Table(group, name, list(empty.columns), tally, measures, spreads=spreads)


def _model_tables(model: Any, group: str, clues: Clues) -> Iterator[Table]:
    columns: dict[str, set[str]] = {}
    for quoted, bare, column in (
        each for text in clues.texts for each in _DAX_COLUMN.findall(text)
    ):
        columns.setdefault(quoted or bare, set()).add(column)

    def tally(table: str, names: list[str]) -> pd.DataFrame:
        values = model.dax(f"EVALUATE SUMMARIZECOLUMNS('{table}'[{names[0]}])")
        return values.assign(n=2)  # Each is taken to recur, as the categories of a model do.

    for table, names in sorted(columns.items()):
        # Only those that it filters on, since each one takes a request.
        wanted = [
            name for name in sorted(names) if clues.comparisons(name) or "filters" in clues.code
        ]
        yield Table(group, table, wanted, partial(tally, table), has_rows=False)
