"""Messages and progress bars. Both show when the "paec" logger is at INFO or below."""

import logging
import sys

from tqdm import tqdm

log = logging.getLogger("paec")


def progress_bar(description: str, total: int | None, unit: str, wanted: bool = True) -> tqdm:
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        disable=not (wanted and log.isEnabledFor(logging.INFO)),
        mininterval=0.2 if sys.stderr.isatty() else 10,
        smoothing=0,
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def quoted(text: str, longest: int = 80) -> str:
    """A user's text for a message: on one line, with what is invisible spelled out."""
    return repr(text if len(text) <= longest else f"{text[: longest - 1]}…")


def readable_size(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{max(size / 1e3, 1):.0f} kB"


def readable_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
