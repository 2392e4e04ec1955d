"""The lines of a text that is held whole."""

import bisect
import re

LINE_BREAK = re.compile(r"\r\n|[\r\n]")


class Lines:
    def __init__(self, text: str) -> None:
        breaks = list(LINE_BREAK.finditer(text))
        self.starts = [0, *(found.end() for found in breaks)]
        self.ends = [*(found.start() for found in breaks), len(text)]
        """Before each line's ending."""
        self.ending = breaks[0][0] if breaks else "\n"

    def number(self, position: int) -> int:
        """From 1."""
        return bisect.bisect_right(self.starts, position)
