"""The sandboxes' fork server, which imports the data libraries once."""

import socket
from pathlib import Path

from . import libraries
from .confinement import Confinement
from .forking import serve_forks
from .session import Session
from .wire import Channel


def serve(control: socket.socket) -> None:
    confinement = Confinement()
    libraries.preload()

    def be_a_sandbox(connection: socket.socket, temp: Path, server: int) -> None:
        libraries.use_temp_folder(temp)
        confinement.begin(server, temp)
        Session(Channel(connection), confinement).serve()

    serve_forks(control, be_a_sandbox)
