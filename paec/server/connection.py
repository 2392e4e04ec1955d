"""Timeouts for clients that are idle or slow. uvicorn has one only between two requests."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from paec.server import limits


class Connection(H11Protocol):
    """Closes a connection that keeps the server waiting for a request's headers, or for the
    client to read. No clock runs while a request is served: `fields` limits its body's time.

    The deadlines are absolute, so sending a byte now and then does not keep a connection open.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start("headers", limits.HEADER_SECONDS)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._is_serving():
            self._stop("headers", "idle")
        else:
            self._start("headers", limits.HEADER_SECONDS)

    def on_response_complete(self) -> None:
        super().on_response_complete()  # which begins a pipelined request, if there is one
        if not self._is_serving():
            self._start("idle", limits.IDLE_SECONDS)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start("answer", limits.BODY_SECONDS)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop("answer")

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop(*self._timers)

    def _is_serving(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _start(self, name: str, seconds: float) -> None:
        if name not in self._timers:  # `abort`, as `close` would wait for the client to read
            self._timers[name] = self.loop.call_later(seconds, self.transport.abort)

    def _stop(self, *names: str) -> None:
        for name in names:
            if timer := self._timers.pop(name, None):
                timer.cancel()
