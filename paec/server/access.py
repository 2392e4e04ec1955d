"""Who may ask for what.

A translation can be a stored sentence word for word, so whoever may translate can read the memory.
Web pages of other origins therefore need the API key to translate, and can do nothing else.
"""

import hashlib
import hmac
import re

from starlette.datastructures import Headers

from paec.server.limits import Refusal
from paec.server.listening import KEY_VARIABLE

_PUBLIC = {"/", "/health", "/openapi.json", "/languages", "/frontend/settings"}
_FOR_PLUG_INS = {"/translate", "/detect", "/languages", "/frontend/settings"}
# No DNS answer can give a stranger's page one of these names.
_LOCAL_HOST = re.compile(r"(([a-z0-9-]+\.)*localhost\.?|[\d.]+|\[[\da-f:.]+\])(:\d+)?", re.I)
_INSTALLED = re.compile(r"([a-z-]+-extension|app)://[\w.-]+", re.ASCII)


class Access:
    def __init__(self, api_key: str | None) -> None:
        self._digest = _digest(api_key) if api_key else None

    @property
    def has_key(self) -> bool:
        return self._digest is not None

    def may_share(self, path: str, headers: Headers) -> bool:
        """Whether another origin may send this request, and read the answer."""
        installed = _INSTALLED.fullmatch(headers.get("origin", ""))
        return path in _FOR_PLUG_INS and bool(installed or self.has_key)

    def check_sender(self, path: str, headers: Headers) -> None:
        if not self.has_key and not _LOCAL_HOST.fullmatch(headers.get("host", "localhost")):
            raise Refusal(403, f"a host name other than localhost needs {KEY_VARIABLE} to be set")
        if path in _PUBLIC or _is_own(headers) or self.may_share(path, headers):
            return
        if path in _FOR_PLUG_INS:
            raise Refusal(403, f"web pages of other origins need {KEY_VARIABLE} to be set")
        raise Refusal(403, "other origins may only translate")

    def check_key(self, path: str, headers: Headers, field: object) -> None:
        if self._digest is None or path in _PUBLIC:
            return
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        given = field or (bearer.strip() if scheme.lower() == "bearer" else "")
        if not hmac.compare_digest(_digest(str(given)), self._digest):
            raise Refusal(403, "Invalid API key" if given else "this server needs an API key")


def _is_own(headers: Headers) -> bool:
    """From the server's own page, from the address bar, or from no browser at all."""
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if origin is None:
        return site in (None, "none", "same-origin")
    if site is None:  # browsers send it only to loopback and over HTTPS
        return origin in (f"{scheme}://{headers.get('host')}" for scheme in ("http", "https"))
    return site == "same-origin"


def _digest(key: str) -> bytes:
    """Digests are all of one length, so comparing them does not tell the key's."""
    return hashlib.sha256(key.encode(errors="backslashreplace")).digest()
