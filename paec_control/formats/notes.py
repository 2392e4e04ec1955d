"""What a catalog tells its reviewer about a translation."""

import re
import zlib
from collections.abc import Iterable

from paec_control.types import Translation

AUTHOR = "paec"
# The checksum by which a later run knows a draft that nobody has edited.
_CHECKSUM = re.compile(r"\bchecksum ([0-9a-f]{8})$", re.MULTILINE)


def describe(translation: Translation) -> list[str]:
    """Its origin, its status and risk, and the reasons for them, each as a line."""
    reasons = "; ".join(" ".join(reason.split()) for reason in translation.reasons)
    if translation.status == "failed":
        return [f"failed: {reasons}"]
    percent = translation.match.percent if translation.match else 0
    origin = (
        "exact match" if translation.exact else f"machine translation, nearest match {percent}%"
    )
    status = f"{translation.status}, risk {translation.risk:.2f}"
    return [origin, f"{status}: {reasons}" if reasons else status]


def checksum_note(content: Iterable[str]) -> str:
    return f"checksum {_checksum(content)}"


def is_unedited(content: Iterable[str], notes: str) -> bool:
    """Whether `content` is what it was when the `checksum_note` among `notes` was made."""
    return _checksum(content) in _CHECKSUM.findall(notes)


def _checksum(content: Iterable[str]) -> str:
    data = "\0".join(content).encode(errors="replace")
    return f"{zlib.crc32(data):08x}"
