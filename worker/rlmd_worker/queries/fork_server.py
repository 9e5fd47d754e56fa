"""Starts the fork server of queries. It speaks as the sandboxes' one does."""

import socket
import subprocess
import sys
import threading

from rlmd_worker.sandbox import fork_server
from rlmd_worker.sandbox.scratch import Scratch

_START_TIMEOUT_S = 60
_PROGRAM = """
import socket, sys
control, *sys.path[:] = sys.argv[1:]
from rlmd_worker.queries.inside.server import serve
serve(socket.socket(fileno=int(control)))
"""


class QueryForkServer(fork_server.ForkServer):
    def __init__(self, scratch: Scratch) -> None:
        self._lock = threading.Lock()
        self._log = scratch.folder / "queries.log"
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.settimeout(_START_TIMEOUT_S)
        # Without the worker's variables: deltalake would merge any AZURE_* and AWS_* among them.
        variables = fork_server._environment(scratch) | {"AWS_EC2_METADATA_DISABLED": "true"}
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-Psu", "-c", _PROGRAM, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=variables,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._exchange(None)
