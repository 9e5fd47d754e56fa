"""SQLite and DuckDB files, which are opened read-only."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pandas as pd

from rlmd_formats.sql_quoting import identifier, literal

from . import parquet
from .header import distinct_names
from .parts import PREVIEWED_ROWS, Part
from .reading import Notes, Options, Reading, TableError
from .sheets import type_values

# Parquet would round these, or hold them as bytes.
_CASTS = {"HUGEINT": "DECIMAL(38, 0)", "UHUGEINT": "VARCHAR", "UUID": "VARCHAR"}
_CASTS |= {"INTERVAL": "VARCHAR"}


@dataclass
class _SqliteTable(Part):
    """Any column of SQLite's can hold any type, and dates are text, so values decide the types."""

    path: Path
    name: str

    def read(self, sample: bool, options: Options) -> Reading:
        source = identifier(self.name)
        with _sqlite(self.path) as database:
            found = database.execute(f"SELECT * FROM {source}{_limit(sample)}")
            rows, notes = found.fetchall(), Notes()
            names = distinct_names([column[0] for column in found.description], notes)
            total = len(rows)
            if sample:
                [total] = database.execute(f"SELECT count(*) FROM {source}").fetchone()
        columns = {name: [row[at] for row in rows] for at, name in enumerate(names)}
        return Reading(
            _typed(columns, notes, options.decimal),
            notes,
            total > len(rows),
            total,
            estimated=False,
        )


@dataclass
class _DuckdbTable(Part):
    """It goes by way of Parquet, so that its types are converted as that format's are."""

    path: Path
    source: str

    def read(self, sample: bool, options: Options) -> Reading:
        with TemporaryDirectory() as folder, _duckdb(self.path, folder) as database:
            copy = Path(folder, "table.parquet")
            described = database.execute(f"DESCRIBE {self.source}").fetchall()
            columns = ", ".join(
                f"{identifier(name)}::{_CASTS[kind]} AS {identifier(name)}"
                if kind in _CASTS
                else identifier(name)
                for name, kind, *_ in described
            )
            query = f"SELECT {columns} FROM {self.source}{_limit(sample)}"
            database.sql(query).write_parquet(str(copy))
            reading = parquet.read(copy, False)
            if not sample:
                return reading
            [(total,)] = database.execute(f"SELECT count(*) FROM {self.source}").fetchall()
        return replace(reading, sampled=total > len(reading.frame), total_rows=total)


def sqlite_parts(path: Path) -> dict[str, Part]:
    with _sqlite(path) as database:
        names = database.execute(
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
            "AND name NOT GLOB 'sqlite_*' ORDER BY type, rowid"
        )
        return {name: _SqliteTable(path, name) for (name,) in names}


def duckdb_parts(path: Path) -> dict[str, Part]:
    with TemporaryDirectory() as folder, _duckdb(path, folder) as database:
        found = database.execute(
            "SELECT table_schema, table_name FROM information_schema.tables "
            "WHERE table_catalog = current_database() ORDER BY table_type, 1, 2"
        ).fetchall()
    return {
        name if schema == "main" else f"{schema}.{name}": _DuckdbTable(
            path, identifier("input", schema, name)
        )
        for schema, name in found
    }


@contextmanager
def _sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    """Makes no lock files. Recent changes may lie in a log beside the file."""
    log = Path(f"{path.resolve()}-wal")
    has_log = log.exists() and log.stat().st_size > 0  # SQLite would delete a writer's empty one.
    address = f"{path.resolve().as_uri()}?mode=ro&{'vfs=unix-none' if has_log else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("PRAGMA locking_mode = exclusive")  # The log's index stays in memory.
            yield database
    except sqlite3.Error as error:
        raise TableError(f"SQLite cannot read it: {error}") from None


@contextmanager
def _duckdb(path: Path, folder: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """Its views can reach no other file than those in `folder`."""
    file = literal(str(path.resolve()))
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute(f"ATTACH {file} AS input (TYPE duckdb, READ_ONLY); USE input")
            database.execute("SET allowed_directories = ?", [[folder]])
            database.execute("SET enable_external_access = false")
            yield database
    except duckdb.OutOfMemoryException as error:
        raise MemoryError(str(error)) from None
    except duckdb.Error as error:
        raise TableError(f"DuckDB cannot read it: {error}") from None


def _typed(columns: dict[str, list[Any]], notes: Notes, decimal: str | None) -> pd.DataFrame:
    typed = {name: pd.Series(values) for name, values in columns.items() if _are_typed(values)}
    typed |= type_values(
        {name: columns[name] for name in columns if name not in typed}, notes, decimal
    )
    return pd.DataFrame({name: typed[name] for name in columns})


def _are_typed(values: list[Any]) -> bool:
    kinds = set(map(type, values))
    return bytes in kinds or kinds in ({int}, {float}, {float, type(None)}, set())


def _limit(sample: bool) -> str:
    return f" LIMIT {PREVIEWED_ROWS}" if sample else ""
