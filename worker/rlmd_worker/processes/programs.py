"""Runs any program to its end, confined to a grant."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from rlmd_confined.kernel.file_rules import Ruleset, landlock_abi
from rlmd_confined.kernel.grant import MIB, Grant
from rlmd_confined.kernel.privileges import open_memory_file
from rlmd_confined.kernel.syscall_rules import compiled_filter
from rlmd_worker.engine.ports import Stop
from rlmd_worker.processes.fork_server import PACKAGES_ROOT
from rlmd_worker.processes.meter import PATROL_EVERY_S, Meter
from rlmd_worker.processes.scratch import remove_tree

MAX_STDOUT_BYTES = 8 * MIB
STDERR_BYTES = 2**16
_LAUNCH = f"""
import sys
sys.path.append({str(PACKAGES_ROOT)!r})
from rlmd_confined.kernel.launcher import main
main()
"""
_PREFIXES = tuple(map(Path, ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)))
# Never a whole prefix, since a project or a home may be one.
_INSTALLED = ("bin", "sbin", "lib", "lib64", "libexec", "pyvenv.cfg")


@dataclass(frozen=True)
class Program:
    """A command line that starts with a program's full path, and how to run it."""

    command: list[str]
    timeout_s: float
    variables: dict[str, str] = field(default_factory=dict)


@dataclass
class Finished:
    """What a program printed, and how it ended."""

    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    """Its last STDERR_BYTES."""
    code: int | None = None
    """Minus the signal that ended it; None if its launcher was killed."""
    passed_limit: str | None = None


def search_path() -> str:
    """A program's PATH. A relative entry would find programs where the model writes."""
    searched = [str(Path(sys.executable).parent), *os.get_exec_path()]
    return os.pathsep.join(dict.fromkeys(filter(os.path.isabs, searched)))


def run_program(program: Program, grant: Grant, stdin: bytes, stop: Stop) -> Finished:
    """However this ends, none of its processes is left. Raises OSError if it cannot be launched."""
    runnable = [*_installations(Path(program.command[0])), *grant.runnable]
    grant = replace(grant, folder=grant.folder.resolve(), runnable=runnable)
    temp = Path(tempfile.mkdtemp(prefix="program-", dir=grant.folder.parent))
    try:
        channel, theirs = socket.socketpair()
        with channel, theirs:
            # This measures what is there first.
            watch = _Watch(grant, temp, channel, program.timeout_s, stop.tenant)
            with _launch(program, grant, stdin, temp, theirs) as launcher:
                return watch.until_ended(launcher, stop)
    finally:
        remove_tree(temp)


def _installations(program: Path) -> list[Path]:
    """The system's programs, the worker's Python, and the installation that `program` is from."""
    homes = [path.parents[1] for path in (program, program.resolve()) if path.parent.name == "bin"]
    return [prefix / part for prefix in dict.fromkeys([*_PREFIXES, *homes]) for part in _INSTALLED]


def _launch(
    program: Program, grant: Grant, stdin: bytes, temp: Path, channel: socket.socket
) -> subprocess.Popen[bytes]:
    abi = landlock_abi()
    with (
        channel,
        contextlib.closing(Ruleset(abi, temp, grant.hidden)) as ruleset,
        _in_memory(compiled_filter(abi, grant.network, starts_programs=True)) as filter_file,
        _in_memory(stdin) as stdin_file,
    ):
        ruleset.allow_grant(grant)
        descriptors = (channel.fileno(), ruleset.descriptor, filter_file)
        numbers = (*descriptors, grant.max_allocation_bytes, grant.max_file_bytes)
        return subprocess.Popen(
            [sys.executable, "-IS", "-c", _LAUNCH, *map(str, numbers), *program.command],
            stdin=stdin_file,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=grant.folder,
            env=_environment(program, temp),
            pass_fds=descriptors,
            start_new_session=True,
        )


