"""The forms in which texts are compared and tokenised."""

import re
import unicodedata

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


def normalise(text: str) -> str:
    """Composed characters and single spaces. Texts that are equal in this form match exactly."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def skeleton(text: str) -> str:
    """Letters and digits only, without case. Texts that are equal in this form are duplicates."""
    text = normalise(text)
    return _NOT_ALPHANUMERIC.sub("", text.casefold()) or text
