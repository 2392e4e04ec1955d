"""A file's text, in the charset that its byte-order mark, its header or the user names."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats import limits
from paec_control.formats.blocks import display_name, read_blocks

MARKED_CHARSETS = "utf-8-sig", "utf-16", "utf-32"
"""Python's codecs that take a byte-order mark off when they read, and put it on when they write."""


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
        self._head = head = next(blocks, b"")
        self._blocks = itertools.chain([head], blocks)
        found = declaration.search(head) if declaration else None
        self._declared = found[1].decode() if found and _extends_ascii(found[1].decode()) else None
        marked = json.detect_encoding(head)  # Unicode's rule for marks, and not JSON's alone
        self.encoding = marked if marked in MARKED_CHARSETS else self._declared or encoding
        """The codec in which to write the file back."""
        self._is_confirmed = self._declared is None or _is_same(self._declared, encoding)
        try:
            b"\n".decode(self.encoding, "ignore")  # refuses codecs that are not for text, as hex
        except (LookupError, ValueError):
            raise PaecError(f"unknown encoding {encoding!r}; try cp1252 or utf-16") from None

    def __iter__(self) -> Iterator[str]:
        # As in browsers, Latin-1 is read as its superset, whose dashes such files often hold.
        is_latin = self._declared and codecs.lookup(self._declared).name == "iso8859-1"
        codec = "cp1252" if self.encoding == self._declared and is_latin else self.encoding
        line, label = 1, self.encoding.upper().removesuffix("-SIG")
        try:
            for text in codecs.iterdecode(self._checked_blocks(), codec):
                before, nul, _ = text.partition("\0")
                line += before.count("\n")
                if nul:
                    raise PaecError(
                        f"{self.name}, line {line}: a NUL byte, so this is not {label} text; "
                        "if it is UTF-16, pass --encoding utf-16-le"
                    )
                yield text
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].count(b"\n")
            fix = (
                "the file declares that encoding, so save it that way or declare the right one"
                if self.encoding == self._declared
                else "save the file as UTF-8, or name its encoding, as in --encoding cp1252"
            )
            raise Undecodable(f"{self.name}, line {line}: not valid {label}; {fix}") from None

    def _checked_blocks(self) -> Iterator[bytes]:
        """An editor that saves as UTF-8 leaves the old declaration, which most charsets would obey
        without an error. Text in those is all but never valid UTF-8 as well."""
        is_open, line = not self._is_confirmed and self.encoding == self._declared, 1
        is_open = is_open and not _is_same(self.encoding, "utf-8")
        for block in self._blocks:
            if is_open and (first := re.search(rb"[\x80-\xff]", block)):
                is_open, line = False, line + block.count(b"\n", 0, first.start())
                with suppress(UnicodeDecodeError):
                    if not codecs.getincrementaldecoder("utf-8")().decode(block).isascii():
                        raise PaecError(
                            f"{self.name}, line {line}: the text looks like UTF-8, but the file "
                            f"declares {self.encoding}; correct the declaration, or confirm it "
                            f"with --encoding {self.encoding}"
                        )
            line += block.count(b"\n") if is_open else 0
            yield block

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
