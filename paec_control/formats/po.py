"""gettext's PO files. They are cut into entries here, and polib reads one entry at a time, so that
a large file streams and an entry can be written back as it was."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import polib

from paec_control.errors import PaecError
from paec_control.formats import limits
from paec_control.formats.charsets import Text
from paec_control.formats.lines import split_lines
from paec_control.formats.tally import UNTRANSLATED, Tally
from paec_control.languages import is_language
from paec_control.text.plurals import PluralForms, declared_forms, usual_forms
from paec_control.types import Segment

SUFFIXES = ("po", "pot")
# The charset in the header's Content-Type.
CHARSET = re.compile(rb'"Content-Type:[^"]*charset=([\w.-]+)', re.IGNORECASE)
# A quoted string, with backslash escapes.
_STRING = r'"(?>(?:[^"\\]|\\.)*)"'
# A line of an entry: a keyword, strings, or both. A comment may follow them.
_STATEMENT = re.compile(
    rf"(msgctxt|msgid_plural|msgid|msgstr(?:\s*\[\s*\d\s*\])?)?\s*((?>(?:{_STRING}\s*)*))(?:#.*)?"
)
# A run of octal, hexadecimal or \a escapes. An escaped backslash is matched to step over it.
_BYTES = re.compile(r"\\\\|((?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{1,2}|\\a)+)")
# A POSIX locale: language, region, charset and variant.
_LOCALE = re.compile(r"([a-z]{2,3})([-_][\w-]+)?(\.[\w-]+)?(@\w+)?", re.IGNORECASE)


class Entry(NamedTuple):
    lines: list[str]
    """As they are in the file, with the blank lines and comments before the entry."""
    line: int
    """That of its msgid."""
    message: polib.POEntry | None = None
    """None for the header, for an obsolete entry, and for comments at the end of the file."""
    header: dict[str, str] | None = None


def read_po(path: Path, languages: tuple[str, str], encoding: str = "utf-8") -> Iterator[Segment]:
    tally = Tally(path, languages)
    codes, forms = languages, usual_forms(languages[1])
    for entry in read_entries(Text(path, encoding, CHARSET)):
        if entry.header is not None:
            codes = _languages(entry.header, languages)
            forms = declared_forms(field(entry.header, "plural-forms")) or usual_forms(codes[1])
        elif not (message := entry.message):
            if entry.line:
                tally.skip("obsolete")
        elif not any(targets := targets_of(message)):
            tally.skip(UNTRANSLATED)
        elif message.fuzzy:
            tally.skip("fuzzy")
        elif sides := tally.sides(codes):
            for form, target in enumerate(targets):
                source, plural = source_of(message, form, forms)
                if not target:
                    tally.skip(UNTRANSLATED)
                    continue
                if sides[0]:
                    plural = None if plural is None else int(source != message.msgid)
                    source, target = target, source
                yield tally.segment(entry.line, source, target, message.msgctxt, plural)
    tally.report()


def targets_of(message: polib.POEntry) -> list[str]:
    if not message.msgid_plural:
        return [message.msgstr]
    count = max(message.msgstr_plural, default=-1) + 1
    return [message.msgstr_plural.get(form, "") for form in range(count)]


def source_of(message: polib.POEntry, form: int, forms: PluralForms) -> tuple[str, int | None]:
    """The text that one form translates, and its `Segment.plural`."""
    if not message.msgid_plural:
        return message.msgid, None
    return forms.source(form, message.msgid, message.msgid_plural), form


def field(header: Mapping[str, str], key: str) -> str:
    return next((value for name, value in header.items() if name.lower() == key.lower()), "")


def language_of(header: Mapping[str, str], key: str = "language") -> str | None:
    """A locale such as sr_RS.UTF-8@latin is a language code. None for anything else."""
    found = _LOCALE.fullmatch(field(header, key))
    return found and found[0]


def read_entries(text: Text) -> Iterator[Entry]:
    return parse_entries(itertools.chain.from_iterable(split_lines(text)), text.name, text.encoding)


def parse_entries(file: Iterable[str], name: str, encoding: str) -> Iterator[Entry]:
    """`file` gives lines with their endings."""
    lines: list[str] = []
    statements: list[str] = []  # what polib is to read
    start, end, size, is_complete, is_obsolete = 0, 0, 0, False, False
    for number, raw in enumerate(file, 1):
        raw = raw.lstrip("\ufeff")  # `cat` leaves byte-order marks inside
        line = raw.strip()
        bare = line[2:].lstrip() if line.startswith("#~") else line
        if is_complete and line and not bare.startswith(('"', "msgstr")):
            yield _parsed(lines[:end], [] if is_obsolete else statements, start, name)
            lines, statements, start, size, is_complete = lines[end:], [], 0, 0, False
        lines.append(raw)
        end = len(lines) if line else end  # blank lines after an entry go with the next
        if (size := size + len(raw)) > limits.UNIT_CHARACTERS:
            place = f"{name}, line {number}"
            limits.require_length(place, "the entry", size, limits.UNIT_CHARACTERS)
        if bare.startswith("msgid") and not start:
            start, is_obsolete = number, bare != line
        is_complete = is_complete or bare.startswith("msgstr")
        if line.startswith("#,"):
            statements.append(f"#, {line[2:]}")
        elif line and not line.startswith(("#", "domain ")):
            if not (found := _STATEMENT.fullmatch(line)):
                raise PaecError(f"{name}, line {number}: not a line of a PO file: {line!r:.50}")
            # polib takes one string on a line.
            strings = (_with_plain_escapes(s, encoding) for s in re.findall(_STRING, found[2]))
            keyword = "".join((found[1] or "").split())
            statements += [f'{keyword} ""'] * bool(keyword) + list(strings)
    if start and not is_complete and not is_obsolete:
        raise PaecError(f"{name}, line {start}: this entry has no msgstr")
    if start:
        yield _parsed(lines[:end], [] if is_obsolete else statements, start, name)
    if rest := lines[end if start else 0 :]:
        yield _parsed(rest, [] if start else statements, 0, name)


class _Statements(str):
    """polib would also end a line at U+2028 and the like, which may stand inside a string."""

    def splitlines(self, keepends: object = False) -> list[str]:  # type: ignore[override]
        return self.split("\n")


def _parsed(lines: list[str], statements: list[str], line: int, name: str) -> Entry:
    if not statements:
        return Entry(lines, line)
    if message := _plain_message(statements):
        return Entry(lines, line, message)
    try:
        catalog = polib.pofile(_Statements("\n".join(statements) + "\n"), encoding="utf-8")
    except OSError:
        where = f", line {line}" if line else ""
        raise PaecError(f"{name}{where}: an entry needs one msgid, then its msgstr") from None
    if catalog:
        return Entry(lines, line, catalog[0])
    return Entry(lines, line, None, catalog.metadata)


def _plain_message(statements: list[str]) -> polib.POEntry | None:
    """An entry without plurals, as most are. Setting up polib's parser takes longer than this."""
    flags, texts = list[str](), dict[str, str]()
    for statement in statements:
        if statement[0] == "#":
            flags += [flag.strip() for flag in statement[3:].split(",")]
        elif statement[0] != '"' and (keyword := statement.removesuffix(' ""')) not in texts:
            texts[keyword] = ""
        elif statement[0] == '"' and texts:
            texts[keyword] += (
                polib.unescape(statement[1:-1]) if "\\" in statement else statement[1:-1]
            )
        else:
            return None
    is_plain = list(texts) in (["msgid", "msgstr"], ["msgctxt", "msgid", "msgstr"])
    return polib.POEntry(flags=flags, **texts) if is_plain and texts["msgid"] else None


def _with_plain_escapes(string: str, encoding: str) -> str:
    """Resolve the escapes that polib does not know, such as the bytes \\303\\244."""

    def resolved(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        data = found[1].encode().decode("unicode_escape", "replace").encode("latin-1", "replace")
        return polib.escape(data.decode(encoding, "replace"))

    return _BYTES.sub(resolved, string) if "\\" in string else string


def _languages(header: Mapping[str, str], languages: tuple[str, str]) -> tuple[str, str]:
    """Of the msgids and the msgstrs. In a catalog for the source language, msgids are English."""
    target = language_of(header) or languages[1]
    usual = languages[0] if is_language(languages[1], target) else "en"
    return language_of(header, "x-source-language") or usual, target
