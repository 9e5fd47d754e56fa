"""A lakehouse under a mask."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rlmd.contract.events import HostCalled
from rlmd.contract.lakehouses import LakehouseHandle
from rlmd.contract.masks import Action
from rlmd.contract.results import FileFacts
from rlmd.contract.sources import FileSource, Source, TableSource
from rlmd.errors import HostError, SourceError
from rlmd_formats.masking import Masker
from rlmd_formats.sql_quoting import identifier
from rlmd_worker.engine.host_functions import HostCall, HostFunction, HostResult
from rlmd_worker.engine.ports import Stop
from rlmd_worker.masking.files import Masked
from rlmd_worker.masking.vault import Made
from rlmd_worker.processes.queries import DeltaSource, TableFacts
from rlmd_worker.sources.connections import Description, SourceContext
from rlmd_worker.sources.lakehouse import Lakehouse
from rlmd_worker.sources.lakehouse.catalog import Catalog, Entry

MAX_TABLES = 200
_UNREADABLE = "It could not be read when the run began, so its masked columns are not known."
_FIELD = re.compile(r'(?:STRUCT\(|, )("(?:[^"]|"")+"|\w+) ')


class LakehouseSurvey:
    """A lakehouse's masked columns and files, found once for a run and its children."""

    def __init__(self, real: Lakehouse, masked: Masked, context: SourceContext, task: str) -> None:
        self.real, self.masked = real, masked
        self.actions: dict[str, dict[str, Action]] = {}
        """By the name of each table that can be read."""
        self._lock = threading.Lock()
        self._learn_tables(context)
        samples = real.copies_to_index(task, context.stop)
        masked.add_files({name: Made(path, facts) for name, (facts, path) in samples.items()})
        self.samples = list(samples)
        self._by_hash = {(f.sha256, path.name): name for name, (f, path) in samples.items()}

    @cached_property
    def catalog(self) -> Catalog:
        """Without the entries whose very names hold a masked value."""
        entries = self.real.catalog.entries
        hidden = self.masked.vault.hide([entry.name for entry in entries], exactly=True)
        kept = [
            entry
            for entry, name in zip(entries, hidden, strict=True)
            if name == entry.name and not self.masked.is_of_a_masked_table(name)
        ]
        return Catalog(kept, self.real.catalog.has_more_files)

    def _learn_tables(self, context: SourceContext) -> None:
        masked, stop, results = self.masked, context.stop, []
        tables = self.real.catalog.of_kind("table")
        if len(tables) > MAX_TABLES:
            raise SourceError(f"A mask covers {MAX_TABLES} tables. Choose some with `tables`.")
        for entry, facts in self.real.columns(tables, stop).items():
            if isinstance(facts, HostError):
                continue
            actions = self.actions[entry.name] = self._actions(facts)
            masked.columns |= {f"{entry.name}.{name}": each for name, each in actions.items()}
            for name in (name for name in actions if not _is_nested(facts.columns[name])):
                results.append(masked.vault.new_path())
                sql = f"SELECT DISTINCT {identifier(name)} FROM masked ORDER BY 1"
                try:
                    table = self.real.table(entry.name, stop)[0]
                    context.queries.run(sql, {"masked": table}, stop, results[-1])
                except HostError as error:
                    raise SourceError(f"{entry.name}.{name} cannot be read: {error}") from None
        if results:
            masked.vault.learn(results, masked.mask, masked.columns.values())

    def _actions(self, facts: TableFacts) -> dict[str, Action]:
        masker, actions = Masker(self.masked.mask), dict[str, Action]()
        for name, kind in facts.columns.items():
            names = [name, *(_FIELD.findall(kind) if _is_nested(kind) else ())]
            if matched := [pattern for each in names for pattern in masker.matching(each)]:
                self.masked.matched.update(matched)
                is_kept = masker.action(name) == "token" and not _is_nested(kind)
                actions[name] = "token" if is_kept else "drop"
        return actions

    def place(self, fetched: str, sources: list[Source], folder: Path) -> None:
        """Puts into `folder` what a sandbox may see of a file that the real lakehouse fetched."""
        [source] = (each for each in sources if isinstance(each, FileSource))
        original, masked = Path(self.real.binding["folder"], fetched), self.masked
        with self._lock:
            name = self._by_hash.setdefault((source.sha256, source.name), fetched)
            if name not in masked.files and name not in masked.refusals:
                masked.add_files({name: Made(original, source)})
                masked.search_for_values()
            if name in masked.refusals:
                raise HostError(f"That file cannot be masked. {masked.refusals[name]}")
            masked.link(name, folder / fetched)


class MaskedLakehouse(Lakehouse):
    """Its queries' processes replace masked columns as they read, and its files are copies."""

    def __init__(
        self, handle: LakehouseHandle, context: SourceContext, survey: LakehouseSurvey
    ) -> None:
        super().__init__(handle, context)
        self._survey, self._listed = survey, survey.catalog
        self.functions["fetch"] = HostFunction(self._fetch, self._restore, read_only=True)

    def describe(self, task: str) -> Description:
        """Every table whose values were learnt is pinned in the log, shown or not."""
        described, actions = super().describe(task), self._survey.actions
        learnt = [entry for entry in self.catalog.of_kind("table") if actions.get(entry.name)]
        pins = [pin for pin in map(self._versions.record, learnt) if pin not in described.sources]
        return replace(described, sources=[*described.sources, *pins])

    def table(self, name: str, stop: Stop) -> tuple[DeltaSource, TableSource]:
        entry, masked = self.catalog.get(name, "table"), self._survey.masked
        if entry.name not in self._survey.actions:
            raise HostError(f"The table {entry.name} cannot be read. {_UNREADABLE}")
        table, source = super().table(name, stop)
        if self._survey.actions[entry.name]:
            return replace(table, mask=masked.for_queries), source
        return table, source

    def copies_to_index(self, text: str, stop: Stop) -> dict[str, tuple[FileFacts, Path]]:
        masked, copies = self._survey.masked, {}
        for number, name in enumerate(self._survey.samples):
            if name in masked.files:
                path = self._context.folder / f"indexed/{number}" / masked.files[name].facts.name
                copies[name] = masked.link(name, path), path
        return copies

    def _inspect(self, entries: Sequence[Entry], stop: Stop) -> Sequence[TableFacts | HostError]:
        return list(map(self._as_masked, entries, super()._inspect(entries, stop)))

    def _as_masked(self, entry: Entry, facts: TableFacts | HostError) -> TableFacts | HostError:
        actions = self._survey.actions.get(entry.name)
        if actions is None or isinstance(facts, HostError):
            return HostError(_UNREADABLE)
        columns = {
            name: "VARCHAR" if name in actions else kind
            for name, kind in facts.columns.items()
            if actions.get(name) != "drop"
        }
        partitions = [name for name in facts.partitioned_by if name not in actions]
        return replace(facts, columns=columns, partitioned_by=partitions)

    def _fetch(self, call: HostCall) -> HostResult:
        result = self._survey.real.functions["fetch"].call(call)
        self._survey.place(result.value, result.sources, self._context.folder)
        return result

    def _restore(self, logged: HostCalled) -> None:
        if restore := self._survey.real.functions["fetch"].restore:
            restore(logged)
        self._survey.place(logged.value, logged.sources, self._context.folder)


def _is_nested(kind: str) -> bool:
    return kind.startswith(("STRUCT", "MAP")) or kind.endswith("]")
