"""The API process."""

import logging
import socket

import uvicorn

from rlmd.api.app import create_app
from rlmd.api.context import Context
from rlmd.settings import Settings

logger = logging.getLogger(__name__)

GRACE_S = 5


class _Server(uvicorn.Server):
    def __init__(self, context: Context) -> None:
        app = create_app()
        app.state.context = self._context = context
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                lifespan="off",
                timeout_graceful_shutdown=GRACE_S,
                # Longer than clients and proxies keep theirs, so they never reuse a closed one.
                timeout_keep_alive=75,
            )
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._context.watcher.start()
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._context.watcher.close()
        await super().shutdown(sockets)


def serve_api(settings: Settings, listener: socket.socket) -> None:
    server = _Server(Context(settings))
    logger.info("The API listens on %s, port %s.", *listener.getsockname()[:2])
    server.run([listener])
