"""Writing a result, gzipped if its name says so."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from paec_control.files import replacing


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """As `replacing`: the file appears only when it is complete."""
    with replacing(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield file
