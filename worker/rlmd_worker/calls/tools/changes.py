"""What a tool did to the run's folder: kept with its call, and repeated when that is served."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from rlmd.contract.events import HostCalled
from rlmd.errors import HostError, Invalid
from rlmd_worker.engine.host_functions import HostResult
from rlmd_worker.workspace.freezing import MAX_DEPTH, MAX_FILES, is_plain_name
from rlmd_worker.workspace.live_folder import LiveFolder

Stamps = dict[str, tuple[int, int, int]]


class Changes:
    """Finds, keeps and restores the changes that tools make to a run's folder."""

    def __init__(self, folder: LiveFolder) -> None:
        self.folder = folder
        self._written_by: dict[str, int] = {}

    def rewind(self) -> None:
        """The cells start over, in a clean folder."""
        self._written_by.clear()

    def stamps(self) -> Stamps:
        """Of each regular file. Any write moves a file's ctime, which no tool can set."""
        found = {}
        for parent, folders, names, descriptor in os.fwalk(self.folder.path):
            within = Path(parent).relative_to(self.folder.path)
            if len(within.parts) + 1 >= MAX_DEPTH:
                folders.clear()
            for name in names:
                with suppress(FileNotFoundError):
                    facts = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                    if stat.S_ISREG(facts.st_mode):
                        found[str(within / name)] = (facts.st_ino, facts.st_size, facts.st_ctime_ns)
        return found

    def keep(self, before: Stamps, result: HostResult) -> str | None:
        """Add the changes since `before` to `result`. Returns why some could not be kept."""
        after, fault = self.stamps(), None
        changed = sorted(name for name in after if after[name] != before.get(name))
        result.removed = sorted(filter(is_plain_name, before.keys() - after.keys()))
        if len(changed) > MAX_FILES:
            return f"changed over {MAX_FILES} files, which is more than a call can keep"
        for name in changed:
            try:
                if not is_plain_name(name):
                    raise HostError(f"{name[:200]!r} has a backslash or control character.")
                result.files.append(self.folder.keep(name))
            except (HostError, Invalid) as error:
                fault = f"wrote a file that cannot be kept: {error}".rstrip(".")
        return fault

    def restore(self, logged: HostCalled) -> None:
        """Threads may ask in a new order, so an earlier call must not undo a later one."""
        names = [*logged.removed, *(file.name for file in logged.files)]
        due = {name for name in names if self._written_by.get(name, 0) <= logged.number}
        self._written_by |= dict.fromkeys(due, logged.number)
        files = [file for file in logged.files if file.name in due]
        removed = [name for name in logged.removed if name in due]
        self.folder.restore(logged.model_copy(update={"files": files, "removed": removed}))
