"""The process that imports litellm once, and forks a call process for each socket it is sent."""

import gc
import multiprocessing
import os
import pickle
import signal
import socket
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkContext, ForkServerContext

from rlmd.errors import SetupError
from rlmd.redaction import Redactor
from rlmd.settings import Settings
from rlmd_worker.engine.ports import Stop
from rlmd_worker.models.catalog import ModelKey
from rlmd_worker.models.pooled.messages import Traits

_FORK = multiprocessing.get_context("fork")


class CallServer:
    """Forks call processes, which die with it."""

    def __init__(self, settings: Settings, forks: ForkContext | ForkServerContext = _FORK) -> None:
        """It is a fork of this process, which must not have started a thread yet."""
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = forks.Process(target=_serve, args=[theirs, settings])
            self._process.start()

    def wait_for_models(self) -> dict[ModelKey, Traits]:
        """Raises SetupError."""
        try:
            with self._control.makefile("rb") as greeting:
                answer: dict[ModelKey, Traits] | SetupError = pickle.load(greeting)
        except EOFError:
            raise SetupError("The models could not be loaded; the log above may say why.") from None
        if isinstance(answer, SetupError):
            raise answer
        return answer

    @property
    def alive(self) -> bool:
        return not wait([self._process.sentinel], 0)

    def fork(self) -> Connection:
        """If the server has died, this looks like a process that died at once."""
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        return Connection(ours.detach())

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._control.close()


def _serve(control: socket.socket, settings: Settings) -> None:
    """It starts no thread, so that it can always fork."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # They are for the worker, which then winds down.
    from rlmd_worker.models.adapter import litellm_models
    from rlmd_worker.models.pooled.calls import make_calls

    try:
        models = litellm_models(settings.models, Redactor(settings), Stop())
    except SetupError as error:
        control.sendall(pickle.dumps(error))
        return
    control.sendall(pickle.dumps({key: Traits.of(model) for key, model in models.items()}))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that the kernel reaps them.
    gc.freeze()  # A collection in a child would write to every object, and so copy its page.
    worker = multiprocessing.parent_process()
    assert worker
    while worker.sentinel not in wait([control, worker.sentinel]):
        for descriptor in socket.recv_fds(control, 1, 1)[1]:
            if os.fork() == 0:
                control.close()
                make_calls(Connection(descriptor), models)
            os.close(descriptor)
