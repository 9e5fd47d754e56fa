"""Refusing a lakehouse or database in which a column with no mask repeats a masked one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from rlmd.errors import HostError, SourceError
from rlmd_worker.masking.files import Masked
from rlmd_worker.masking.lakehouse import MAX_TABLES
from rlmd_worker.processes.queries import DatabaseTable
from rlmd_worker.sources.connections import SourceContext
from rlmd_worker.sources.database import Database
from rlmd_worker.sources.lakehouse import Lakehouse

FIRST_ROWS = 500


def search_lakehouse(lakehouse: Lakehouse, masked: Masked, context: SourceContext) -> None:
    def copy(name: str, into: Path) -> None:
        tables = {"sampled": lakehouse.table(name, context.stop)[0]}
        context.queries.run(f"FROM sampled LIMIT {FIRST_ROWS}", tables, context.stop, into)

    _search([entry.name for entry in lakehouse.catalog.of_kind("table")], copy, masked)


def search_database(
    database: Database, tables: Sequence[DatabaseTable], masked: Masked, context: SourceContext
) -> None:
    by_name = {table.name: table for table in tables if table.columns}

    def copy(name: str, into: Path) -> None:
        database.copy_first_rows(by_name[name], FIRST_ROWS, into, context.stop)

    _search(list(by_name), copy, masked)


def _search(names: list[str], copy: Callable[[str, Path], None], masked: Masked) -> None:
    results = {}
    for name in names[:MAX_TABLES]:
        with suppress(HostError):  # One table that cannot be read must not bar the others.
            copy(name, result := masked.vault.new_path())
            results[name] = result
    reasons = masked.vault.search_results(list(results.values()), masked.mask)
    for name, reason in zip(results, reasons, strict=True):
        if reason:
            raise SourceError(f"{name} cannot be masked. {reason}")
