"""Who may ask for what.

A translation can be a stored sentence word for word, so whoever may translate can read the memory.
Web pages of other origins therefore need the API key to translate, and can do nothing else.
"""

import hashlib
import hmac
import re
from collections.abc import Mapping

from starlette.datastructures import Headers

from paec.server.keys import KEY_VARIABLE, UNNAMED
from paec.server.limits import Refusal

_PUBLIC = {"/", "/health", "/openapi.json", "/languages", "/frontend/settings"}
_FOR_PLUG_INS = {"/translate", "/detect", "/languages", "/frontend/settings"}
# localhost, a name under it or an IP address, with any port. DNS rebinding can give a stranger's
# page none of these.
_LOCAL_HOST = re.compile(r"(([a-z0-9-]+\.)*localhost\.?|[\d.]+|\[[\da-f:.]+\])(:\d+)?", re.I)
# The origin of a browser extension or of a desktop app, such as moz-extension://0a1b.
_INSTALLED = re.compile(r"([a-z-]+-extension|app)://[\w.-]+", re.ASCII)


class Access:
    """`keys` has the API keys by their origin, as `read_keys` gives them."""

    def __init__(self, keys: Mapping[str, str]) -> None:
        self._digests = {origin: _digest(key) for origin, key in keys.items()}

    @property
    def has_key(self) -> bool:
        return bool(self._digests)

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

    def authenticate(self, path: str, headers: Headers, field: object) -> str:
        """The origin to record for the request's changes. `field` is its `api_key`."""
        if not self.has_key or path in _PUBLIC:
            return UNNAMED
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        given = field or (bearer.strip() if scheme.lower() == "bearer" else "")
        digest = _digest(str(given))
        for origin, known in self._digests.items():
            if hmac.compare_digest(digest, known):
                return origin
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