def _environment(program: Program, temp: Path) -> dict[str, str]:
    defaults = {"HOME": str(temp), "TMPDIR": str(temp), "LANG": "C.UTF-8"}
    if libraries := os.environ.get("LD_LIBRARY_PATH"):  # Some interpreters need it.
        absolute = filter(os.path.isabs, libraries.split(os.pathsep))
        defaults["LD_LIBRARY_PATH"] = os.pathsep.join(absolute)
    return defaults | program.variables | {"PATH": search_path()}


@contextlib.contextmanager
def _in_memory(content: bytes) -> Iterator[int]:
    """Read-only, since a program could otherwise fill it with memory that no meter sees."""
    with os.fdopen(open_memory_file(), "wb") as file:
        file.write(content)
        file.flush()
        os.fchmod(file.fileno(), 0o400)
        with Path(f"/proc/self/fd/{file.fileno()}").open("rb") as reading:
            yield reading.fileno()


class _Watch:
    def __init__(
        self, grant: Grant, temp: Path, channel: socket.socket, timeout_s: float, tenant: str
    ) -> None:
        self._channel = channel
        self._timeout_s = timeout_s
        self._finished = Finished()
        self._reports = bytearray()
        """From the launcher: the id of the program's process group, and then its exit code."""
        self._open = {channel.fileno(): self._reports}
        self._meter = Meter(grant, temp, self._pids, tenant)
        self._next_patrol = time.monotonic() + PATROL_EVERY_S
        self._deadline = time.monotonic() + timeout_s

    def until_ended(self, launcher: subprocess.Popen[bytes], stop: Stop) -> Finished:
        assert launcher.stdout and launcher.stderr
        self._open[launcher.stdout.fileno()] = self._finished.stdout
        self._open[launcher.stderr.fileno()] = self._finished.stderr
        try:
            while self._channel.fileno() in self._open and not self._finished.passed_limit:
                stop.check()
                self._read()
                self._finished.passed_limit = self._passed_limit()
        finally:
            self._channel.shutdown(socket.SHUT_WR)
            while self._channel.fileno() in self._open:
                self._read()
            match self._reports.split():
                case [_, code]:
                    self._finished.code = int(code)
                case [group]:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(int(group), signal.SIGKILL)
        while self._open and self._read():
            pass
        self._finished.passed_limit = self._finished.passed_limit or self._too_long()
        return self._finished

    def _read(self) -> bool:
        waiting = select.poll()
        for descriptor in self._open:
            waiting.register(descriptor, select.POLLIN)
        ready = waiting.poll(PATROL_EVERY_S * 1000)
        for descriptor, _ in ready:
            if chunk := os.read(descriptor, 2**16):
                self._open[descriptor] += chunk
            else:
                del self._open[descriptor]
        del self._finished.stdout[MAX_STDOUT_BYTES + 1 :]
        del self._finished.stderr[:-STDERR_BYTES]
        return bool(ready)

    def _passed_limit(self) -> str | None:
        if self._running_group() is None:
            return None
        now = time.monotonic()
        if now > self._deadline:
            return f"timed out after {self._timeout_s:g} s"
        if now >= self._next_patrol:
            self._next_patrol = now + PATROL_EVERY_S
            self._meter.patrol()
        return self._meter.excess.what if self._meter.excess else self._too_long()

    def _too_long(self) -> str | None:
        if len(self._finished.stdout) > MAX_STDOUT_BYTES:
            return f"printed over {MAX_STDOUT_BYTES // MIB} MiB"
        return None

    def _running_group(self) -> int | None:
        reports = self._reports.split()
        return int(reports[0]) if len(reports) == 1 else None

    def _pids(self) -> list[int]:
        members = []
        if group := self._running_group():
            for pid in psutil.pids():
                with contextlib.suppress(OSError):
                    if os.getpgid(pid) == group:
                        members.append(pid)
        return members
