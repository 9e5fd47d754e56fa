"""`rlmd` commands as forks of one process that has already imported rlmd and its libraries.

A fork is a real process with its own variables, folder, signals and exit code, and it starts
seconds sooner. Tests of the start itself, and benchmarks, use `RLMD` instead.
"""

import errno
import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
import pyseccomp

PRELOADED = [
    "rlmd.cli.main",
    "rlmd.api.server",
    "rlmd_worker.daemon.main",
    "rlmd_worker.run.local",
    "rlmd_worker.models.adapter",
    "openai.resources",  # litellm imports it during the first call.
]

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(PRELOADED)


class Fork(psutil.Process):
    """A running `rlmd` command, which can be polled and waited for as a `psutil.Popen` can."""

    def __init__(
        self,
        arguments: Sequence[Any],
        folder: Path,
        variables: Mapping[str, str],
        stdout: Path,
        stderr: Path,
        before: Callable[[], None] | None = None,
    ) -> None:
        given = (list(map(str, arguments)), folder, dict(variables), stdout, stderr, before)
        stdout.touch()
        stderr.touch()
        self._child = FORKS.Process(target=_become_rlmd, args=given, daemon=True)
        self._child.start()
        super().__init__(self._child.pid)

    def poll(self) -> int | None:
        return self._child.exitcode

    def wait(self, timeout: float | None = None) -> int:
        self._child.join(timeout)
        if self._child.exitcode is None:
            raise psutil.TimeoutExpired(timeout, self.pid)
        return self._child.exitcode


def run_rlmd(
    *arguments: Any,
    cwd: Path,
    env: Mapping[str, str],
    before: Callable[[], None] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. `before` is called in the new process first."""
    with tempfile.TemporaryDirectory() as folder:
        stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
        code = Fork(arguments, cwd, env, stdout, stderr, before).wait()
        return subprocess.CompletedProcess(arguments, code, stdout.read_text(), stderr.read_text())


def read_input_from(path: Path) -> None:
    """For `before`: the file becomes the standard input."""
    os.dup2(os.open(path, os.O_RDONLY), 0)


def without_landlock() -> None:
    """For `before`: the process and its children see a kernel that has no Landlock."""
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
    rules.load()


def _become_rlmd(
    arguments: list[str],
    folder: Path,
    variables: dict[str, str],
    stdout: Path,
    stderr: Path,
    before: Callable[[], None] | None,
) -> None:
    from rlmd.cli.main import main

    multiprocessing.current_process().daemon = False  # Or it could start no process this way.
    gc.freeze()  # Or a collection would copy every page that the fork shares.
    for path, stream in ((stdout, sys.stdout), (stderr, sys.stderr)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream.fileno())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["rlmd", *arguments]
    if before:
        before()
    main()
