"""An HTML page as a file, with its charset and its front matter."""

import bisect
import re
from collections.abc import Sequence
from pathlib import Path

from paec_control.formats.charsets import Text
from paec_control.formats.document import Filled, Merged
from paec_control.formats.html import HtmlDocument
from paec_control.types import Translation

SUFFIXES = ("html", "htm", "xhtml")
# The charset of a <meta> tag, or the encoding of an XML declaration.
_CHARSET = re.compile(
    rb"""<(?:meta\s[^<>]{0,200}?charset|\?xml\s[^<>]{0,200}?encoding)\s*=\s*["']?([\w.-]+)""", re.I
)
# The block between two lines of dashes that site generators read at a page's top.
_FRONT_MATTER = re.compile(r"---\r?\n.*?^---\r?\n", re.MULTILINE | re.DOTALL)


class HtmlFile:
    """It is made anew, whatever the `earlier` output holds."""

    merged = Merged()

    def __init__(
        self, path: Path, languages: tuple[str, str], encoding: str, earlier: Path | None = None
    ) -> None:
        text = Text(path, encoding, _CHARSET)
        whole, self._encoding = text.whole(), text.encoding
        self._front = found[0] if (found := _FRONT_MATTER.match(whole)) else ""
        self._page = HtmlDocument.from_text(whole[len(self._front) :], languages)
        self.units = self._page.units
        # Where each line ends, counted from the end of the front matter.
        breaks = [line_break.start() - len(self._front) for line_break in re.finditer("\n", whole)]
        self.lines = [bisect.bisect_left(breaks, start) + 1 for start in self._page.starts]

    def filled(self, translations: Sequence[Translation]) -> Filled:
        page = self._front + self._page.filled(translations)
        return Filled(page.encode(self._encoding, "xmlcharrefreplace"), translations)
