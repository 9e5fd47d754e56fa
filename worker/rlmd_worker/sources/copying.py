"""Taking the worker's own copy of a file, with its size and hash."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import obstore

from rlmd.contract.locations import Location
from rlmd.contract.results import FileFacts
from rlmd.errors import Invalid
from rlmd.store.blobs import CHUNK_BYTES
from rlmd.store.disks import require_room_to_copy
from rlmd_worker.engine.ports import Stop
from rlmd_worker.sources.storage import Storage, explained


def snapshot(
    storage: Storage, location: Location, folder: Path, name: str, stop: Stop
) -> FileFacts:
    """Copy a file to `folder / name`. Raises SourceError or Invalid."""
    if location.kind != "local":
        with explained(location):
            found = obstore.get(storage.open(location), location.key)
            size = found.meta["size"]
            return _write_measured(found.stream(CHUNK_BYTES), size, folder, name, stop)
    with open_input(location.path) as file:
        # A link on the way may have changed since the path was resolved.
        if not storage.roots.allows(Path(f"/proc/self/fd/{file.fileno()}").readlink()):
            raise Invalid(f"{name} leads outside your roots")
        return copy_measured(file, folder, name, stop)


def open_input(path: Path) -> IO[bytes]:
    try:
        return os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None


def copy_measured(source: IO[bytes], folder: Path, name: str, stop: Stop) -> FileFacts:
    """The hash is of the copy, whatever happens to the source meanwhile."""
    size = os.fstat(source.fileno()).st_size
    chunks = (source.read(min(CHUNK_BYTES, size - at)) for at in range(0, size, CHUNK_BYTES))
    return _write_measured(chunks, size, folder, name, stop)


def _write_measured(
    chunks: Iterable[bytes], expected: int, folder: Path, name: str, stop: Stop
) -> FileFacts:
    digest, size = hashlib.sha256(), 0
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with (folder / name).open("wb") as target:
        for chunk in chunks:
            stop.check()
            require_room_to_copy(folder, expected, size)
            digest.update(chunk)
            size += target.write(chunk)
    return FileFacts(name=name, size=size, sha256=digest.hexdigest())
