"""The exception that PAEC raises for bad input, and its kinds."""

import math
import re
from numbers import Integral, Real

from paec_control.progress import quoted


class PaecError(Exception):
    """A file, store, model or argument cannot be used. The message is one line for the user."""


class RefusedCorrection(PaecError):
    """A translation cannot stand for its source. `index` is its place in the call, from 0."""

    def __init__(self, index: int, source: str, reason: str) -> None:
        super().__init__(index, source, reason)
        self.index, self.source, self.reason = index, source, reason

    def __str__(self) -> str:
        return (
            f"the translation of {quoted(self.source)} is refused, as {self.reason}; "
            "nothing was added (--force overrides)"
        )


class CannotUndo(PaecError):
    """There is no such change, or it cannot be taken back."""


def first_line(error: BaseException) -> str:
    """What a library's exception says, cut to fit inside a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def require_count(name: str, value: object) -> None:
    """Refuse anything but a whole number of at least 1."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise PaecError(f"{name} must be a whole number of at least 1, got {value!r}")


def is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def require_decoded(name: str, text: str) -> None:
    if re.search("[\ud800-\udfff]", text):  # the range of surrogates
        raise PaecError(f"{name} holds a lone surrogate, so it was decoded wrongly")
