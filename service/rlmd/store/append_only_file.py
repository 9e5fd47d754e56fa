"""Giving the private Redis room on its disk that nothing else can take."""

import ctypes
import os
import shutil
from contextlib import suppress
from pathlib import Path

from redis.exceptions import OutOfMemoryError

from rlmd.store.disks import free_bytes

SET_ASIDE_BYTES = 8 * 2**20
FOR_DELETING_BYTES = SET_ASIDE_BYTES // 2
FALLOC_FL_KEEP_SIZE = 1


class RedisDiskFull(OutOfMemoryError):
    """The private Redis has room only for vital writes, like one that is at its `maxmemory`."""


class AppendOnlyFile:
    """The file of the private Redis, which exits if it cannot write there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def set_room_aside(self) -> None:
        """Allocates blocks past the file's end. A file system that cannot is left as it is."""
        with suppress(FileNotFoundError):
            if not (path := self._current()):
                return
            descriptor = os.open(path, os.O_WRONLY)
            try:
                end, size = os.fstat(descriptor).st_size, min(SET_ASIDE_BYTES, self._room())
                # `os.posix_fallocate` would lengthen the file.
                ctypes.CDLL(None).fallocate(
                    descriptor, FALLOC_FL_KEEP_SIZE, ctypes.c_int64(end), ctypes.c_int64(size)
                )
            finally:
                os.close(descriptor)

    def has_room_for(self, size: int) -> bool:
        """Whether it can grow by that much, and still take deletions."""
        needed = size + FOR_DELETING_BYTES
        return shutil.disk_usage(self._folder).free >= needed or self._room() >= needed

    def has_room_to_rewrite(self, size: int) -> bool:
        """A rewrite makes a copy of `size` bytes, and starts a file that needs room of its own."""
        return shutil.disk_usage(self._folder).free >= size + SET_ASIDE_BYTES

    def is_crowding(self, growth: int) -> bool:
        """Whether what it has grown by since its last rewrite is worth getting back."""
        return growth > max(SET_ASIDE_BYTES, free_bytes(self._folder))

    def _room(self) -> int:
        set_aside = 0
        with suppress(FileNotFoundError):  # A rewrite has just replaced it.
            if path := self._current():
                status = path.stat()
                set_aside = max(status.st_blocks * 512 - status.st_size, 0)
        return shutil.disk_usage(self._folder).free + set_aside

    def _current(self) -> Path | None:
        """Redis 7 appends to the last of several numbered files."""
        paths = self._folder.rglob("appendonly*.aof")
        return max(paths, key=lambda path: (len(path.name), path.name), default=None)
