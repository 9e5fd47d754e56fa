"""A run's inputs twice over: the originals for its checks, and masked ones for its sandbox."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rlmd.contract.databases import DatabaseHandle
from rlmd.contract.explanation import RunWarning
from rlmd.contract.handles import SOURCES, Handle, find_handles, kind_of
from rlmd.contract.lakehouses import LakehouseHandle
from rlmd.contract.masks import NO_SEMANTIC_MODELS, Mask, Maskable, MaskedInputs, mask_of
from rlmd.contract.semantic_models import SemanticModelHandle
from rlmd.errors import HostError, RequestError, RunFailure, SourceError
from rlmd_formats.masking import Masker
from rlmd_worker.engine.host_functions import HostFunction
from rlmd_worker.masking.database import DatabaseSurvey, MaskedDatabase
from rlmd_worker.masking.files import OF_A_MASKED_TABLE, Masked
from rlmd_worker.masking.lakehouse import LakehouseSurvey, MaskedLakehouse
from rlmd_worker.masking.messages import hide_in_messages
from rlmd_worker.masking.repeats import search_database, search_lakehouse
from rlmd_worker.masking.vault import Made, Vault
from rlmd_worker.processes.answers import answered
from rlmd_worker.sources.database import Database
from rlmd_worker.sources.destination import Destination
from rlmd_worker.sources.files import InputFiles
from rlmd_worker.sources.inputs import Inputs
from rlmd_worker.sources.lakehouse import Lakehouse
from rlmd_worker.sources.storage import Storage
from rlmd_worker.workspace.sandboxes import CallServer, Sandboxes

MOST_WARNINGS = 100
SPELLINGS_TOLD = 5
_UNMASKED = "unmasked:"


def any_is_masked(inputs: dict[str, Any], tenants: Mask) -> bool:
    return bool(tenants) or any(mask_of(each, {}) for each in find_handles(inputs).values())


class Masks:
    """All that is masked in one run's inputs. Its children use it too."""

    def __init__(self, originals: Sandboxes, tenants: Mask, key: str) -> None:
        self._handles = find_handles(originals.spec.inputs)
        self.functions = {
            _UNMASKED + name: replace(function, for_checks=True)
            for name, function in originals.inputs.functions.items()
            if function.read_only or function.for_checks
        }
        """What validators call in place of the masked connections' functions."""
        originals.host = _Unmasked(originals.host, self.functions)
        self.originals, self.vault = originals, Vault(originals, key)
        self.inputs = {
            where: Masked(self.vault, mask_of(handle, tenants))
            for where, handle in self._handles.items()
        }
        self._surveys: dict[str, LakehouseSurvey | DatabaseSurvey] = {}
        self._require_maskable(tenants)
        for where, masked in self.inputs.items():
            with _refusing(where):
                self._survey(where, masked)

    def require_nothing_shown(self) -> None:
        """Before any of the inputs is used, once the vault has all of its values."""
        for where, masked in self.inputs.items():
            with _refusing(where):
                masked.search_for_values()
                self._require_masked(where, masked)
                self._search_tables(where, masked)

    def fault_of(self, where: str) -> str | None:
        """A lakehouse's file that cannot be masked is refused only when it is fetched."""
        refusals = self.inputs[where].refusals
        if not refusals or where in self.originals.inputs.connections:
            return None
        return f"{min(refusals)} cannot be masked. {refusals[min(refusals)]}"

    def record(self) -> MaskedInputs | None:
        """None if the masks match nothing."""
        found = {where: each for where, each in self.inputs.items() if each.columns}
        warnings = [each for masked in found.values() for each in masked.warnings][:MOST_WARNINGS]
        messages = hide_in_messages(self.vault, [each.message for each in warnings])
        record = MaskedInputs(
            columns={where: masked.columns for where, masked in found.items()},
            digests=self.digests,
            warnings=self._of_spellings()
            + [
                each.model_copy(update={"message": message})
                for each, message in zip(warnings, messages, strict=True)
            ],
        )
        return record if found else None

    def _of_spellings(self) -> list[RunWarning]:
        """Without a mask, a model would see that 007 is 7, and even them out."""
        warnings = []
        for each in self.vault.spellings()[:SPELLINGS_TOLD]:
            message = (
                f"{each.columns}: {each.count:,} masked values are also written with other leading "
                "zeros, letter case or spaces. Joins and counts take each spelling for another "
                "value."
            )
            warnings.append(RunWarning(code="masked_spellings", message=message))
        return warnings

    @property
    def digests(self) -> dict[str, str]:
        return {
            at: self.vault.digest(each.mask) for at, each in self.inputs.items() if each.columns
        }

    def local_originals(self, storage: Storage) -> Iterator[tuple[str, Path]]:
        """Where on this machine the masked inputs lie, for those that do."""
        for where, handle in self._handles.items():
            if self.inputs[where].columns and isinstance(handle, DatabaseHandle):
                address = storage.tenant.databases[handle.reference].address
                yield from ((where, path.resolve()) for path in address.files)
            elif self.inputs[where].columns:
                with suppress(RequestError):  # An upload has no place.
                    if (location := storage.roots.locate(handle.reference)).kind == "local":
                        yield where, location.path.resolve()

    def files_in(self, folder: Path) -> InputFiles:
        """The same files and folders, with masked copies in the place of some."""
        real = self.originals.inputs.files
        files = copy(real)
        files.by_input, files.folders, files.originals = {}, {}, real
        for number, (where, masked) in enumerate(self.inputs.items(), 1):
            if file := real.by_input.get(where):
                path = folder / str(number) / file.snapshot.name
                facts = masked.link(file.source.name, path)
                source = file.source.model_copy(update={"size": facts.size, "sha256": facts.sha256})
                files.by_input[where] = replace(file, source=source, snapshot=path)
            elif held := real.folders.get(where):
                path = folder / str(number) / held.snapshot.name
                linked = {name: masked.link(name, path / name) for name in held.files}
                files.folders[where] = replace(held, snapshot=path, files=linked)
        return files

    def connect(self, inputs: Inputs, handles: Mapping[str, Handle]) -> None:
        """Puts masked connections in the place of those that a run has just opened."""
        for where, connection in inputs.connections.items():
            handle, context = handles[where], inputs.contexts[where]
            survey = self._surveys.get(_identity(handle))
            if isinstance(survey, LakehouseSurvey) and isinstance(handle, LakehouseHandle):
                inputs.connections[where] = MaskedLakehouse(handle, context, survey)
            elif isinstance(survey, DatabaseSurvey) and isinstance(handle, DatabaseHandle):
                if survey.tables:
                    inputs.connections[where] = MaskedDatabase(handle, context, survey)
            elif isinstance(connection, Destination):  # SQL checks read what it was promised.
                self.originals.inputs.connections[where] = connection

    def _require_maskable(self, tenants: Mask) -> None:
        for name, value in self.originals.spec.inputs.items():
            if field := next(filter(Masker(tenants).matching, set(_record_fields(value))), None):
                with _refusing(name):
                    raise SourceError(f"Its records have the masked field {field!r}. Give a $file.")
        first: dict[tuple[str, str], str] = {}
        for where, handle in self._handles.items():
            with _refusing(where):
                if tenants and isinstance(handle, SemanticModelHandle):
                    raise SourceError(f"It {NO_SEMANTIC_MODELS}.")
                other = first.setdefault((kind_of(handle), handle.reference), where)
                if self.inputs[other].mask != self.inputs[where].mask:
                    raise SourceError(f"It is also inputs.{other}, with another mask.")

    def _survey(self, where: str, masked: Masked) -> None:
        inputs, key = self.originals.inputs, _identity(self._handles[where])
        connection = inputs.connections.get(where)
        reference = unquote(self._handles[where].reference)
        if masked.mask and not connection and masked.is_of_a_masked_table(f"{reference}/"):
            raise SourceError(OF_A_MASKED_TABLE)
        if file := inputs.by_input.get(where):
            masked.add_files({file.source.name: Made(file.snapshot, file.source)})
        elif folder := inputs.folders.get(where):
            files = {n: Made(folder.snapshot / n, facts) for n, facts in folder.files.items()}
            masked.add_files(files, folder.snapshot.name)
        elif masked.mask and isinstance(connection, Lakehouse):
            task = self.originals.spec.task
            self._surveys[key] = LakehouseSurvey(connection, masked, inputs.contexts[where], task)
        elif masked.mask and isinstance(connection, Database):
            self._surveys[key] = DatabaseSurvey(connection, masked, inputs.contexts[where])

    def _search_tables(self, where: str, masked: Masked) -> None:
        inputs, survey = self.originals.inputs, self._surveys.get(_identity(self._handles[where]))
        connection = None if self.vault.is_empty else inputs.connections.get(where)
        if isinstance(connection, Lakehouse):
            search_lakehouse(connection, masked, inputs.contexts[where])
        elif isinstance(connection, Database):
            context = inputs.contexts[where]
            stored = survey.stored if isinstance(survey, DatabaseSurvey) else []
            search_database(connection, stored or connection.tables(context.stop), masked, context)

    def _require_masked(self, where: str, masked: Masked) -> None:
        inputs, handle = self.originals.inputs, self._handles[where]
        if fault := self.fault_of(where):
            raise SourceError(fault)
        if masked.columns and (file := inputs.by_input.get(where)) and file.writable:
            raise SourceError(
                "A writable file cannot be masked, as its copy holds only its tables. "
                "Leave out `writable`, and have the run write a new file."
            )
        own: Mask = handle.mask if isinstance(handle, Maskable) else {}
        if unmatched := [pattern for pattern in own if pattern not in masked.matched]:
            raise SourceError(f"The mask's {unmatched[0]!r} matches no column.")


