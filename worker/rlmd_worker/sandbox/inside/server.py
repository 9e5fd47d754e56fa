"""The fork server: imports the data libraries once, then forks and reaps on request."""

import gc
import json
import os
import socket
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from . import libraries
from .confinement import Confinement
from .session import Session
from .wire import Channel

_MAX_MESSAGE_BYTES = 16384
_CHANNEL_FD = 3


def serve(control: socket.socket) -> None:
    """Returns when the worker hangs up or dies, which in turn kills every child."""
    confinement = Confinement()
    libraries.preload()
    # A collection in a child would write to every object's header, and so copy its page.
    gc.collect()
    gc.freeze()
    control.send(b"{}")
    while True:
        message, fds, _, _ = socket.recv_fds(control, _MAX_MESSAGE_BYTES, 2)
        if not message:
            return
        try:
            reply = _answer(json.loads(message), fds, control, confinement)
        except OSError as error:
            reply = {"error": str(error)}
        for fd in fds:
            os.close(fd)
        control.send(json.dumps(reply).encode())


def _answer(
    request: dict[str, Any], fds: list[int], control: socket.socket, confinement: Confinement
) -> dict[str, Any]:
    if request["type"] == "reap":
        return {"code": os.waitstatus_to_exitcode(os.waitpid(request["pid"], 0)[1])}
    server = os.getpid()
    pid = os.fork()
    if pid == 0:
        control.detach()
        _become_sandbox(fds, Path(request["temp"]), server, confinement)
    return {"pid": pid}


def _become_sandbox(fds: list[int], temp: Path, server: int, confinement: Confinement) -> NoReturn:
    try:
        channel, output = fds
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.dup2(channel, _CHANNEL_FD)
        os.closerange(_CHANNEL_FD + 1, os.sysconf("SC_OPEN_MAX"))
        sys.dont_write_bytecode = True
        libraries.use_temp_folder(temp)
        connection = socket.socket(fileno=_CHANNEL_FD)
        confinement.begin(server, temp)
        Session(Channel(connection), confinement).serve()
    except BaseException as error:
        os.write(2, "".join(traceback.format_exception_only(error)).encode(errors="replace"))
    finally:
        os._exit(1)
