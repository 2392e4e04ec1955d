"""Importing the large libraries sooner."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """The libraries make a million objects that last. Python's collector would look through them
    again and again, for a fifth of the time that loading takes."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # this makes them all old, without a look at any
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()
