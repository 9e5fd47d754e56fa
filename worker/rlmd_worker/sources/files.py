"""Input files and folders: fetched once, pinned by hash, and placed in sandboxes' folders."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlmd.contract.handles import FileHandle, FolderHandle, find_handles
from rlmd.contract.locations import Location, split_path
from rlmd.contract.results import FileFacts
from rlmd.contract.sources import FileSource, FolderSource, Source
from rlmd.errors import RequestError, RunFailure, SourceError, StorageFailure
from rlmd.store.disks import require_room_to_copy
from rlmd.store.files import Files
from rlmd_worker.engine.ports import Stop
from rlmd_worker.sources.copying import snapshot
from rlmd_worker.sources.folders import InputFolder
from rlmd_worker.sources.storage import Storage

KEPT_BYTES = 500 * 2**20
HANDED_DOWN = "parent://"
"""Marks a file that a run made and gave to its child. Admission refuses it from callers."""


@dataclass(frozen=True)
class Origin:
    """Where a tenant's files come from."""

    storage: Storage
    load_handed_down: Callable[[FileFacts, Path], None]
    uploads: tuple[Files, str] | None = None
    """The store, and the tenant."""
    substitutes: Mapping[str, str] = field(default_factory=dict)
    """Other references to use, as when a service's trajectory is replayed elsewhere."""
    parents: "InputFiles | None" = None
    """A child takes its parent's copies, so that both see the same data."""
    fetch_artifact: Callable[[str, str, Path], FileFacts] | None = None
    """Takes a run's id, the artifact's name, and the path to put it at."""

    def fetch(self, handle: FileHandle, folder: Path, stop: Stop) -> FileFacts:
        """Put a snapshot of the file in `folder`, under its own name."""
        for held in self.parents.by_input.values() if self.parents else ():
            if held.source.reference == handle.reference:
                (folder / held.source.name).hardlink_to(held.snapshot)
                return FileFacts(**held.source.model_dump(include=set(FileFacts.model_fields)))
        if handle.is_upload and self.uploads:
            files, tenant = self.uploads
            upload = files.get(tenant, handle.reference)
            files.download(tenant, upload.id, folder / upload.name)
            return FileFacts(name=upload.name, size=upload.size, sha256=upload.sha256)
        if handle.artifact and self.fetch_artifact:
            name = Path(handle.reference).name
            facts = self.fetch_artifact(*handle.artifact, folder / name)
            return facts.model_copy(update={"name": name})
        if handed := re.fullmatch(rf"{HANDED_DOWN}([0-9a-f]{{64}})/(?:.*/)?(.+)", handle.reference):
            facts = FileFacts(name=handed[2], size=0, sha256=handed[1])
            self.load_handed_down(facts, folder / facts.name)
            return facts.model_copy(update={"size": (folder / facts.name).stat().st_size})
        reference = self.substitutes.get(handle.reference, handle.reference)
        location = self.storage.roots.locate_file(reference)
        name = Path(reference).name if location.kind == "local" else location.name
        return snapshot(self.storage, location, folder, name, stop)

    def fetch_folder(self, where: str, handle: FolderHandle, own: Path, stop: Stop) -> InputFolder:
        """Put a snapshot of the folder in `own`, or else the zip that it is to be unpacked from."""
        reference = self.substitutes.get(handle.reference, handle.reference)
        under = split_path(handle.under)
        for held in self.parents.folders.values() if self.parents else ():
            if held.reference == handle.reference and under[: len(held.under)] == held.under:
                return held.part(where, under, own)
        is_stored = (handle.is_upload and self.uploads) or (handle.artifact and self.fetch_artifact)
        location = None if is_stored else self.storage.roots.locate(reference)
        if location is None or _is_archive(location):
            file = FileHandle.model_validate({"$file": handle.reference})
            archive = own / "zip" / self.fetch(file, _made(own / "zip"), stop).name
            copy = _made(
                own / "files" / (under[-1] if under else archive.stem.strip(".") or "folder")
            )
            return InputFolder(where, handle.reference, copy, archive=archive, under=under)
        location /= handle.under
        folder = InputFolder(
            where, handle.reference, _made(own / (location.name or "folder")), under=under
        )
        if location.kind == "local":
            folder.copy_local(location.path, self.storage.roots.allows, stop)
        else:
            folder.copy_remote(location, self.storage, stop)
        return folder


def _is_archive(location: Location) -> bool:
    if location.kind == "local":
        return location.path.is_file()
    return location.name.lower().endswith(".zip")


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True)
    return folder


