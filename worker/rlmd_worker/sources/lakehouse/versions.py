"""The one version of each table that a run sees."""

import threading
from collections.abc import Sequence

from rlmd.contract.locations import Location
from rlmd.contract.sources import TableSource
from rlmd.errors import HostError
from rlmd_worker.ports import Stop
from rlmd_worker.queries import DeltaSource, Queries, TableFacts
from rlmd_worker.sources.connections import Surroundings
from rlmd_worker.sources.lakehouse.catalog import Entry


class Versions:
    """Thread-safe: of two that first touch a table at once, the earlier answer holds for both."""

    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._lock = threading.Lock()
        self._pinned: dict[str, int] = {}

    def pin(self, entry: Entry, stop: Stop) -> tuple[DeltaSource, TableSource]:
        if self._version(entry.location) is None:
            [facts] = self.inspect([entry], stop)
            if isinstance(facts, HostError):
                raise HostError(f"The table {entry.name} cannot be read: {facts}")
        return self._source(entry.location), self.record(entry)

    def inspect(
        self, entries: Sequence[Entry], stop: Stop, within_s: float | None = None
    ) -> list[TableFacts | HostError]:
        """Pins those that can be read. Whoever shows their facts reports their `record`."""
        if not entries:
            return []
        sources = [self._source(entry.location) for entry in entries]
        answers = self._around.shared.get(Queries).inspect(sources, stop, within_s)
        for index, (entry, facts) in enumerate(zip(entries, answers, strict=True)):
            if isinstance(facts, TableFacts) and facts.version != self._version(
                entry.location, facts.version
            ):
                [answers[index]] = self.inspect([entry], stop, within_s)
        return answers

    def record(self, entry: Entry) -> TableSource:
        reference, where = str(entry.location), self._around.input
        version = self._pinned[reference]
        return TableSource(input=where, name=entry.name, reference=reference, version=version)

    def _version(self, location: Location, if_new: int | None = None) -> int | None:
        reference = str(location)
        with self._lock:
            if reference not in self._pinned:
                logged = (
                    source.version
                    for source in self._around.history.sources
                    if isinstance(source, TableSource) and source.reference == reference
                )
                if (version := next(logged, if_new)) is not None:
                    self._pinned[reference] = version
            return self._pinned.get(reference)

    def _source(self, location: Location) -> DeltaSource:
        storage, version = self._around.storage, self._version(location)
        if location.kind != "local":
            return DeltaSource(str(location), version, storage.delta_options(location))
        # The query's process may read all that is in the folder.
        inside = [p for p in self._around.settings.private_paths if location.path in p.parents]
        if not all(map(storage.roots.allows, [location.path.resolve(), *inside])):
            raise HostError(f"{location.name} leads outside your roots.")
        return DeltaSource(str(location), version)
