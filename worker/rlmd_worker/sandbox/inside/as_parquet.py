"""A file or a JSON value as a Parquet table, for SQL checks."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .tables import read_table


def write_table(value: Any = None, path: str | None = None, sheet: str | None = None) -> None:
    if path is not None:
        table = pa.Table.from_pandas(read_table(Path(path), sheet), preserve_index=False)
    else:
        table = _from_json(value)
    pq.write_table(table, "table.parquet")


def _from_json(value: Any) -> pa.Table:
    """Records give their columns; an object gives `key` and `value`; anything else, `value`."""
    if isinstance(value, dict):
        keys = pa.array(list(value), pa.string())
        return pa.table({"key": keys, "value": _column(list(value.values()))})
    rows = value if isinstance(value, list) else [value]
    if rows and all(isinstance(row, dict) for row in rows) and any(rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: _column([row.get(name) for row in rows]) for name in names})
    return pa.table({"value": _column([None if row == {} else row for row in rows])})


def _column(values: list[Any]) -> pa.Array:
    # With nothing to go by, a number: that is what checks sum and compare.
    return pa.array(values, None if any(v is not None for v in values) else pa.float64())
