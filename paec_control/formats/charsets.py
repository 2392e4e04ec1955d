"""A file's text, in the charset that its byte-order mark, its header or the user names."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats import limits
from paec_control.formats.blocks import display_name, read_blocks
from paec_control.progress import log

MARKED_CHARSETS = "utf-8-sig", "utf-16", "utf-32"
"""Python's codecs that take a byte-order mark off when they read, and put it on when they write."""
_NAME_IT = (
    "save the file as UTF-8, or name its encoding, as in --encoding cp1252 for Western Europe, "
    "cp1250 for Central Europe or cp1251 for Cyrillic"
)
# What the words of other scripts look like in a Western charset.
_ACCENTS = re.compile("[À-ÿ]{3,}")


class Undecodable(PaecError):
    """A file's bytes are not text in its charset."""


class Text:
    """A file's text, read once, in blocks.

    Args:
        declaration: finds, as its first group, the charset that the file's format lets it name.
    """

    def __init__(
        self, path: Path, encoding: str = "utf-8", declaration: re.Pattern[bytes] | None = None
    ) -> None:
        self.name, blocks = display_name(path), read_blocks(path, eager=declaration is None)
        self._line = 1
        self._head = head = next(blocks, b"")
        self._blocks = itertools.chain([head], blocks)
        found = declaration.search(head) if declaration else None
        self._declared = found[1].decode() if found and _extends_ascii(found[1].decode()) else None
        marked = json.detect_encoding(head)  # Unicode's rule for marks, and not JSON's alone
        self.encoding = marked if marked in MARKED_CHARSETS else self._declared or encoding
        """The codec in which to write the file back."""
        self._is_confirmed = bool(self._declared and _is_same(self._declared, encoding))
        try:
            b"\n".decode(self.encoding, "ignore")  # refuses codecs that are not for text, as hex
        except (LookupError, ValueError):
            raise PaecError(f"unknown encoding {encoding!r}; try cp1252 or utf-16") from None

    def __iter__(self) -> Iterator[str]:
        try:
            for text in self._decoded():
                if (nul := text.find("\0")) >= 0:
                    raise PaecError(
                        f"{self._place(text[:nul])}: a NUL byte, so this is not {self._label} "
                        "text; if it is UTF-16, pass --encoding utf-16-le"
                    )
                self._require_own_script(text)
                self._line += text.count("\n")
                yield text
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            place = self._place(before.decode("latin-1"))
            raise Undecodable(f"{place}: not valid {self._label}; {self._advice}") from None

    def _decoded(self) -> Iterator[str]:
        is_open = _extends_ascii(self.encoding) and not self._is_confirmed
        is_open = is_open and not codecs.lookup(self.encoding).name.startswith(("utf", "iso2022"))
        blocks, rest = self._blocks, b""
        # Up to its first other character, the file reads the same in UTF-8.
        while is_open and (block := next(blocks, b"")):
            rest += block
            if rest.isascii():
                yield rest.decode(self.encoding)
                rest = b""
                continue
            try:
                start = codecs.getincrementaldecoder("utf-8")().decode(rest)
            except UnicodeDecodeError:
                break
            if is_open := start.isascii():  # that character is cut off
                continue
            self._take_as_utf8(re.split(r"[^\0-\x7f]", start, maxsplit=1)[0])
        # As in browsers, Latin-1 is read as its superset, whose dashes such files often hold.
        is_latin = self.encoding == self._declared and _is_same(self.encoding, "latin-1")
        codec = "cp1252" if is_latin else self.encoding
        yield from codecs.iterdecode(itertools.chain([rest], blocks), codec)

    def _take_as_utf8(self, before: str) -> None:
        """Text in other charsets is all but never valid UTF-8 as well, though most of them would
        read UTF-8 without an error. An editor that saves as UTF-8 leaves the old declaration."""
        if self._declared:
            raise PaecError(
                f"{self._place(before)}: the text looks like UTF-8, but the file declares "
                f"{self.encoding}; correct the declaration, or confirm it with "
                f"--encoding {self.encoding}"
            )
        log.warning("%s is UTF-8, so it was not read as %s", self.name, self.encoding)
        self.encoding = "utf-8"

    def _require_own_script(self, text: str) -> None:
        """A Western charset reads nearly any bytes, but no Western language is mostly accents."""
        if text.isascii() or not any(_is_same(self.encoding, c) for c in ("latin-1", "cp1252")):
            return
        words = list(_ACCENTS.finditer(text))
        others = len(text) - len(text.encode("ascii", "ignore"))
        if 2 * sum(len(word[0]) for word in words) > others:
            raise PaecError(
                f"{self._place(text[: words[0].start()])}: {words[0][0]!r:.30} looks like another "
                f"script read as {self._label}; {self._advice}"
            )

    def _place(self, before: str) -> str:
        line = self._line + before.count("\n")
        return f"{self.name}, line {line}"

    @property
    def _label(self) -> str:
        return self.encoding.upper().removesuffix("-SIG")

    @property
    def _advice(self) -> str:
        if self.encoding == self._declared:
            return "the file declares that encoding, so save it that way or declare the right one"
        return _NAME_IT

    def encoded(self, text: str, errors: str = "strict") -> bytes:
        """As this file is, with the same order of bytes; or as UTF-8, if it must be."""
        for mark, codec in (codecs.BOM_UTF16_BE, "utf-16-be"), (codecs.BOM_UTF32_BE, "utf-32-be"):
            if self._head.startswith(mark):
                return mark + text.encode(codec, errors)
        try:
            return text.encode(self.encoding, errors)
        except UnicodeEncodeError:
            return text.encode(errors="replace")

    def beginning(self) -> str:
        """Enough of it to tell its layout by."""
        return self._head[:1024].decode(self.encoding, "ignore")

    def whole(self) -> str:
        parts, length, tags = [], 0, 0
        for part in self:
            parts.append(part)
            length, tags = length + len(part), tags + part.count("<")
            limits.require_holdable(self.name, "the file", length, tags)
        return "".join(parts)


def _is_same(charset: str, other: str) -> bool:
    try:
        return codecs.lookup(charset).name == codecs.lookup(other).name
    except (LookupError, ValueError):
        return False


def _extends_ascii(charset: str) -> bool:
    """Not so a template's "CHARSET", nor UTF-16, in which a declaration would not be legible."""
    probe = r"<a \u0041+-"
    try:
        return probe.encode().decode(charset, "ignore") == probe
    except (LookupError, ValueError):
        return False
