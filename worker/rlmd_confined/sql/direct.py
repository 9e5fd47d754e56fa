"""Letting DuckDB read a local Delta table's Parquet files itself, which is several times quicker.

Wherever that could give other rows than deltalake's scan, the answer is None.
"""

import re
from typing import Any

from rlmd_formats.sql_quoting import identifier, literal

from .pushdown import Needs
from .tables import Delta

_PARTITION_TYPES = {
    "byte": "TINYINT",
    "short": "SMALLINT",
    "integer": "INTEGER",
    "long": "BIGINT",
    "string": "VARCHAR",
    "date": "DATE",
    "boolean": "BOOLEAN",
}
_TYPES = _PARTITION_TYPES | {
    "float": "FLOAT",
    "double": "DOUBLE",
    "binary": "BLOB",
    "timestamp": "TIMESTAMPTZ",
    "timestamp_ntz": "TIMESTAMP",
}
# Parquet's statistics leave NaN out, so DuckDB would skip rows that `x > 1` or `x <> 1` keeps.
_OPTIONS = "hive_partitioning = false, can_have_nan = true"
_GLOB = re.compile(r"[*?\[]")


def direct_scan(table: Delta, needs: Needs) -> str | None:
    """A SELECT of the needed columns, from the files whose statistics allow a match."""
    if not table.uri.startswith("/") or table.column_mapping not in ("none", "name"):
        return None
    if not all(_is_plain(table, column) for column in needs.columns):
        return None
    files = table.files(needs.predicate)
    if not files or any(
        _GLOB.search(path) or file["deletion_vector"] for path, file in files.items()
    ):
        return None
    # With a schema, a column that was added after a file was written is null in it.
    stored, selected = [], []
    for number, column in enumerate(needs.columns):
        kind = _TYPES.get(table.types[column], table.types[column])
        if column in table.partitions:
            value = _by_file([file["partition"][column] for file in files.values()], kind)
        else:
            value = f"c{number}"
            stored.append(_field(table.stored_names[column], value, kind))
        selected.append(f"{value} AS {identifier(column)}")
    schema = ", ".join(stored) or _field("rlmd no column", "nothing", "BOOLEAN")
    paths = ", ".join(map(literal, files))
    source = f"read_parquet([{paths}], {_OPTIONS}, schema = MAP {{{schema}}})"
    return f"SELECT {', '.join(selected)} FROM {source}"


def _is_plain(table: Delta, column: str) -> bool:
    kind = table.types[column]
    if column in table.partitions:
        return kind in _PARTITION_TYPES
    return kind in _TYPES or kind.startswith("decimal(")


def _field(stored_name: str, name: str, kind: str) -> str:
    return f"{literal(stored_name)}: {{name: '{name}', type: '{kind}', default_value: NULL}}"


def _by_file(values: list[Any], kind: str) -> str:
    """A partition's value comes from the log, as folders may be named in any way."""
    literals = ["NULL" if value is None else literal(str(value)) for value in values]
    if len(set(literals)) == 1:
        return f"{literals[0]}::{kind}"
    return f"([{', '.join(literals)}]::{kind}[])[file_index::BIGINT + 1]"
