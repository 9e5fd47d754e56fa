"""A run's key and its table of real values, which only sandboxes that run no cell can read."""

import threading
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rlmd.contract.masks import Mask, NamedValue
from rlmd.contract.recipes import digest_of
from rlmd.contract.results import FileFacts
from rlmd.errors import Invalid, RunFailure
from rlmd_worker.engine.ports import Stop
from rlmd_worker.workspace.freezing import freeze_files
from rlmd_worker.workspace.sandboxes import Sandboxes

FILES_AT_ONCE = 200
TIMEOUT_S = 900
_VALUES = "values"


@dataclass(frozen=True)
class Made:
    """A file that a sandbox wrote."""

    path: Path
    facts: FileFacts


@dataclass(frozen=True)
class Unsearched:
    """A file as a model would get it, which may still show a masked value."""

    path: str
    titles: list[str]
    """Its name, and those of its sheets and tables."""
    is_copy: bool = False
    """A masked copy holds only tables."""


@dataclass(frozen=True)
class Spellings:
    """Two masked columns, or one twice, whose values differ only in how they are written."""

    one: str
    other: str
    count: int
    by_leading_zeros: bool

    @property
    def columns(self) -> str:
        return " and ".join(map(repr, dict.fromkeys([self.one, self.other])))


class Vault:
    """Asks fresh sandboxes to mask, hide and restore. The worker reads no file of theirs."""

    def __init__(self, originals: Sandboxes, key: str) -> None:
        self._sandboxes, self.key = originals, key
        self.folder = originals.new_folder()
        self.has_stand_ins = False
        self.catch_ups: list[Callable[[], None]] = []
        """Each learns the values of a source that may have changed during the run."""
        self.named: list[NamedValue] = []
        """Values that the task names, known from other runs' data."""
        self._table: dict[str, Path] = {}
        self._named_file: list[Path] = []
        self._spellings: list[Spellings] | None = None
        self._lock = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return not self._table

    def digest(self, mask: Mask) -> str:
        """Equal only where the same columns get the same stand-ins."""
        return digest_of([self.key, mask])

    def new_path(self) -> Path:
        """For a query's result that holds real values."""
        return self.folder / uuid.uuid4().hex

    def mask_files(
        self, paths: Sequence[Path], mask: Mask
    ) -> list[tuple[dict[str, Any], Made | None]]:
        """Each file's findings, and its copy if it needs one."""
        results = []
        for start in range(0, len(paths), FILES_AT_ONCE):
            lot = list(map(str, paths[start : start + FILES_AT_ONCE]))
            answers, made = self._call("mask_files", paths=lot, patterns=mask, key=self.key)
            actions = [action for each in answers for action in each.get("columns", {}).values()]
            self._add(made[_VALUES], actions)
            copies = {name.partition(".")[0]: file for name, file in made.items()}
            results += [(answer, copies.get(str(n))) for n, answer in enumerate(answers)]
        return results

    def learn(self, results: Sequence[Path], mask: Mask, actions: Collection[str]) -> None:
        """`results` are queries' files in `folder`, which are then deleted."""
        paths = list(map(str, results))
        made = self._call("learn_values", results=paths, patterns=mask, key=self.key)[1]
        self._add(made[_VALUES], actions)
        for path in results:
            path.unlink()

    def learn_named(self, named: Sequence[NamedValue]) -> None:
        if named and not self.is_empty:
            arguments = {"table": self._paths, "named": [each.model_dump() for each in named]}
            self._named_file = [self._call("learn_named", **arguments)[1][_VALUES].path]
        self.named = list(named)

    def named_in(self, texts: list[str], labels: list[str]) -> list[NamedValue]:
        """The values that `hide` would replace."""
        if self.is_empty:
            return []
        found = self._call("named_in", table=self._paths, texts=texts, labels=labels)[0]
        return [NamedValue(**each) for each in found]

    def hide(
        self, texts: list[str], labels: Sequence[str] = (), exactly: bool = False
    ) -> list[str]:
        """Never give it a model's own words: it could then try guesses and see which are hidden."""
        if self.is_empty or not any(texts):
            return texts
        arguments = {"texts": texts, "labels": list(labels), "exactly": exactly}
        return list(self._call("hide", table=self._paths, **arguments)[0])

    def search_files(self, files: Sequence[Unsearched]) -> list[str | None]:
        """For each, why it cannot be given to a model."""
        if self.is_empty:
            return [None] * len(files)
        reasons = []
        for start in range(0, len(files), FILES_AT_ONCE):
            lot = list(map(asdict, files[start : start + FILES_AT_ONCE]))
            reasons += self._call("search_files", table=self._paths, files=lot)[0]
        return reasons

    def search_results(self, results: Sequence[Path], mask: Mask) -> list[str | None]:
        """As `search_files`, for queries' files in `folder`."""
        arguments = {"table": self._paths, "results": list(map(str, results)), "patterns": mask}
        return list(self._call("search_results", **arguments)[0]) if results else []

    def spellings(self) -> list[Spellings]:
        """Among the run's own values, the most frequent first."""
        if self._spellings is None and self.has_stand_ins:
            found = self._call("spelled_in_two_ways", table=list(map(str, self._table.values())))[0]
            self._spellings = [Spellings(*each) for each in found]
        return self._spellings or []

    def look_up(self, stand_ins: Collection[str]) -> dict[str, Any]:
        """The real values of those that are known."""
        found = self._look_up(stand_ins)
        if len(found) < len(stand_ins) and self.catch_up():
            return self._look_up(stand_ins)
        return found

    def outlive_the_run(self) -> None:
        """For a last look-up, once the run's own stop has been set."""
        self._sandboxes.stop = Stop(tenant=self._sandboxes.stop.tenant)
        self.catch_ups.clear()

    def catch_up(self) -> bool:
        """Whether that gave any news."""
        known = len(self._table)
        for learn in self.catch_ups:
            learn()
        return len(self._table) > known

    def restore_files(self, folder: Path, names: list[str]) -> tuple[str | None, dict[str, Made]]:
        """What is wrong, or else the files that have changed, by name."""
        arguments = {"table": self._paths, "folder": str(folder), "names": names}
        fault, made = self._call("restore_files", folder, **arguments)
        return fault, {} if fault else {names[int(n)]: file for n, file in made.items()}

    def _look_up(self, stand_ins: Collection[str]) -> dict[str, Any]:
        if self.is_empty or not stand_ins:
            return {}
        return dict(self._call("look_up", table=self._paths, stand_ins=sorted(stand_ins))[0])

    @property
    def _paths(self) -> list[str]:
        with self._lock:
            return list(map(str, [*self._table.values(), *self._named_file]))

    def _add(self, values: Made, actions: Collection[str]) -> None:
        with self._lock:
            if actions:
                self._table.setdefault(values.facts.sha256, values.path)
            self.has_stand_ins |= "token" in actions

    def _call(self, task: str, *readable: Path, **arguments: Any) -> tuple[Any, dict[str, Made]]:
        sandboxes, made = self._sandboxes, dict[str, Made]()

        def collect(folder: Path) -> None:
            kept = self.folder / folder.name
            for file in freeze_files(folder, kept, {}, sandboxes.disk_mb * 2**20, sandboxes.stop):
                made[file.name] = Made(kept / file.name, file)

        try:
            result = sandboxes.call(
                f"masking:{task}",
                arguments,
                readable=[self.folder, *readable],
                collect=collect,
                timeout_s=TIMEOUT_S,
            )
        except Invalid:
            raise RunFailure("cannot_mask", "The masked copies pass the disk limit.") from None
        if result.ending != "ok":
            # Not `result.error`: a traceback may quote a value.
            is_memory = result.ending == "memory" or "MemoryError" in (result.error or "")
            why = "needs more than limits.memory_mb" if is_memory else f"failed ({result.ending})"
            raise RunFailure("cannot_mask", f"Masking {why}.")
        return result.value, made
