"""What every request passes first. The routes behind it get its fields as JSON, less the key."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from pydantic_core import to_json
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from paec.server.access import DEEPL, Access
from paec.server.fields import Upload, fields_of, read_body
from paec.server.limits import Refusal
from paec_control.errors import PaecError
from paec_control.progress import log

GONE = 499
"""The status under which a request is counted if its client left first."""
_DRAIN_SECONDS = 2
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "3600",
}


class Middleware:
    """
    Args:
        policy: the Content-Security-Policy.
        observe: hears each request's path, status and seconds.
    """

    def __init__(
        self, app: ASGIApp, access: Access, policy: str, observe: Callable[[str, int, float], None]
    ) -> None:
        self._app, self._access, self._observe = app, access, observe
        self._headers = {
            "Content-Security-Policy": policy,
            "X-Frame-Options": "DENY",
            "X-Content-Type-Options": "nosniff",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "Cache-Control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = "/" + "/".join(filter(None, scope["path"].split("/")))  # clients join URLs loosely
        start, status, has_arrived = time.perf_counter(), GONE, False

        async def listen() -> Message:
            nonlocal has_arrived
            message = await receive()
            has_arrived = not message.get("more_body")
            return message

        request = Request({**scope, "path": path}, listen)
        shared = "origin" in request.headers and self._access.may_share(path, request.headers)

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers.update(self._headers)
                if shared:
                    headers["Access-Control-Allow-Origin"] = "*"
            elif not has_arrived:
                # Closing on a client that is still sending would cost it the answer.
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        while not has_arrived:
                            await listen()
                message = {"type": "http.response.body"}
            await send(message)

        try:
            await self._serve(request, answer)
        except ClientDisconnect:
            pass
        except Exception as error:
            await _response_to(error, path)(scope, receive, answer)
        self._observe(path, status, time.perf_counter() - start)

    async def _serve(self, request: Request, send: Send) -> None:
        path, headers = request.scope["path"], request.headers
        self._access.check_sender(path, headers)
        if request.method == "OPTIONS" and self._access.may_share(path, headers):
            await Response(status_code=204, headers=_PREFLIGHT)(
                request.scope, request.receive, send
            )
            return
        body = await read_body(request)
        fields = fields_of(request, body)
        key = fields.pop("api_key", None) or fields.pop("auth_key", None)  # the second is DeepL's
        author = self._access.authorise(path, headers, key, body)
        upload = fields.pop("file") if isinstance(fields.get("file"), Upload) else None
        unread = [{"type": "http.request", "body": to_json(fields)}]
        del body, fields

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        scope = {**request.scope, "state": {"author": author, "upload": upload}}
        MutableHeaders(scope=scope)["Content-Type"] = "application/json"
        await self._app(scope, receive, send)


def error_response(path: str, status: int, message: str, **details: object) -> JSONResponse:
    headers = {"Retry-After": "1"} if status == 429 else None
    name = "message" if path.startswith(DEEPL) else "error"
    return JSONResponse({name: message, **details}, status, headers)


def _response_to(error: Exception, path: str) -> JSONResponse:
    if isinstance(error, Refusal):
        return error_response(path, error.status, str(error), **error.details)
    if isinstance(error, PaecError | OSError):
        log.error("%r failed: %s", path, error)
        return error_response(path, 500, str(error))
    log.error("%r failed", path, exc_info=error)
    return error_response(path, 500, "the request failed; the server's log says why")
