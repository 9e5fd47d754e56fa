"""One forked process, and the descriptors and temporary folder that go with it."""

import contextlib
import os
import select
import signal
import socket
import tempfile
import threading
import time
from pathlib import Path

from rlmd.errors import SandboxUnavailable
from rlmd_confined.kernel.grant import Grant
from rlmd_confined.kernel.privileges import open_pidfd, signal_pidfd
from rlmd_worker.processes.fork_server import ForkServer
from rlmd_worker.processes.meter import Meter
from rlmd_worker.processes.scratch import Scratch, remove_tree

_CPUCLOCK_SCHED = 2


class Child:
    """A forked process. Any thread may signal it: its pidfd never comes to mean another one."""

    meter: Meter

    def __init__(self, server: ForkServer, scratch: Path) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._code: int | None = None
        self._measured_cpu_time = 0
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            self.temp = Path(tempfile.mkdtemp(prefix="temp-", dir=scratch))
            ours.callback(remove_tree, self.temp)
            self.channel, their_channel = socket.socketpair()
            ours.enter_context(self.channel)
            theirs.enter_context(their_channel)
            self.output, their_output = os.pipe()
            ours.callback(os.close, self.output)
            theirs.callback(os.close, their_output)
            self.pid = server.fork(their_channel.fileno(), their_output, self.temp)
            try:
                self._pidfd = open_pidfd(self.pid)
            except OSError as error:
                self.channel.close()  # The child exits on seeing this.
                theirs.close()
                server.reap(self.pid)
                raise SandboxUnavailable(
                    f"pidfd_open failed: {os.strerror(error.errno or 0)}"
                ) from None
            ours.callback(os.close, self._pidfd)
            self._resources = ours.pop_all()
        self.channel.setblocking(False)
        os.set_blocking(self.output, False)

    @property
    def reaped(self) -> bool:
        return self._code is not None

    def start_meter(self, grant: Grant, tenant: str) -> None:
        self.meter = Meter(grant, self.temp, lambda: [self.pid], tenant)

    def patrol(self) -> None:
        """Kills it if it has passed a limit. While it is idle, this costs next to nothing."""
        clock = (~self.pid << 3) | _CPUCLOCK_SCHED  # As clock_getcpuclockid(3) computes it.
        try:
            cpu_time = time.clock_gettime_ns(clock)
        except OSError:
            return
        if cpu_time != self._measured_cpu_time:
            if self.meter.patrol():
                self._measured_cpu_time = cpu_time
            self.enforce_limits()

    def enforce_limits(self) -> None:
        # With no memory in use, its main thread has gone, and others would run on unmeasured.
        if self.meter.excess or not self.meter.memory_in_use:
            self.signal(signal.SIGKILL)

    def signal(self, number: int) -> None:
        with self._lock:
            if self._code is None:
                signal_pidfd(self._pidfd, number)

    def has_ended(self, within_s: float | None = 0) -> bool:
        if self._code is not None:
            return True
        poll = select.poll()
        poll.register(self._pidfd, select.POLLIN)
        return bool(poll.poll(None if within_s is None else within_s * 1000))

    def kill(self) -> int:
        """Waits until the process is gone. Returns its exit code, or minus its fatal signal."""
        self.signal(signal.SIGKILL)
        self.has_ended(within_s=None)
        with self._lock:
            if self._code is None:
                try:
                    self._code = self._server.reap(self.pid)
                except SandboxUnavailable:
                    self._code = -signal.SIGKILL  # The server's death killed it.
            return self._code

    def close(self) -> None:
        self.kill()
        self._resources.close()


class Forker:
    """Forks children for any thread, and starts a fork server whenever none is running."""

    def __init__(self, scratch: Scratch, module: str) -> None:
        self._scratch = scratch
        self._module = module
        self._server: ForkServer | None = None
        self._lock = threading.Lock()
        self._closed = False

    def fork(self) -> Child:
        with self._lock:
            if self._closed:
                raise SandboxUnavailable("The worker is shutting down.")
            if self._server and not self._server.alive:
                self._server.close()
                self._server = None
            server = self._server = self._server or ForkServer(self._scratch, self._module)
        return Child(server, self._scratch.folder)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._server:
                self._server.close()
