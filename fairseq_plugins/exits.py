"""fairseq's commands print a traceback for any exception. Bad input deserves one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from paec_control.errors import PaecError


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    try:
        yield
    except PaecError as error:
        raise SystemExit(f"paec: error: {error}") from None
