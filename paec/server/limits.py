"""How much one request may ask, and the refusal of those that cannot be served."""

BODY_BYTES = 5_000_000
HEADER_SECONDS = 20
"""For a request's headers to arrive, from the connection's opening or from their first byte."""
BODY_SECONDS = 60
"""For a request's body to arrive, and for an answer to be read."""
IDLE_SECONDS = 75
"""Between two requests. It is longer than the usual proxies keep an idle connection."""
TEXTS = 10_000
CHARACTERS = 500_000
"""Of all the texts of one request."""
SEGMENT_CHARACTERS = 20_000
"""Of what cannot be cut: a text to explain, a side of a segment, an inline element."""
SEGMENTS = 1_000
ALTERNATIVES = 10
"""For each text. A request for more gets this many."""
SUGGESTIONS = 10_000
"""That wait in one store."""
GLOSSARIES = 1_000
"""Of one key, as with DeepL."""
GLOSSARY_ENTRIES = 50_000
"""Of one language pair of one glossary."""
KEY_GLOSSARY_ENTRIES = 500_000
"""Of all the glossaries of one key."""
DOWNLOAD_SECONDS = 30 * 60
DOWNLOAD_BYTES = 200_000_000
"""Of all the translated files that are kept. Beyond it, the oldest go early."""


class Refusal(Exception):
    """An HTTP status, one line for the client, and any further keys of the answer."""

    def __init__(self, status: int, message: str, **details: object) -> None:
        super().__init__(message)
        self.status, self.details = status, details


def require_within(limit: int, size: int, what: str) -> None:
    if size > limit:
        raise Refusal(413, f"{size:,} {what}, and the limit is {limit:,}")
