"""Translating an HTML page or fragment, and leaving the rest of it as it was written."""

import bisect
import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from paec_control.formats.html_tokens import Token, tokenise
from paec_control.formats.prose import Prose
from paec_control.languages import is_language, language_tag
from paec_control.text.edits import Edit, replaced
from paec_control.types import Code, Translation, Unit

# The charset of a <meta> tag, or the encoding of an XML declaration.
_CHARSET = re.compile(
    rb"""<(?:meta\s[^<>]{0,200}?charset|\?xml\s[^<>]{0,200}?encoding)\s*=\s*["']?([\w.-]+)""", re.I
)
# The block between two lines of dashes that site generators read at a page's top.
_FRONT_MATTER = re.compile(r"---\r?\n.*?^---\r?\n", re.MULTILINE | re.DOTALL)
_INLINE = {
    "a", "abbr", "acronym", "b", "bdi", "bdo", "big", "br", "cite", "code", "data", "del",
    "dfn", "em", "font", "i", "img", "ins", "kbd", "mark", "math", "nobr", "q", "s", "samp",
    "small", "span", "strike", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr",
}  # fmt: skip
_NOT_PROSE = {
    "script", "style", "code", "pre", "kbd", "samp", "var", "tt", "textarea", "math", "svg",
    "xmp", "iframe", "noembed", "noframes",
}  # fmt: skip
_TEXT_ATTRIBUTES = {
    "title", "alt", "placeholder", "label", "abbr", "aria-label", "aria-description",
    "aria-placeholder", "aria-roledescription", "aria-valuetext",
}  # fmt: skip
# The names of <meta> tags whose content people read.
_TEXT_METADATA = re.compile(r"keywords|((og|twitter):)?(title|description|image:alt)")
# HTML's white space, which leaves out the non-breaking one.
_SPACES = re.compile(r"[ \t\r\n\f]+")
_ENDLESS_REFERENCE = re.compile(r"&#\d{99,};?")  # int() refuses thousands of digits
_ENDS_OPTION = "option", "optgroup", "select", "datalist"
_LONGEST_CODE = 1000  # beyond it, as with an embedded image, a unit holds a stand-in

Span = tuple[int, int]


class _Slot(NamedTuple):
    """Where a unit is in the page."""

    start: int
    end: int
    codes: Sequence[Span] = ()
    quote: str | None = None
    """Around an attribute's value."""


