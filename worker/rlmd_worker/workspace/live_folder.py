"""Moving files in and out of a working folder whose sandbox is alive, without following links."""

import errno
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rlmd.contract.events import HostCalled
from rlmd.contract.locations import split_path
from rlmd.contract.results import FileFacts
from rlmd.errors import HostError
from rlmd.store.disks import require_room_to_copy
from rlmd_worker.engine.ports import Stop
from rlmd_worker.sources.copying import copy_measured
from rlmd_worker.workspace.freezing import NO_FOLLOWING


@dataclass(frozen=True)
class LiveFolder:
    """The working folder, as host calls read and write it."""

    path: Path
    store: Callable[[FileFacts, Path], None]
    load: Callable[[FileFacts, Path], None]
    stop: Stop

    def keep(self, name: str) -> FileFacts:
        """Store a copy of one of its regular files with the run."""
        with self._parent_of(name) as (parent, leaf), self._spare_folder() as spare:
            with os.fdopen(os.open(leaf, NO_FOLLOWING, dir_fd=parent), "rb") as source:
                if not stat.S_ISREG(os.fstat(source.fileno()).st_mode):
                    raise HostError(f"{name} is not a regular file.")
                facts = copy_measured(source, spare, name, self.stop)
            self.store(facts, spare / name)
            return facts

    def put(self, file: FileFacts) -> None:
        """Write a file that is stored with the run."""
        with self._parent_of(file.name, make=True) as (parent, leaf), self._spare_folder() as spare:
            self.load(file, spare / "stored")
            require_room_to_copy(spare, file.size)
            # A copy, since a loaded file may share its bytes with the store.
            copy = shutil.copyfile(spare / "stored", spare / secrets.token_hex(4))
            os.rename(copy, leaf, dst_dir_fd=parent)

    def restore(self, logged: HostCalled) -> None:
        """Repeat what a logged call did to the folder."""
        for name in logged.removed:
            with suppress(HostError), self._parent_of(name) as (parent, leaf):
                os.unlink(leaf, dir_fd=parent)
        for file in logged.files:
            self.put(file)

    @contextmanager
    def _spare_folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.path.parent) as name:
            yield Path(name)

    @contextmanager
    def _parent_of(self, name: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        *folders, leaf = split_path(name) or ("",)
        parent = os.open(self.path, NO_FOLLOWING)
        try:
            for folder in folders:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=parent)
                inner = os.open(folder, NO_FOLLOWING | os.O_DIRECTORY, dir_fd=parent)
                os.close(parent)
                parent = inner
            yield parent, leaf
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise HostError(f"{name[:200]} cannot be used: {error.strerror}.") from None
        finally:
            os.close(parent)
