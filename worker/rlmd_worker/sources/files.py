"""Input files: fetched once, pinned by hash, and placed in sandboxes' folders."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

from rlmd.contract.handles import FileHandle, find_handles, map_handles
from rlmd.contract.results import FileFacts, FileSource
from rlmd.errors import Invalid, RequestError, RunFailure
from rlmd.store.blobs import CHUNK_BYTES
from rlmd.store.files import Files
from rlmd.store.roots import Roots
from rlmd_worker.ports import Stop


class Origin(Protocol):
    def fetch(self, handle: FileHandle, folder: Path, stop: Stop) -> FileFacts:
        """Put a snapshot of the file in `folder`, under its own name."""


@dataclass(frozen=True)
class TenantOrigin:
    tenant: str
    files: Files
    roots: Roots

    def fetch(self, handle: FileHandle, folder: Path, stop: Stop) -> FileFacts:
        if handle.is_upload:
            upload = self.files.get(self.tenant, handle.reference)
            self.files.download(self.tenant, upload.id, folder / upload.name)
            return FileFacts(name=upload.name, size=upload.size, sha256=upload.sha256)
        with open_input(self.roots.locate_file(handle.reference)) as file:
            # A link on the way may have changed since the path was resolved.
            if not self.roots.allows(Path(f"/proc/self/fd/{file.fileno()}").readlink()):
                raise Invalid(f"{handle.reference} has moved outside your roots")
            return copy_measured(file, folder, Path(handle.reference).name, stop)


def open_input(path: Path) -> IO[bytes]:
    try:
        return os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None


def copy_measured(source: IO[bytes], folder: Path, name: str, stop: Stop) -> FileFacts:
    """The hash is of the copy, whatever happens to the source meanwhile."""
    digest, size, left = hashlib.sha256(), 0, os.fstat(source.fileno()).st_size
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with (folder / name).open("wb") as target:
        while chunk := source.read(min(CHUNK_BYTES, left - size)):
            stop.check()
            digest.update(chunk)
            size += target.write(chunk)
    return FileFacts(name=name, size=size, sha256=digest.hexdigest())


@dataclass(frozen=True)
class InputFile:
    source: FileSource
    snapshot: Path
    place: str
    """Its path inside a sandbox's folder."""
    writable: bool


class InputFiles:
    def __init__(self, inputs: dict[str, Any], origin: Origin, folder: Path, stop: Stop) -> None:
        self._inputs = inputs
        self.by_input: dict[str, InputFile] = {}
        fetched: dict[str, tuple[FileFacts, Path]] = {}
        taken: set[str] = set()
        for number, (where, handle) in enumerate(find_handles(inputs).items(), 1):
            if handle.reference not in fetched:
                own_folder = folder / str(number)
                own_folder.mkdir(parents=True)
                try:
                    fetched[handle.reference] = origin.fetch(handle, own_folder, stop), own_folder
                except RequestError as error:
                    raise RunFailure("input_unavailable", f"inputs.{where}: {error}") from None
            facts, own_folder = fetched[handle.reference]
            clashes = facts.name in taken or re.fullmatch(r"input-\d+", facts.name)
            place = f"input-{number}/{facts.name}" if clashes else facts.name
            taken.add(facts.name)
            source = FileSource(**dict(facts), input=where, reference=handle.reference)
            self.by_input[where] = InputFile(
                source, own_folder / facts.name, place, handle.writable
            )
        self.readable = [folder] if self.by_input else []

    @property
    def sources(self) -> list[FileSource]:
        return [file.source for file in self.by_input.values()]

    def require_unchanged(self, pinned: list[FileSource]) -> None:
        for source in pinned:
            if self.by_input[source.input].source.sha256 != source.sha256:
                message = (
                    f"inputs.{source.input}: {source.name} has changed since it was first read."
                )
                raise RunFailure("input_changed", message)

    def originals(self) -> dict[str, Any]:
        """The inputs as a sandbox binds them, with each file as it was first read."""
        return map_handles(self._inputs, lambda at, _: {"$file": str(self.by_input[at].snapshot)})

    def place_in(self, folder: Path, disk_mb: int, stop: Stop) -> dict[str, Any]:
        """Link or copy each file into `folder`, and return the inputs as a sandbox binds them."""
        files = self.by_input.values()
        if sum(file.source.size for file in files if file.writable) > disk_mb * 2**20:
            raise RunFailure("input_unavailable", f"The writable inputs pass {disk_mb:,} MB.")
        for file in files:
            stop.check()
            target = folder / file.place
            target.parent.mkdir(exist_ok=True)
            if file.writable:
                shutil.copyfile(file.snapshot, target)
            else:
                target.symlink_to(file.snapshot)
        return map_handles(
            self._inputs, lambda where, _: {"$file": str(folder / self.by_input[where].place)}
        )
