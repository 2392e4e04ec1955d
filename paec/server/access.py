"""Who may ask for what.

A translation can be a stored sentence word for word, so whoever may translate can read the memory.
Web pages of other origins therefore need an API key to translate, and can do nothing else.
"""

import hashlib
import hmac
import re
from collections.abc import Sequence
from contextlib import suppress

from standardwebhooks import Webhook
from standardwebhooks.webhooks import WebhookVerificationError
from starlette.datastructures import Headers

from paec.server.keys import KEY_VARIABLE, Key, Scope
from paec.server.limits import Refusal

_PUBLIC = {"/", "/health", "/openapi.json", "/languages", "/frontend/settings"}
_DOWNLOADS = "/download_file/"  # the rest of the path is a secret, and stands for the key
_WEBHOOK = "/weblate"
DEEPL = "/v1/", "/v2/", "/v3/"
"""How the paths of DeepL's API begin."""
_SCOPES: dict[str, Scope] = {
    **dict.fromkeys(("/translate", "/translate_file", "/detect", "/suggest"), "translate"),
    **dict.fromkeys(("/explain", "/review", "/search", "/history", "/changes"), "read"),
    **dict.fromkeys(("/terms", "/suggestions"), "read"),
    "/metrics": "metrics",
}
_SCHEMES = "bearer", "deepl-auth-key"
# At least 24 bytes in base64. The decoder would skip other characters, and so weaken the key.
_SIGNING_KEY = re.compile(r"(whsec_)?[A-Za-z0-9+/]{32,}={0,2}")
# localhost, a name under it or an IP address, with any port. DNS rebinding can give a stranger's
# page none of these.
_LOCAL_HOST = re.compile(r"(([a-z0-9-]+\.)*localhost\.?|[\d.]+|\[[\da-f:.]+\])(:\d+)?", re.I)
# The origin of a browser extension or of a desktop app, such as moz-extension://0a1b.
_INSTALLED = re.compile(r"([a-z-]+-extension|app)://[\w.-]+", re.ASCII)


def scope_of(path: str) -> Scope | None:
    """None for what needs no key. A route that is not listed needs `write`."""
    if path in _PUBLIC or path.startswith(_DOWNLOADS):
        return None
    return "translate" if path.startswith(DEEPL) else _SCOPES.get(path, "write")


class Access:
    def __init__(self, keys: Sequence[Key]) -> None:
        self._digests = {key: _digest(key.secret) for key in keys}

    @property
    def has_key(self) -> bool:
        return bool(self._digests)

    def may_share(self, path: str, headers: Headers) -> bool:
        """Whether another origin may send this request, and read the answer."""
        installed = _INSTALLED.fullmatch(headers.get("origin", ""))
        return _is_for_plug_ins(path) and bool(installed or self.has_key)

    def check_sender(self, path: str, headers: Headers) -> None:
        if not self.has_key and not _LOCAL_HOST.fullmatch(headers.get("host", "localhost")):
            raise Refusal(403, f"a host name other than localhost needs {KEY_VARIABLE} to be set")
        if scope_of(path) is None or _is_own(headers) or self.may_share(path, headers):
            return
        if _is_for_plug_ins(path):
            raise Refusal(403, f"web pages of other origins need {KEY_VARIABLE} to be set")
        raise Refusal(403, "other origins may only translate")

    def authorise(self, path: str, headers: Headers, field: object, body: bytes) -> str:
        """The origin to record for the request's changes. `field` is the key among its fields."""
        if not self.has_key or (scope := scope_of(path)) is None:
            return Key.origin
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        if given := field or (credentials.strip() if scheme.lower() in _SCHEMES else ""):
            key = self._key(str(given))
        elif path == _WEBHOOK and headers.get("webhook-signature"):
            key = self._signer(headers, body)
        else:
            raise Refusal(403, "this server needs an API key")
        if scope not in key.scopes:
            raise Refusal(403, f"this needs an API key with the scope {scope}")
        return key.origin

    def _key(self, secret: str) -> Key:
        digest = _digest(secret)
        for key, known in self._digests.items():
            if hmac.compare_digest(digest, known):
                return key
        raise Refusal(403, "Invalid API key")

    def _signer(self, headers: Headers, body: bytes) -> Key:
        """As Standard Webhooks are signed. The key itself is not sent."""
        for key in self._digests:
            with suppress(ValueError, WebhookVerificationError):
                if _SIGNING_KEY.fullmatch(key.secret):
                    Webhook(key.secret).verify(body, dict(headers))
                    return key
        raise Refusal(403, "the signature is not that of an API key, or is over 5 minutes old")


def _is_for_plug_ins(path: str) -> bool:
    is_free = path in ("/languages", "/frontend/settings") or path.startswith(_DOWNLOADS)
    return is_free or scope_of(path) == "translate"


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
