"""A database under a mask. No statement of the model's reaches it: DuckDB runs them on copies."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rlmd.contract.databases import DatabaseHandle
from rlmd.contract.sources import Source
from rlmd.errors import HostError, SourceError
from rlmd_formats.masking import Masker
from rlmd_worker.engine.ports import Stop
from rlmd_worker.masking.files import Masked
from rlmd_worker.processes.queries import DatabaseColumn, DatabaseTable, ResultSource
from rlmd_worker.sources.connections import SourceContext
from rlmd_worker.sources.database import Database
from rlmd_worker.sources.lakehouse.connection import MAX_TABLES_IN_QUERY


class DatabaseSurvey:
    """A database's masked columns, found once for a run and its children."""

    def __init__(self, real: Database, masked: Masked, context: SourceContext) -> None:
        self.real, self.masked, self._stop = real, masked, context.stop
        self._masker = Masker(masked.mask)
        self.stored: list[DatabaseTable] = []
        self.tables: list[DatabaseTable] = []
        """As the model sees them. With none, the mask matches nothing in this database."""
        all_tables = real.tables(context.stop)
        names = {column.name for table in all_tables for column in table.columns}
        masked.matched.update(pattern for name in names for pattern in self._masker.matching(name))
        if not masked.matched:
            return
        # A view or a computed column can give a masked column's values under any name.
        derived = real.derived_columns(context.stop)
        for table in all_tables:
            kept = [c for c in table.columns if (*table.parts, c.name) not in derived]
            self.stored.append(replace(table, columns=kept))
            if shown := [self._shown(c) for c in kept if self._masker.action(c.name) != "drop"]:
                self.tables.append(replace(table, columns=shown))
            for column in table.columns:
                if action := self._masker.action(column.name):
                    is_kept = action == "token" and column in kept
                    masked.columns[f"{table.name}.{column.name}"] = "token" if is_kept else "drop"
        if not self.tables:
            raise SourceError("Views are left out under a mask, and it has no other table.")
        self._learn()
        masked.vault.catch_ups.append(self._learn)

    def _shown(self, column: DatabaseColumn) -> DatabaseColumn:
        return column._replace(type="text") if self._masker.action(column.name) else column

    def _learn(self) -> None:
        """Without DISTINCT, as a collation may take values for equal that get two stand-ins."""
        vault, results = self.masked.vault, []
        for table in self.stored:
            if columns := [each for each in table.columns if self._masker.action(each.name)]:
                results.append(vault.new_path())
                try:
                    self.real.copy(table, columns, results[-1], self._stop)
                except HostError as error:
                    raise SourceError(f"{table.name} cannot be read: {error}") from None
        vault.learn(results, self.masked.mask, self.masked.columns.values())


class MaskedDatabase(Database):
    """Copies the columns that a query names, and masks them as DuckDB reads the copies."""

    def __init__(
        self, handle: DatabaseHandle, context: SourceContext, survey: DatabaseSurvey
    ) -> None:
        super().__init__(handle, context)
        self._survey, self._listed = survey, survey.tables

    @property
    def dialect(self) -> str:
        return "duckdb"

    def _run(self, sql: str, into: Path, stop: Stop) -> list[Source]:
        queries, mask = self._context.queries, self._survey.masked.for_queries
        names = {name.lower() for name in queries.table_names(sql, stop)}
        if len(names) > MAX_TABLES_IN_QUERY:
            raise HostError(f"A query may read {MAX_TABLES_IN_QUERY} tables.")
        sources, copies = [], {}
        with ExitStack() as drafts:
            for name in sorted(names):
                table, columns = self.needed(name, queries.column_names(sql, name, stop), stop)
                draft = drafts.enter_context(self._copies.draft())
                try:
                    sources += self._survey.real.copy(table, columns, draft, stop)
                except HostError:  # The database's own message may quote a value.
                    raise HostError(
                        f"The columns that the query names could not be copied from {name}. "
                        "Under a mask, they must fit the limits of one result. Name fewer."
                    ) from None
                copies[name] = ResultSource(draft, mask)
            queries.run(sql, copies, stop, into)
        return [each.model_copy(update={"input": self._context.input}) for each in sources]
