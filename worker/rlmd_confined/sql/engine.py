"""Answers one request with a DuckDB that can reach nothing but the tables it is given."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from rlmd_formats.sql_quoting import identifier, literal

from . import Refused
from .direct import direct_scan
from .masked import Masked
from .pushdown import columns_named, needs_of
from .results import BATCH_ROWS, batches_of, write_result
from .statement import Statement, key_of
from .tables import Delta, LocalFile, Rescannable, open_source, reading, reason

_INSPECTING_THREADS = 8
_MOST_HOURS = 2**63 // (3600 * 10**9)  # Arrow counts an interval's time in nanoseconds.
_LOCKED_DOWN = """
    SET threads = {threads};
    SET memory_limit = '{memory_mb}MiB';
    SET max_temp_directory_size = '{spill_mb}MiB';
    SET allowed_directories = [{folders}];
    SET python_enable_replacements = false;
    SET enable_external_access = false;
    SET lock_configuration = true;
"""

Connection = duckdb.DuckDBPyConnection


@cache
def empty_database() -> Connection:
    """Made in the fork server, so without threads. Each child works on its own copy."""
    config: dict[str, Any] = {"threads": 1, "async_threads": 0, "temp_directory": "spill"}
    config |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config=config)
    with database.cursor() as warming:
        warming.execute("SET GLOBAL TimeZone = 'UTC'")
        Statement(warming, "SELECT 1")
        warming.from_arrow(pa.table({"a": [1]})).sum("a").to_arrow_table()
    return database


def warm_up(folder: Path) -> None:
    """A fork pays for each page that it first touches, which is half of a small query's time."""
    file = folder / "warming"
    with empty_database().cursor() as warming:
        warming.sql("SELECT 1 AS n, 'a' AS kind").write_parquet(str(file))
        warming.execute(f"CREATE TEMP VIEW warming AS FROM read_parquet({literal(str(file))})")
        sql = "SELECT kind, count(*), sum(n) FROM warming WHERE n < 2 GROUP BY ALL ORDER BY ALL"
        Statement(warming, sql)
        list(_batches(warming.sql(sql)))
    file.unlink()


def answer(request: dict[str, Any]) -> Any:
    limits = request["limits"]
    try:
        connection = _connect(limits, request["tables"], alone=request["do"] != "run")
        if request["do"] == "inspect":
            return _inspect(connection, request["tables"], request["within_s"])
        statement = Statement(connection, request["sql"])
        if request["do"] == "columns":
            return columns_named(statement, request["name"].lower())
        if request["do"] == "names":
            return list(dict.fromkeys(".".join(name) for name in statement.tables))
        sources = dict(zip(request["names"], request["tables"], strict=True))
        return _run(connection, request["sql"], statement, sources, limits)
    except (duckdb.Error, pa.ArrowException, OSError, MemoryError) as error:
        if isinstance(error, MemoryError) or str(error).startswith("Out of Memory"):
            advice = "Filter earlier, or read fewer columns."
            message = f"The query needs more than {limits['memory_mb']:,} MiB of memory. {advice}"
            raise Refused(message) from None
        raise Refused(str(error)) from None
    except RecursionError:
        raise Refused("The statement is nested too deeply.") from None


def _connect(limits: dict[str, Any], sources: list[Any], alone: bool) -> Connection:
    threads = 1 if alone else int(os.environ["OMP_NUM_THREADS"])
    # DuckDB itself may not open the files of a table that has masked columns.
    tables = (each["uri"] for each in sources if each["format"] == "delta" and not each["mask"])
    local = (uri for uri in tables if uri[0] == "/")
    folders = ", ".join(literal(f"{uri}/") for uri in local)
    settings = _LOCKED_DOWN.format(threads=threads, folders=folders, **limits)
    return empty_database().cursor().execute(settings)


def _inspect(connection: Connection, sources: list[Any], within_s: float) -> list[Any]:
    threads = ThreadPoolExecutor(_INSPECTING_THREADS)
    opening = [threads.submit(Delta, source, with_files=False) for source in sources]
    wait(opening, within_s)
    answers: list[Any] = []
    for each in opening:
        if not each.done():
            answers.append({"error": f"Its log was not read within {within_s:g} s."})
        elif error := each.exception():
            answers.append({"error": reason(error)})
        else:
            table = each.result()
            empty = connection.from_arrow(table.schema.empty_table())
            columns = dict(zip(empty.columns, map(str, empty.types), strict=True))
            facts = {"version": table.version, "table_id": table.id, "columns": columns}
            answers.append(facts | {"partitioned_by": list(table.partitions)})
    return answers