class HtmlDocument:
    """`units` has each sentence-level run of text, and each attribute that is read as text."""

    def __init__(self, text: str, languages: tuple[str, str] | None) -> None:
        self.units: list[Unit] = []
        self._text, self._tokens, self._slots = text, tokenise(text), list[_Slot]()
        self._language_edits: list[tuple[int, int, str]] = []
        self._kept: list[bool] = []  # for each token: whether its content stays as it is
        for token in self._tokens:
            refused = self._is_refused(token, languages)
            self._kept.append(refused or (token.kind != "end" and token.name in _NOT_PROSE))
            if not refused:
                self._add_attributes(token)
            if languages and (token.name == "html" or not refused) and token.kind != "end":
                self._set_language(token, language_tag(languages[1]))
        for first, last in self._runs():
            self._add_run(first, last)
        order = sorted(range(len(self.units)), key=lambda index: self._slots[index].start)
        self.units = [self.units[index] for index in order]
        self._slots = [self._slots[index] for index in order]
        self.spans = [[(slot.start, slot.end)] for slot in self._slots]

    @classmethod
    def from_text(cls, text: str, languages: tuple[str, str] | None = None) -> Self:
        """With `languages`, `lang` becomes the target's, and text marked as a third one stays."""
        return cls(text, languages)

    def filled(self, translations: Sequence[Translation]) -> str:
        """The page with a translation in the place of each unit."""
        return replaced(self._text, self.edits(translations)[0])

    def edits(self, translations: Sequence[Translation]) -> tuple[list[Edit], list[Translation]]:
        changed = [
            (slot, translation)
            for slot, unit, translation in zip(self._slots, self.units, translations, strict=True)
            if translation.text != unit.text
        ]
        in_tags = sorted(
            self._language_edits
            + self._option_values([slot.start for slot, _ in changed if not slot.quote])
            + [(s.start, s.end, _quoted(t.text, s.quote)) for s, t in changed if s.quote]
        )

        def between(start: int, end: int) -> list[Edit]:
            return in_tags[slice(*(bisect.bisect_left(in_tags, (at,)) for at in (start, end)))]

        def original(start: int, end: int) -> Iterator[str]:
            for edit_start, edit_end, replacement in between(start, end):
                yield self._text[start:edit_start] + replacement
                start = edit_end
            yield self._text[start:end]

        edits, position = list[Edit](), 0
        for slot, translation in changed:
            if slot.quote:
                continue
            edits += between(position, slot.start)
            parts, done = list[str](), 0
            for (start, end), code in sorted(zip(translation.codes, slot.codes, strict=True)):
                parts += [_escaped(translation.text[done:start]), *original(*code)]
                done = end
            parts.append(_escaped(translation.text[done:]))
            edits.append((slot.start, slot.end, "".join(parts)))
            position = slot.end
        return edits + between(position, len(self._text)), list(translations)

    def _option_values(self, changed: list[int]) -> list[tuple[int, int, str]]:
        """An <option> without a value submits its text, so a translated one gets that as one."""
        edits = []
        for index, token in enumerate(self._tokens):
            if (token.name, token.kind) != ("option", "start") or "value" in token.attributes:
                continue
            last = index
            while last + 1 < len(self._tokens) and self._tokens[last + 1].name not in _ENDS_OPTION:
                last += 1
            first = bisect.bisect_left(changed, token.end)
            if first < len(changed) and changed[first] < self._tokens[last].end:
                texts = (
                    self._plain(n) for n in range(index, last + 1) if self._tokens[n].kind == "text"
                )
                value = _quoted(_SPACES.sub(" ", "".join(texts)).strip(" "), '"')
                place = token.start + len("<option")
                edits.append((place, place, f" value={value}"))
        return edits

    def _is_refused(self, token: Token, languages: tuple[str, str] | None) -> bool:
        if token.value("translate") in ("yes", ""):
            return False
        language = token.value("lang") if token.name not in ("html", "body") else None
        return (
            token.value("translate") == "no"
            or "notranslate" in (token.value("class") or "").split()
            or bool(languages and language and not is_language(languages[0], language))
            or (token.parent is not None and self._kept[token.parent])
        )

    def _set_language(self, token: Token, language: str) -> None:
        for name in ("lang", "xml:lang"):
            if (old := token.attributes.get(name)) and old.end > old.start:
                self._language_edits.append((old.start, old.end, f'"{language}"'))
        if token.name == "html" and "lang" not in token.attributes:
            place = token.start + len("<html")
            self._language_edits.append((place, place, f' lang="{language}"'))

    def _add_attributes(self, token: Token) -> None:
        for name, (value, start, end) in token.attributes.items():
            if _is_text(token, name) and _has_words(text := _unescaped(value)):
                self.units.append(Unit(_SPACES.sub(" ", text)))
                self._slots.append(
                    _Slot(start, end, quote="'" if self._text[start] == "'" else '"')
                )

    def _runs(self) -> Iterator[Span]:
        """Ranges of tokens that hold only text and whole inline elements."""
        blocks = [0]  # how many block tags come before each token
        for token in self._tokens:
            blocks.append(blocks[-1] + bool(token.name and not _is_inline(token.name)))
        first = index = 0
        while index < len(self._tokens):
            token = self._tokens[index]
            last = token.partner or index
            whole = token.kind in ("text", "void", "other") or token.partner is not None
            is_kept_inside = token.parent is not None and self._kept[token.parent]
            inline = blocks[last + 1] == blocks[index] or (
                self._kept[index] and _is_inline(token.name)
            )
            if whole and inline and not (is_kept_inside and self._kept[index]):
                index = last + 1
            else:
                yield first, index
                first = index = index + 1
        yield first, index

    def _add_run(self, first: int, last: int) -> None:
        """Elements with no words between them, as in a menu, are translated one by one."""
        waiting = [(first, last)]
        while waiting:
            children = list(self._children(*waiting.pop()))
            if any(self._is_prose(index) for index, _ in children):
                solid = [child for child in children if not self._is_padding(*child)]
                self._add_unit(solid[0][0], solid[-1][1])
            else:
                waiting += [(a + 1, b) for a, b in children if b > a and not self._kept[a]]

    def _children(self, index: int, end: int) -> Iterator[Span]:
        """The first and the last token of each."""
        while index < end:
            last = self._tokens[index].partner or index
            yield index, last
            index = last + 1

    def _is_prose(self, index: int) -> bool:
        return self._tokens[index].kind == "text" and _has_words(self._plain(index))

    def _is_padding(self, first: int, last: int) -> bool:
        """White space, a picture, a comment or an empty element."""
        if self._tokens[first].kind == "text":
            return not self._plain(first).strip()
        return last - first < 2

    def _plain(self, index: int) -> str:
        return _unescaped(self._text[self._tokens[index].start : self._tokens[index].end])

    def _add_unit(self, first: int, last: int) -> None:
        start, end = self._tokens[first].start, self._tokens[last].end
        source = self._text[start:end]
        start, end = end - len(source.lstrip()), start + len(source.rstrip())
        parts, length, codes, spans = [], 0, list[Code](), list[Span]()
        openers: dict[int | None, int] = {}
        index = first
        while index <= last:
            token = self._tokens[index]
            if token.kind == "text":
                part = _unescaped(self._text[max(token.start, start) : min(token.end, end)])
                part = _SPACES.sub(" ", part)
            else:
                opener = openers.get(index)
                if token.partner and self._kept[index]:
                    index = token.partner
                elif token.partner:
                    openers[token.partner] = len(codes)
                spans.append((token.start, self._tokens[index].end))
                part = _SPACES.sub(" ", self._text[slice(*spans[-1])])
                part = part if len(part) <= _LONGEST_CODE else f"<{token.name[:20] or 'x'}>"
                codes.append(Code(length, length + len(part), opener))
            parts.append(part)
            length += len(part)
            index += 1
        self.units.append(Unit("".join(parts), codes=tuple(codes)))
        self._slots.append(_Slot(start, end, spans))


