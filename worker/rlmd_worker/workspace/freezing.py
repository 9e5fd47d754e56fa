"""Copying out the files that a run made. The sandbox still lives, so nothing in it is trusted."""

import errno
import os
import re
import stat
from collections.abc import Generator, Mapping
from contextlib import closing
from pathlib import Path

from rlmd.contract.results import FileFacts
from rlmd.errors import Invalid
from rlmd_worker.engine.ports import Stop
from rlmd_worker.sources.copying import copy_measured

MAX_FILES = 1000
MAX_ENTRIES = 20_000
MAX_DEPTH = 12
NO_FOLLOWING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_LINK_GONE_OR_SOCKET = (errno.ELOOP, errno.ENOENT, errno.ENXIO)


def freeze_files(
    folder: Path, target: Path, originals: Mapping[str, str], max_bytes: int, stop: Stop
) -> list[FileFacts]:
    """Copy each regular file, unless `originals` has the same hash under its name.

    Raises Invalid with advice for the model.
    """
    files: list[FileFacts] = []
    with closing(_Walk().files(str(folder))) as found:
        for name, descriptor in found:
            max_bytes -= os.fstat(descriptor).st_size
            if max_bytes < 0:
                raise Invalid("The files in the folder pass the disk limit; delete some.")
            if not is_plain_name(name):
                raise Invalid(f"Rename the file {name!r}: it has a backslash or control character.")
            with open(descriptor, "rb", closefd=False) as source:
                facts = copy_measured(source, target, name, stop)
            if originals.get(name) == facts.sha256:
                (target / name).unlink()
            else:
                files.append(facts)
            if len(files) > MAX_FILES:
                raise Invalid(f"A run delivers {MAX_FILES} files at most; delete or zip some.")
    return sorted(files, key=lambda file: file.name)


def is_plain_name(name: str) -> bool:
    """Whether a file of this name can be stored with a run."""
    return not re.search(r"[\x00-\x1f\x7f\\\ud800-\udfff]", name)


class _Walk:
    def __init__(self) -> None:
        self._seen = 0

    def files(
        self, entry: str, parent: int | None = None, path: tuple[str, ...] = ()
    ) -> Generator[tuple[str, int]]:
        self._seen += 1
        if self._seen > MAX_ENTRIES or len(path) > MAX_DEPTH:
            raise Invalid("The folder holds too many or too deeply nested files; delete some.")
        try:
            descriptor = os.open(entry, NO_FOLLOWING, dir_fd=parent)
        except PermissionError:
            raise Invalid(f"{'/'.join(path)!r} cannot be read; write it again.") from None
        except OSError as error:
            if error.errno in _LINK_GONE_OR_SOCKET:
                return
            raise
        try:
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISREG(mode):
                yield "/".join(path), descriptor
            elif stat.S_ISDIR(mode) and entry != "__pycache__":
                for child in os.listdir(descriptor):  # noqa: PTH208
                    yield from self.files(child, descriptor, (*path, child))
        finally:
            os.close(descriptor)