@contextmanager
def unavailable(where: str) -> Iterator[None]:
    """Ends the run if an input cannot be had."""
    try:
        yield
    except (RequestError, SourceError) as error:
        raise RunFailure("input_unavailable", f"inputs.{where}: {error}") from None


@dataclass(frozen=True)
class InputFile:
    """One fetched file, and its place in the working folder."""

    source: FileSource
    snapshot: Path
    place: str
    """Its path inside a sandbox's folder."""
    writable: bool


class InputFiles:
    """All the files and folders among a run's inputs."""

    def __init__(self, inputs: dict[str, Any], origin: Origin, folder: Path, stop: Stop) -> None:
        self.by_input: dict[str, InputFile] = {}
        self.folders: dict[str, InputFolder] = {}
        self.originals: InputFiles | None = None
        """If these are masked copies, the files that they were made from."""
        fetched: dict[str, tuple[FileFacts, Path]] = {}
        taken: set[str] = set()

        def place_for(name: str, number: int) -> str:
            clashes = name in taken or re.fullmatch(r"input-\d+", name)
            taken.add(name)
            return f"input-{number}/{name}" if clashes else name

        for number, (where, handle) in enumerate(find_handles(inputs).items(), 1):
            own_folder = folder / str(number)
            if isinstance(handle, FolderHandle):
                with unavailable(where):
                    copied = self.folders[where] = origin.fetch_folder(
                        where, handle, own_folder, stop
                    )
                copied.place = place_for(copied.snapshot.name, number)
            if not isinstance(handle, FileHandle):
                continue
            if handle.reference not in fetched:
                with unavailable(where):
                    fetched[handle.reference] = (
                        origin.fetch(handle, _made(own_folder), stop),
                        own_folder,
                    )
            facts, own_folder = fetched[handle.reference]
            place = place_for(facts.name, number)
            source = FileSource(**dict(facts), input=where, reference=handle.reference)
            self.by_input[where] = InputFile(
                source, own_folder / facts.name, place, handle.writable
            )

    @property
    def sources(self) -> list[FileSource | FolderSource]:
        if self.originals:
            return self.originals.sources
        files = [file.source for file in self.by_input.values()]
        return [*files, *(folder.source for folder in self.folders.values())]

    def keep(self, store: Callable[[FileFacts, Path], None], kept: list[Source]) -> None:
        """Store each file that may change, unless `kept` has it. The run can do without."""
        known = {each.sha256 for each in kept if isinstance(each, FileSource)}
        for file in self.by_input.values():
            handle = FileHandle.model_validate({"$file": file.source.reference})
            may_change = not (handle.is_upload or handle.artifact)
            if may_change and file.source.sha256 not in known and file.source.size <= KEPT_BYTES:
                with suppress(StorageFailure):
                    store(file.source, file.snapshot)

    def go_back_to(
        self, pinned: list[Source], load: Callable[[FileFacts, Path], None]
    ) -> list[str]:
        """Put its kept copy in the place of each file that has changed, and return those inputs."""
        firsts = {each.input: each for each in pinned if isinstance(each, FileSource)}
        # An input that is added now means today's file, though an earlier one has the same path.
        wanted_anew = {file.snapshot for at, file in self.by_input.items() if at not in firsts}
        restored = []
        for where, file in self.by_input.items():
            if file.snapshot not in wanted_anew and file.source.sha256 != firsts[where].sha256:
                with suppress(RunFailure):  # There is no copy.
                    load(firsts[where], file.snapshot)
                    self.by_input[where] = replace(file, source=firsts[where])
                    restored.append(where)
        return restored

    def require_unchanged(self, pinned: list[Source]) -> None:
        hashes = {source.input: source.sha256 for source in self.sources}
        for source in (each for each in pinned if isinstance(each, FileSource | FolderSource)):
            if hashes[source.input] != source.sha256:
                message = (
                    f"inputs.{source.input}: {source.name} has changed since it was first read."
                )
                raise RunFailure("input_changed", message)

    def place_in(self, folder: Path, disk_mb: int, stop: Stop) -> None:
        """Link or copy each file into `folder`."""
        files = self.by_input.values()
        if sum(file.source.size for file in files if file.writable) > disk_mb * 2**20:
            raise RunFailure("input_unavailable", f"The writable inputs pass {disk_mb:,} MB.")
        for file in files:
            stop.check()
            target = folder / file.place
            target.parent.mkdir(exist_ok=True)
            if file.writable:
                require_room_to_copy(folder, file.source.size)
                shutil.copyfile(file.snapshot, target)
            else:
                target.symlink_to(file.snapshot)
        for each in self.folders.values():
            (folder / each.place).parent.mkdir(exist_ok=True)
            (folder / each.place).symlink_to(each.snapshot)