def _page(text: str, languages: tuple[str, str], name: str) -> HtmlDocument:
    """A file's, whose front matter is hidden."""
    front = found.end() if (found := _FRONT_MATTER.match(text)) else 0
    return HtmlDocument(" " * front + text[front:], languages)


def _is_inline(name: str) -> bool:
    return name in _INLINE or "-" in name


def _is_text(token: Token, attribute: str) -> bool:
    if (token.name, attribute) == ("meta", "content"):
        return bool(_TEXT_METADATA.fullmatch(token.value("name") or token.value("property") or ""))
    if (token.name, attribute) == ("input", "value"):  # a named button sends its value
        is_button = token.value("type") in ("button", "reset", "submit")
        return is_button and "name" not in token.attributes
    return attribute in _TEXT_ATTRIBUTES and token.name not in ("link", "style")


def _has_words(text: str) -> bool:
    return any(map(str.isalpha, text))


def _unescaped(text: str) -> str:
    return html.unescape(_ENDLESS_REFERENCE.sub("\ufffd", text))


def _escaped(text: str) -> str:
    return html.escape(text, quote=False).replace("\xa0", "&#160;")


def _quoted(text: str, quote: str) -> str:
    return quote + _escaped(text).replace(quote, html.escape(quote)) + quote


HTML = Prose(_page, _CHARSET, "xmlcharrefreplace")
