"""The fork server of queries. It never sees a request, so its children inherit nobody's data."""

import gc
import json
import os
import socket
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from rlmd_worker.sandbox.inside.confinement import Confinement
from rlmd_worker.sandbox.inside.wire import Channel

from . import Refused, engine
from .network import NetworkedConfinement, network_files

_CHANNEL_FD = 3
_MAX_ERROR_CHARACTERS = 2000


def serve(control: socket.socket) -> None:
    """Returns when the worker hangs up or dies, which in turn kills every child."""
    engine.empty_database()
    offline, online, server = Confinement(), NetworkedConfinement(), os.getpid()
    gc.freeze()
    control.send(b"{}")
    while (received := socket.recv_fds(control, 16384, 2))[0]:
        order, fds = json.loads(received[0]), received[1]
        if order["type"] == "reap":
            reply = {"code": os.waitstatus_to_exitcode(os.waitpid(order["pid"], 0)[1])}
        elif pid := os.fork():
            reply = {"pid": pid}
        else:
            control.detach()
            _answer_once(fds, Path(order["temp"]), server, offline, online)
        for fd in fds:
            os.close(fd)
        control.send(json.dumps(reply).encode())


def _answer_once(
    fds: list[int], temp: Path, server: int, offline: Confinement, online: Confinement
) -> NoReturn:
    try:
        os.set_blocking(fds[1], False)  # Nobody reads it until the end.
        for source, target in ((fds[1], 1), (fds[1], 2), (fds[0], _CHANNEL_FD)):
            os.dup2(source, target)
        os.closerange(_CHANNEL_FD + 1, os.sysconf("SC_OPEN_MAX"))
        sys.dont_write_bytecode = True
        connection = socket.socket(fileno=_CHANNEL_FD)
        if request := Channel(connection).receive():
            os.environ.update(request["variables"], HOME=str(temp), TMPDIR=str(temp))
            is_remote = any(not table["uri"].startswith("/") for table in request["tables"])
            confinement, limits = online if is_remote else offline, request["limits"]
            confinement.begin(server, temp)
            readable = _local_tables(request) + (network_files() if is_remote else [])
            # This bounds address space, of which the readers' allocators reserve gigabytes.
            ceiling = (limits["memory_mb"] + 2048) << 20
            confinement.finish(temp, readable, ceiling, limits["spill_mb"] << 20)
            connection.sendall(json.dumps(_answer(request)).encode())
            connection.shutdown(socket.SHUT_WR)
    except BaseException as error:
        os.write(2, "".join(traceback.format_exception_only(error)).encode(errors="replace"))
    finally:
        os._exit(0)


def _local_tables(request: dict[str, Any]) -> list[Path]:
    """One that has become a link since the worker checked it stays unreadable."""
    paths = [Path(table["uri"]) for table in request["tables"] if table["uri"].startswith("/")]
    return [path for path in paths if os.access(path, os.R_OK) and path.resolve() == path]


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"value": engine.answer(request)}
    except Refused as error:
        return {"error": str(error)[:_MAX_ERROR_CHARACTERS]}
