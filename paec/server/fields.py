"""A request's fields, whether they came in its query, as a form or as JSON."""

import asyncio
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic_core import from_json
from python_multipart import create_form_parser
from python_multipart.multipart import Field, File
from starlette.requests import Request

from paec.server import limits
from paec.server.limits import Refusal
from paec_control.errors import first_line

_MOST_FIELDS = limits.TEXTS + 100


class Upload(NamedTuple):
    name: str
    content: bytes


def fields_of(request: Request, body: bytes) -> dict[str, Any]:
    """A file's value is an `Upload`."""
    body, kind = body.removeprefix(b"\xef\xbb\xbf"), request.headers.get("content-type", "")
    try:
        fields = _query(request.scope["query_string"])
        if kind.lower().startswith("multipart/"):
            fields |= _multipart(body, kind, takes_file=request.scope["path"] == "/translate_file")
        elif body.lstrip().startswith(b"{") or (body and "json" in kind.lower()):
            fields |= _json(body)  # whatever its type: curl and fetch give it others by default
        else:
            fields |= _query(body)
    except UnicodeError as error:
        raise Refusal(400, "Invalid request: it is not in UTF-8") from error
    except ValueError as error:
        raise Refusal(400, f"Invalid request: {first_line(error)}") from error
    return fields


async def read_body(request: Request) -> bytes:
    body, what = bytearray(), "bytes in the request"
    limits.require_within(limits.BODY_BYTES, int(request.headers.get("content-length", 0)), what)
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                limits.require_within(limits.BODY_BYTES, len(body), what)
    except TimeoutError as error:
        raise Refusal(408, f"the request took over {limits.BODY_SECONDS} s to arrive") from error
    return bytes(body)


def _json(body: bytes) -> dict[str, Any]:
    try:
        content = from_json(body, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error})") from error
    if not isinstance(content, dict):
        raise ValueError("its JSON must be an object")
    return content


def _query(data: bytes) -> dict[str, Any]:
    limits.require_within(_MOST_FIELDS, data.count(b"&"), "fields")
    return _gathered(parse_qsl(data.decode(), keep_blank_values=True, errors="strict"))


def _multipart(body: bytes, kind: str, takes_file: bool) -> dict[str, Any]:
    pairs: list[tuple[str, str]] = []
    files: list[File] = []

    def on_field(field: Field) -> None:
        pairs.append(((field.field_name or b"").decode(), (field.value or b"").decode()))
        limits.require_within(_MOST_FIELDS, len(pairs), "fields")

    def on_file(file: File) -> None:
        if not takes_file:
            raise ValueError("it holds a file; send the text as a field, or use /translate_file")
        if files or file.field_name != b"file":
            raise ValueError("send one file, in the field file")
        files.append(file)

    headers = {"Content-Type": kind.encode("latin-1")}
    in_memory = {"MAX_MEMORY_FILE_SIZE": limits.BODY_BYTES}
    parser = create_form_parser(headers, on_field, on_file, config=in_memory)
    parser.write(body)
    parser.finalize()
    return _gathered(pairs) | ({"file": _upload(files[0])} if files else {})


def _upload(file: File) -> Upload:
    file.file_object.seek(0)
    return Upload((file.file_name or b"").decode(errors="replace"), file.file_object.read())


def _gathered(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A name that is repeated, or that ends in [], gives a list."""
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {
        name.removesuffix("[]"): values if len(values) > 1 or name.endswith("[]") else values[0]
        for name, values in lists.items()
    }
