"""Measures the memory and disk of confined processes from outside."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from rlmd.shares import is_within_share
from rlmd.store.disks import free_bytes
from rlmd_confined.kernel.grant import MIB, Grant
from rlmd_worker.processes.cores import CORES, any_is_running, keep_on, make_nicer_than_us

PATROL_EVERY_S = 0.05
MAX_THREADS = 1024
MAX_FILES = 50_000

_BLOCK_BYTES = 4096
_LITTLE_BYTES = 16 * MIB
# Walking a large folder takes at most this share of the time.
_WALK_SHARE = 0.1
_STATUS_FIELDS = re.compile(rb"^(RssAnon|RssShmem|VmSwap|VmPTE|Threads):\s+(\d+)", re.MULTILINE)


class Excess(NamedTuple):
    """A limit that was passed, and what was done, such as "used over 64 MB of memory"."""

    limit: Literal["memory", "disk"]
    what: str


class Meter:
    """Compares what some processes use with their grant. What was there at first is free."""

    def __init__(
        self, grant: Grant, temp: Path, pids: Callable[[], list[int]], tenant: str
    ) -> None:
        self._tenant = tenant
        self._cores, self._niceness = CORES.all, 0
        CORES.expect(tenant)
        self._grant = grant
        self._pids = pids
        written = {temp} if grant.read_only else {temp, grant.folder}
        self._roots = tuple(f"{folder}/" for folder in written)
        self.out_of_memory = Excess("memory", f"used over {grant.memory_mb} MB of memory")
        self.excess: Excess | None = None
        """The first that was found. The processes' owner then ends them."""
        self.memory_in_use, _ = _memory_and_threads(pids())
        self._max_memory = self.memory_in_use + grant.memory_mb * MIB
        used, files = _disk_and_files(self._roots, stop_after=None)
        self._used_at_first = used
        self.max_disk_bytes = used + grant.disk_mb * MIB
        self._max_files = files + MAX_FILES
        self._next_walk = 0.0

    def patrol(self) -> bool:
        """A check that is cheap enough to repeat often. Returns whether it covered the disk too."""
        pids = self._pids()
        self._keep_to_its_share(pids)
        started = time.monotonic()
        if started < self._next_walk:
            self._record(self._check_memory(pids))
            return False
        self._check(pids)
        self._next_walk = started + (time.monotonic() - started) / _WALK_SHARE
        return True

    def check(self) -> None:
        self._check(self._pids())

    def _check(self, pids: list[int]) -> None:
        self._record(self._check_memory(pids) or self._check_disk(pids))

    def _keep_to_its_share(self, pids: list[int]) -> None:
        cores = CORES.part_of(self._tenant, self, any_is_running(pids))
        # A new thread has the cores and the niceness of the one that started it.
        if cores != self._cores:
            keep_on(cores, pids)
            self._cores = cores
        if (niceness := CORES.niceness_of(self._tenant, self)) > self._niceness:
            make_nicer_than_us(niceness, pids)
            self._niceness = niceness

    def _record(self, excess: Excess | None) -> None:
        if excess and not self.excess:
            self.excess = excess

    def _check_memory(self, pids: list[int]) -> Excess | None:
        self.memory_in_use, threads = _memory_and_threads(pids)
        if threads > MAX_THREADS:
            counted = "processes and threads" if self._grant.runnable else "threads"
            return Excess("memory", f"started over {MAX_THREADS} {counted}")
        return self.out_of_memory if self.memory_in_use > self._max_memory else None

    def _check_disk(self, pids: list[int]) -> Excess | None:
        try:
            used, files = _disk_and_files(self._roots, self._max_files)
        except OSError as error:
            return Excess("disk", f"made files that cannot be measured ({error.strerror})")
        if files > self._max_files:
            return Excess("disk", f"made over {MAX_FILES:,} files")
        used += _deleted_bytes(pids, self._roots)
        if used >= self.max_disk_bytes:
            return Excess("disk", f"wrote over {self._grant.disk_mb} MB of files")
        if _crowds_the_disk(used - self._used_at_first, self._grant.folder):
            return Excess("disk", "left the worker's disk too little room for others")
        return None


def _crowds_the_disk(written: int, folder: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return written > _LITTLE_BYTES and not is_within_share(written, free_bytes(folder))
    return False


def _memory_and_threads(pids: Iterable[int]) -> tuple[int, int]:
    kilobytes = threads = 0
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = Path(f"/proc/{pid}/status").read_bytes()
            fields = {name: int(number) for name, number in _STATUS_FIELDS.findall(status)}
            threads += fields.pop(b"Threads", 0)
            kilobytes += sum(fields.values())
    return kilobytes * 1024, threads


def _disk_and_files(roots: tuple[str, ...], stop_after: int | None) -> tuple[int, int]:
    used = files = 0
    pending = list(roots)
    while pending:
        # The process may be removing or replacing what is being walked.
        with (
            contextlib.suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(pending.pop()) as entries,
        ):
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    used += _size(entry.stat(follow_symlinks=False))
                files += 1
                if stop_after is not None and files > stop_after:
                    return used, files
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return used, files


def _deleted_bytes(pids: Iterable[int], roots: tuple[str, ...]) -> int:
    """Files that are open but have no name, as `tempfile.TemporaryFile` makes them."""
    sizes = {}
    for pid in pids:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = entry.stat()
                    if status.st_nlink == 0 and str(Path(entry).readlink()).startswith(roots):
                        sizes[status.st_dev, status.st_ino] = _size(status)
    return sum(sizes.values())


def _size(status: os.stat_result) -> int:
    # A sparse file counts in full, since collecting it as an artifact would fill it in.
    return max(status.st_size, _BLOCK_BYTES)