def _record_fields(value: Any, is_item: bool = False) -> Iterator[str]:
    """The keys of the objects in a plain input's lists, which are a table's columns."""
    if isinstance(value, list):
        for item in value:
            yield from _record_fields(item, is_item=True)
    elif isinstance(value, dict) and not value.keys() & SOURCES.keys():
        yield from value if is_item else ()
        for item in value.values():
            yield from _record_fields(item, is_item)


def _identity(handle: Handle) -> str:
    return handle.model_dump_json(by_alias=True)


@contextmanager
def _refusing(where: str) -> Iterator[None]:
    try:
        yield
    except (SourceError, HostError, RequestError) as error:
        raise RunFailure("cannot_mask", f"inputs.{where}: {error}") from None


@dataclass
class _Unmasked:
    """The host as validators see it: their queries go to the original connections."""

    host: CallServer
    functions: Mapping[str, HostFunction]
    new_calls: int = 0

    def start(
        self, name: str, arguments: dict[str, Any], read_only: bool
    ) -> Future[Mapping[str, Any]]:
        if (function := self.functions.get(_UNMASKED + name)) and function.read_only:
            return answered(self.call_for_check(name, arguments))
        return self.host.start(name, arguments, read_only)

    def call_for_check(self, name: str, arguments: dict[str, Any]) -> Mapping[str, Any]:
        return self.host.call_for_check(_UNMASKED + name, arguments)

    def begin_cell(self, number: int) -> None:
        raise NotImplementedError("No cell runs beside the originals.")

    def rewind(self) -> None:
        raise NotImplementedError("No cell runs beside the originals.")

    def move_on(self) -> None:
        raise NotImplementedError("No cell runs beside the originals.")
