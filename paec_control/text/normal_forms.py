"""The forms in which texts are compared and tokenised."""

import hashlib
import re
import unicodedata

# A run of anything but letters and digits.
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


def normalise(text: str) -> str:
    """Composed characters and single spaces. Texts that are equal in this form match exactly."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def skeleton(text: str) -> str:
    """Letters and digits only, without case. Texts that are equal in this form are duplicates."""
    text = normalise(text)
    return _NOT_ALPHANUMERIC.sub("", text.casefold()) or text


def one_line(text: str) -> str:
    """A stored translation as it is written out."""
    return " ".join(text.strip().splitlines())


def text_hash(text: str) -> int:
    """A signed 64-bit number. Stores keep it, so it must not change."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
