"""The forms in which texts are compared and tokenised."""

import hashlib
import re
import unicodedata

# A run of anything but letters and digits.
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
"""Unicode's Bidi_Control characters."""
# Those, and the characters that only allow or forbid a line break.
_INVISIBLE = re.compile(f"[{DIRECTION_MARKS}\u200b\u2060\ufeff]")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")


def normalise(text: str) -> str:
    """Composed characters and single spaces. Stores keep hashes of it, so it must not change."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def match_form(text: str) -> str:
    """Normalised, and without direction marks. Texts that are equal in this form match exactly."""
    return normalise(text if text.isascii() else _INVISIBLE.sub("", text))


def ascii_digits(text: str) -> str:
    """With 0 to 9 for the digits of every script. Each character keeps its place."""
    return text if text.isascii() else _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)


def in_digits_of(model: str, text: str) -> str:
    """`text`, whose digits are ASCII, with those of the script that `model` uses."""
    if not (digit := _OTHER_DIGIT.search(model)):
        return text
    zero = ord(digit[0]) - int(digit[0])
    return text.translate({ord("0") + n: zero + n for n in range(10)})


def skeleton(text: str) -> str:
    """Letters and digits only, without case or marks. Stores find near duplicates by its hash, so
    it must not change."""
    text = normalise(text)
    return _NOT_ALPHANUMERIC.sub("", text.casefold()) or text


def one_line(text: str) -> str:
    """A stored translation as it is written out."""
    return " ".join(text.strip().splitlines())


def text_hash(text: str) -> int:
    """A signed 64-bit number. Stores keep it, so it must not change."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
