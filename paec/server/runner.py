"""The HTTP server, from its start to its graceful stop."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from types import FrameType

import uvicorn

from paec._engine import Engine
from paec.server import limits
from paec.server.app import make_app
from paec.server.connection import Connection
from paec.server.keys import Key
from paec.server.worker import Worker
from paec_control.models.threads import release_threads

_GRACE_SECONDS = 5


class Server(uvicorn.Server):
    """After a signal, or once `should_exit` is set, requests have a few seconds to finish.

    Args:
        engines: one for each language pair.
        on_ready: called once requests are being answered.
    """

    def __init__(
        self,
        engines: Sequence[Engine],
        keys: Sequence[Key],
        *,
        queue_size: int,
        batch_size: int,
        on_ready: Callable[[], object] = lambda: None,
    ) -> None:
        app = make_app(engines, keys, queue_size=queue_size, batch_size=batch_size)
        self.worker: Worker = app.state.service.worker
        self._on_ready = on_ready
        config = uvicorn.Config(
            app,
            http=Connection,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # a query can hold the key, and users' text
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=limits.IDLE_SECONDS,
            timeout_graceful_shutdown=2 * _GRACE_SECONDS,
        )
        super().__init__(config)

    def run_on(self, listener: socket.socket) -> None:
        """When this returns, the engines are no longer in use."""
        release_threads()  # those that loaded the models
        try:
            self.run([listener])
        finally:
            self.worker.stop()
            self.worker.join()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, self.worker.stop)
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own would raise the signal again, before the store is closed."""
        self.force_exit, self.should_exit = self.should_exit, True
