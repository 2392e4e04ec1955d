"""LibreTranslate's routes for files: one takes a file, and the other gives its translation."""

import asyncio
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import cast
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.responses import Response
from pydantic import BaseModel, Field

from paec import _files
from paec._engine import Engine
from paec.server import limits
from paec.server.detection import route
from paec.server.fields import Upload
from paec.server.libretranslate import AUTO
from paec.server.limits import Refusal
from paec.server.methods import Method
from paec.server.schemas import LanguageCode, Loose
from paec.server.service import Served, Service
from paec.server.texts import no_store_for
from paec_control.errors import PaecError
from paec_control.formats.kinds import SUFFIXES
from paec_control.types import Translation, Unit

router = APIRouter(tags=["LibreTranslate"])
_LONGEST_NAME = 60  # characters, which may take four bytes each
_TEMPLATES = {".pot": ".po"}


class FileQuery(Loose):
    """A multipart form, which also has the `file`."""

    source: LanguageCode
    target: LanguageCode
    encoding: str = Field("utf-8", max_length=64, description="If it has no byte-order mark.")


class TranslatedFile(BaseModel):
    """With the counts of its segments."""

    translatedFileUrl: str
    translated: int
    exact: int
    ok: int
    review: int
    failed: int


class Downloads:
    """Translated files, which are kept in memory for a while. Only the event loop uses it."""

    def __init__(self) -> None:
        self.files: dict[str, Upload] = {}
        """By the secret name in their address, the oldest first."""

    def keep(self, file: Upload) -> str:
        name = f"{secrets.token_hex(16)}.{file.name}"  # clients take the rest for the file's name
        self.files[name] = file
        asyncio.get_running_loop().call_later(limits.DOWNLOAD_SECONDS, self.files.pop, name, None)
        size = sum(len(each.content) for each in self.files.values())
        while size > limits.DOWNLOAD_BYTES and len(self.files) > 1:
            size -= len(self.files.pop(next(iter(self.files))).content)
        return name


@router.post("/translate_file")
async def translate_file(query: FileQuery, request: Request, service: Served) -> TranslatedFile:
    """Translate a file as `paec translate` does."""
    engines = service.stores.fitting(None if query.source == AUTO else query.source, query.target)
    upload, loop = _checked(request.state.upload), asyncio.get_running_loop()
    service.worker.require_room()

    def translated() -> tuple[Upload, dict[str, int]]:
        """A file can be read only for a language pair, so each that may be its own is tried."""
        faults: list[Exception] = []
        for engine in engines:
            queued = _Queued(engine, request, service, loop, engines * (query.source == AUTO))
            try:
                return _translated(queued, upload, query.encoding, service.stores.codes(engine)[1])
            except (PaecError, _OtherLanguage) as error:
                faults.append(error)
        fault = next((each for each in faults if isinstance(each, PaecError)), faults[0])
        raise Refusal(400, f"Invalid request: {fault}")

    result, counts = await asyncio.wrap_future(service.worker.file(translated))
    name = request.app.state.downloads.keep(result)
    url = f"{_address(request)}/download_file/{quote(name)}"
    return TranslatedFile(translatedFileUrl=url, **counts)


@router.get("/download_file/{name}", response_class=Response)
async def download_file(name: str, request: Request) -> Response:
    """A translated file. Its address is a secret, and no key is needed."""
    if not (file := request.app.state.downloads.files.get(name)):
        raise Refusal(404, "there is no such file, or it has expired")
    plain = re.sub(r"[^\w.-]", "_", file.name, flags=re.ASCII)
    disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(file.name)}"
    headers = {"Content-Disposition": disposition}
    return Response(file.content, headers=headers, media_type="application/octet-stream")


class _OtherLanguage(Exception):
    pass


class _Queued:
    """All that `translate_file` needs of an engine, with the units sent through the queue.

    Args:
        candidates: if there are any, the first units must be in this engine's language of theirs.
    """

    def __init__(
        self,
        engine: Engine,
        request: Request,
        service: Service,
        loop: asyncio.AbstractEventLoop,
        candidates: Sequence[Engine],
    ) -> None:
        self.store, self._engine, self._candidates = engine.store, engine, candidates
        self._request, self._service, self._loop = request, service, loop
        self._characters = 0

    def translate(
        self, units: Sequence[Unit], advance: Callable[[int], object] = lambda units: None
    ) -> list[Translation]:
        if self._candidates and not self._characters:
            self._require_language("\n".join(unit.text for unit in units))
        self._characters += sum(len(unit.text) for unit in units)
        limits.require_within(limits.CHARACTERS, self._characters, "characters to translate")
        work = self._service.translate(self._request, Method(self._engine), units)
        try:
            translations = asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except PaecError as error:  # the store's fault, and not the file's
            raise Refusal(500, str(error)) from error
        advance(len(units))
        return translations

    def _require_language(self, text: str) -> None:
        engine, detected = route(self._service.stores, self._candidates, text)
        if engine is not self._engine:
            target = self.store.manifest.model.target_language
            raise _OtherLanguage(no_store_for(detected.language, target))


def _checked(upload: Upload | None) -> Upload:
    """With a name that is safe as a path."""
    if upload is None:
        raise Refusal(400, "Invalid request: missing file parameter")
    name = re.sub(r"[^\w.+@-]", "_", PureWindowsPath(upload.name).name)[-_LONGEST_NAME:]
    if Path(name).suffix.lower().lstrip(".") not in SUFFIXES:
        offered = ", ".join(SUFFIXES)
        raise Refusal(400, f"Invalid request: file format not supported; these are: {offered}")
    return upload._replace(name=name)


def _translated(
    engine: _Queued, upload: Upload, encoding: str, target: str
) -> tuple[Upload, dict[str, int]]:
    with tempfile.TemporaryDirectory(prefix="paec-") as folder:
        source = Path(folder, upload.name)
        suffix = _TEMPLATES.get(source.suffix.lower(), source.suffix)
        result = source.with_name(f"{source.stem}_{target}{suffix}")
        source.write_bytes(upload.content)
        try:
            counts = _files.translate_file(cast(Engine, engine), source, result, encoding)
        except PaecError as error:
            message = str(error).replace(f"{folder}{os.sep}", "")
            raise PaecError(message.replace("--encoding", "the field encoding")) from error
        return Upload(result.name, result.read_bytes()), counts


def _address(request: Request) -> str:
    """As the client knows the server. Only the sender sees it, so a false header harms nobody."""

    def forwarded(name: str, own: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", own).partition(",")[0].strip()

    origin = f"{forwarded('proto', 'http')}://{forwarded('host', request.url.netloc)}"
    return origin + forwarded("prefix", "").rstrip("/")
