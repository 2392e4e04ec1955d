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


class Refusal(Exception):
    """An HTTP status, one line for the client, and any further keys of the answer."""

    def __init__(self, status: int, message: str, **details: object) -> None:
        super().__init__(message)
        self.status, self.details = status, details


def require_within(limit: int, size: int, what: str) -> None:
    if size > limit:
        raise Refusal(413, f"{size:,} {what}, and the limit is {limit:,}")
