"""A memory kept as two line-aligned files."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats import limits
from paec_control.formats.lines import read_lines
from paec_control.progress import counted
from paec_control.types import Segment


def read_pair(source_path: Path, target_path: Path, encoding: str = "utf-8") -> Iterator[Segment]:
    """One segment a line. Blank lines at the end of only one file are ignored."""
    sources = targets = 0
    misaligned = False
    rows = itertools.zip_longest(
        read_lines(source_path, encoding), read_lines(target_path, encoding)
    )
    for line, (source, target) in enumerate(rows, 1):
        sources += source is not None
        targets += target is not None
        if source is not None and target is not None:
            for path, text in ((source_path, source), (target_path, target)):
                limits.require_segment(path, line, text)
            yield Segment(source, target, str(source_path), line)
        elif (source or target or "").strip():
            misaligned = True
    for path, lines in ((source_path, sources), (target_path, targets)):
        if not lines:
            raise PaecError(f"{path} is empty")
    if misaligned:
        raise PaecError(
            f"{source_path} has {counted(sources, 'line')} but {target_path} has {targets:,}; "
            "the two must match line for line"
        )