def _run(
    connection: Connection,
    sql: str,
    statement: Statement,
    sources: dict[str, Any],
    limits: dict[str, Any],
) -> dict[str, Any]:
    by_key = {name.lower(): source for name, source in sources.items()}
    if len(by_key) < len(sources):
        raise Refused("Two tables have names that differ only by case.")
    schemas = {}
    for catalog in {name[0].lower() for name in statement.tables if len(name) == 3}:
        connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {identifier(catalog)}")
    for number, name in enumerate(statement.tables):
        written, key = ".".join(name), key_of(name)
        if key not in by_key or len(name) > 3:
            known = ", ".join(sources)[:500] or "none"
            raise Refused(f"{written} is not one of this query's tables ({known}).")
        with reading(written):
            source = by_key[key]
            table = Masked(source) if source["mask"] else open_source(source)
            rows = _scan(connection, statement, key, table, f"rlmd scan {number}")
        _define(connection, name, rows)
        schemas[name] = table.schema
    try:
        return write_result(_batches(_with_exact_intervals(connection.sql(sql))), limits)
    except duckdb.BinderException:
        # DuckDB suggests near columns, and should choose among all of them.
        for number, (name, schema) in enumerate(schemas.items()):
            _define(
                connection,
                name,
                _register(connection, f"rlmd schema {number}", schema.empty_table()),
            )
        connection.sql(sql)
        raise


def _scan(
    connection: Connection,
    statement: Statement,
    key: str,
    table: Delta | LocalFile | Masked,
    hidden: str,
) -> str:
    """A query for what the statement needs of a table."""
    if isinstance(table, LocalFile):
        needs = needs_of(statement, key, table.schema.names, {})
    elif isinstance(table, Masked):
        needs = needs_of(statement, key, table.schema.names, table.types)
    else:
        types = {name: table.types[name] for name in (*table.partitions, *table.types)}
        needs = needs_of(statement, key, table.schema.names, types)
        if direct := direct_scan(table, needs):
            return direct
    return _register(connection, hidden, Rescannable(table, needs))


def _register(connection: Connection, hidden: str, rows: Any) -> str:
    connection.register(hidden, rows)
    return f"FROM {identifier(hidden)}"


def _define(connection: Connection, name: tuple[str, ...], rows: str) -> None:
    """A statement sees each of its tables only through this view."""
    catalogs = "SELECT 1 FROM duckdb_databases() WHERE lower(database_name) = lower(?)"
    # Beside `lake.dbo.a`, the `lake` of `lake.b` is that catalog, and no schema.
    if len(name) == 3 or (len(name) == 2 and not connection.execute(catalogs, name[:1]).fetchall()):
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {identifier(*name[:-1])}")
    connection.execute(f"CREATE OR REPLACE VIEW {identifier(*name)} AS {rows}")


def _with_exact_intervals(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """DuckDB lets too many hours wrap around. A value's text shows them at any depth."""
    if not any("INTERVAL" in str(kind) for kind in relation.types):
        return relation
    columns = []
    for place, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True), 1):
        value = f"#{place}"
        if re.search(r"\bINTERVAL\b", re.sub("'[^']*'", "", str(kind))):
            hours = rf"regexp_extract_all({value}::VARCHAR, '(\d{{7,}}):\d\d:\d\d', 1)::DOUBLE[]"
            advice = "Take its seconds with epoch(), or cast it to text."
            refusal = literal(
                f"{name} holds an interval of {_MOST_HOURS:,} hours or more. {advice}"
            )
            value = f"if(list_max({hours}) >= {_MOST_HOURS}, error({refusal}), {value})"
        columns.append(f"{value} AS {identifier(name)}")
    return relation.project(", ".join(columns))


def _batches(relation: duckdb.DuckDBPyRelation) -> Iterator[pa.RecordBatch]:
    """A sum of integers is a HUGEINT, which Arrow holds as a decimal. Most fit an integer."""
    sums = [index for index, kind in enumerate(relation.types) if str(kind) == "HUGEINT"]
    for batch in batches_of(relation.to_arrow_reader(BATCH_ROWS)):
        for index in sums:
            with suppress(pa.ArrowInvalid):
                narrowed = batch.column(index).cast(pa.int64())
                batch = batch.set_column(index, batch.schema.names[index], narrowed)
        yield batch
