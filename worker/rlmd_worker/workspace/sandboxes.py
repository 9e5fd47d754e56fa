"""Fresh sandboxes under one run's limits."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from rlmd.contract.spec import RunSpec
from rlmd.errors import Invalid
from rlmd_worker.engine.ports import Stop
from rlmd_worker.processes.answers import StartCall
from rlmd_worker.processes.pool import Grant, SandboxPool
from rlmd_worker.processes.sandbox import CallResult, Sandbox
from rlmd_worker.processes.scratch import remove_tree
from rlmd_worker.sources.files import unavailable
from rlmd_worker.sources.folders import InputFolder
from rlmd_worker.sources.inputs import Inputs

# A sandbox may be killed from outside through no fault of its own.
TRIES = 3
UNPACK_TIMEOUT_S = 300
INPUTS = "inputs"


class CallServer(Protocol):
    """The run's host, which lies above this package because its calls use the run's folders."""

    new_calls: int

    def start(
        self, name: str, arguments: dict[str, Any], read_only: bool
    ) -> Future[Mapping[str, Any]]: ...

    def call_for_check(self, name: str, arguments: dict[str, Any]) -> Mapping[str, Any]: ...

    def begin_cell(self, number: int) -> None: ...

    def rewind(self) -> None: ...

    def move_on(self) -> None: ...


@dataclass
class Sandboxes:
    """Opens sandboxes that can read one run's inputs."""

    pool: SandboxPool
    spec: RunSpec
    inputs: Inputs
    host: CallServer
    scratch: Path
    disk_mb: int
    stop: Stop

    def __post_init__(self) -> None:
        self._numbers = itertools.count(1)
        for where, folder in self.inputs.folders.items():
            if folder.archive:
                with unavailable(where):
                    self._unpack(folder, folder.archive)

    def _unpack(self, folder: InputFolder, archive: Path) -> None:
        """A zip is a user's file, so only a sandbox opens it."""
        unpacked = self.new_folder() / "unpacked"

        def collect(made_in: Path) -> None:
            if (made_in / unpacked.name).exists():
                take_file(made_in, unpacked)

        arguments = {"path": str(archive), "target": unpacked.name}
        result = self.call("folders:unpack", arguments, collect=collect, timeout_s=UNPACK_TIMEOUT_S)
        if result.ending != "ok" or result.value:
            why = result.value or f"Unpacking it passed a limit of the sandbox ({result.ending})."
            raise Invalid(f"{archive.name} cannot be a folder. {why}")
        root = unpacked.parent.resolve().joinpath(unpacked.name, *folder.under)
        if not root.is_dir():
            raise Invalid(f"{archive.name} holds no such folder, or no files")
        folder.copy_local(root, lambda _: True, self.stop)
        remove_tree(unpacked.parent)
        archive.unlink()
        folder.archive = None

    def new_folder(self) -> Path:
        folder = self.scratch / f"folder-{next(self._numbers)}"
        folder.mkdir()
        return folder

    def open(self, folder: Path, readable: Sequence[Path] = (), seed: int = 0) -> Sandbox:
        memory_mb, readable = self.spec.limits.memory_mb, [self.scratch / INPUTS, *readable]
        return self.pool.open(
            Grant(folder, readable, memory_mb, self.disk_mb, seed), self.stop.tenant
        )

    def call(
        self,
        function: str,
        arguments: dict[str, Any],
        *,
        readable: Sequence[Path] = (),
        with_inputs: bool = False,
        collect: Callable[[Path], None] | None = None,
        timeout_s: float | None = None,
        serve: Callable[[Path], StartCall] | None = None,
    ) -> CallResult:
        """Call a function of `rlmd_confined.tasks` in a sandbox that nothing else has touched.

        After a good ending, `collect` may take files from the folder of the closed sandbox.
        Given that folder, `serve` returns what answers the function's host calls.
        """
        timeout_s = timeout_s or self.spec.limits.turn_timeout_s
        for _ in range(TRIES):
            folder = self.new_folder()
            if with_inputs:
                arguments = arguments | {"inputs": self.inputs.originals()}
            with self.open(folder, readable) as sandbox:
                if with_inputs:
                    sandbox.serve_calls(partial(self.host.start, read_only=True))
                elif serve:
                    sandbox.serve_calls(serve(folder))
                result = sandbox.call(function, arguments, timeout_s, self.stop)
            if collect and result.ending == "ok":
                collect(folder)
            remove_tree(folder)
            if result.ending != "killed":
                break
        return result


def take_file(folder: Path, target: Path) -> None:
    """For `collect`: moves the file of the target's name, unless it is a link."""
    if not (folder / target.name).is_symlink():
        (folder / target.name).rename(target)
