"""What the routes share: the stores, reached through the queue."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Annotated, Any, TypeVar

from fastapi import Depends
from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request

from paec._engine import Engine
from paec.server.chunks import cut, joined
from paec.server.limits import Refusal
from paec.server.methods import Method
from paec.server.stores import Stores, languages_of
from paec.server.worker import Worker
from paec_control.errors import PaecError
from paec_control.explain.explanation import Json
from paec_control.text.markup.marked import Marked
from paec_control.types import Translation, Unit

T = TypeVar("T")
_CUT_AT_ONCE = 20_000  # characters; cutting more would hold up the event loop


class Error(BaseModel):
    error: str


class Service:
    def __init__(self, stores: Stores, worker: Worker, has_key: bool) -> None:
        self.stores, self.worker, self.has_key = stores, worker, has_key

    async def translate(
        self, request: Request, method: Method, units: Sequence[Unit], trace: bool = False
    ) -> list[Translation]:
        def all_cut() -> list[list[Unit]]:
            chunks = [cut(unit, languages_of(method.engine)[0]) for unit in units]
            try:  # here, or the whole batch would fail with it
                for chunk in itertools.chain.from_iterable(chunks):
                    Marked.of(chunk)
            except PaecError as error:
                raise Refusal(413, str(error)) from error
            return chunks

        is_long = sum(len(unit.text) for unit in units) > _CUT_AT_ONCE
        chunks = await asyncio.to_thread(all_cut) if is_long else all_cut()
        future = self.worker.translate(method, [chunk for own in chunks for chunk in own], trace)
        done = iter(await outcome(request, future))
        return [joined(list(itertools.islice(done, len(own)))) for own in chunks]

    async def explain(self, request: Request, engine: Engine, unit: Unit) -> Json:
        (translation,) = await self.translate(request, Method(engine), [unit], trace=True)
        future = self.worker.call(lambda: engine.explanation(unit, translation))
        return await outcome(request, future)

    async def read(self, request: Request, function: Callable[[], T]) -> T:
        return await outcome(request, self.worker.read(function))

    async def change(self, request: Request, function: Callable[[], T]) -> T:
        return await outcome(request, self.worker.change(function))


async def outcome(request: Request, future: Future[T]) -> T:
    """The result of the worker's `future`. If the client leaves first, the work is dropped."""
    done, gone = asyncio.wrap_future(future), asyncio.ensure_future(_leaving(request))
    try:
        either: list[asyncio.Future[Any]] = [done, gone]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not done.done():
            raise ClientDisconnect
        return done.result()
    finally:
        done.cancel()
        gone.cancel()


async def _leaving(request: Request) -> None:
    """A route without fields has not read the body."""
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _author(request: Request) -> str:
    return request.state.author


Served = Annotated[Service, Depends(_service)]
Author = Annotated[str, Depends(_author)]
"""The origin to record for the request's changes: its API key's name, or "server"."""
