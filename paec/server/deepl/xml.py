"""Translating an XML fragment as DeepL's `tag_handling=xml` does. Its tags stay as written.

CAT tools send single segments, whose tags need not be balanced, so no XML parser could read them.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from paec_control.types import Code, Translation, Unit

_CDATA, _CDATA_END = "<![CDATA[", "]]>"
_MARKUP = re.compile(
    # A tag, whose attributes may hold ">".
    r"""<(?P<closes>/?)(?P<name>[^\W\d][\w.:-]*+)(?>(?:[^<>"']++|"[^<"]*+"|'[^<']*+')*)>"""
    # A comment, CDATA or an instruction, which run to the end if they are never closed.
    r"|<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<\?.*?(?:\?>|\Z)"
    # A declaration, or an entity that XML itself does not define.
    r"|<![^<>]*+>|&(?!(?:amp|lt|gt|quot|apos);)[^\W\d][\w.-]*+;",
    re.DOTALL,
)
_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});")
_LONGEST_CODE = 1000  # beyond it, a unit holds a stand-in

Span = tuple[int, int]


class Tags(NamedTuple):
    """Names of elements."""

    ignored: Set[str] = frozenset()
    """Their content is not translated."""
    splitting: Set[str] = frozenset()
    """A sentence always ends at them."""
    non_splitting: Set[str] = frozenset()
    """A sentence goes on through them, even if only white space is around."""


@dataclass(slots=True)
class _Token:
    start: int
    end: int
    is_text: bool = False
    name: str = ""
    closer: int | None = None
    """Of a start tag whose content is translated: the place of its end tag."""


class _Slot(NamedTuple):
    """Where a unit is in the fragment."""

    start: int
    end: int
    codes: Sequence[Span] = ()
    is_cdata: bool = False


class XmlDocument:
    """An element with words of its own is one unit, with the elements inside it as inline tags."""

    def __init__(self, text: str, tags: Tags) -> None:
        self._text, self._tags, self._tokens = text, tags, _tokenise(text, tags.ignored)
        found = sorted(self._units(), key=lambda each: each[1].start)
        self.units, self._slots = [unit for unit, _ in found], [slot for _, slot in found]

    def filled(self, translations: Sequence[Translation]) -> str:
        parts, position = [], 0
        for slot, unit, translation in zip(self._slots, self.units, translations, strict=True):
            if translation.text == unit.text:
                continue
            parts.append(self._text[position : slot.start])
            escaped, done = _in_cdata if slot.is_cdata else _escaped, 0
            for (start, end), code in sorted(zip(translation.codes, slot.codes, strict=True)):
                parts += [escaped(translation.text[done:start]), self._text[slice(*code)]]
                done = end
            parts.append(escaped(translation.text[done:]))
            position = slot.end
        return "".join([*parts, self._text[position:]])

    def _units(self) -> Iterator[tuple[Unit, _Slot]]:
        splits = [0]  # how many tokens that end a sentence come before each
        for token in self._tokens:
            splits.append(
                splits[-1] + (token.name in self._tags.splitting or self._is_cdata(token))
            )
        waiting = [(0, len(self._tokens))]
        while waiting:
            runs: list[list[Span]] = [[]]
            for first, last in self._children(*waiting.pop()):
                if splits[last + 1] == splits[first]:
                    runs[-1].append((first, last))
                else:
                    runs += [[(first, last)], []]
            for run in filter(None, runs):
                is_split = splits[run[-1][1] + 1] > splits[run[0][0]]
                if not is_split and any(self._joins(self._tokens[first]) for first, _ in run):
                    yield self._unit(run[0][0], run[-1][1])
                else:
                    waiting += [(first + 1, last) for first, last in run if last > first]
        for token in filter(self._is_cdata, self._tokens):
            start, end = token.start + len(_CDATA), token.end - len(_CDATA_END)
            if any(map(str.isalpha, self._text[start:end])):
                yield Unit(self._text[start:end]), _Slot(start, end, is_cdata=True)

    def _children(self, index: int, end: int) -> Iterator[Span]:
        """The first and the last token of each."""
        while index < end:
            last = self._tokens[index].closer or index
            yield index, last
            index = last + 1

    def _is_cdata(self, token: _Token) -> bool:
        span = token.start, token.end
        return self._text.startswith(_CDATA, *span) and self._text.endswith(_CDATA_END, *span)

    def _joins(self, token: _Token) -> bool:
        """Whether it makes one sentence of itself and its siblings."""
        if token.is_text:
            return any(map(str.isalpha, _unescaped(self._text[token.start : token.end])))
        return token.closer is not None and token.name in self._tags.non_splitting

    def _unit(self, first: int, last: int) -> tuple[Unit, _Slot]:
        parts, length, codes, spans = [], 0, list[Code](), list[Span]()
        openers: dict[int | None, int] = {}
        for index in range(first, last + 1):
            token = self._tokens[index]
            part = self._text[token.start : token.end]
            if token.is_text:
                part = _unescaped(part)
            else:
                part = part if len(part) <= _LONGEST_CODE else "<x/>"
                openers[token.closer] = len(codes)
                codes.append(Code(length, length + len(part), openers.get(index)))
                spans.append((token.start, token.end))
            parts.append(part)
            length += len(part)
        slot = _Slot(self._tokens[first].start, self._tokens[last].end, spans)
        return Unit("".join(parts), codes=tuple(codes)), slot


def _tokenise(text: str, ignored: Set[str]) -> list[_Token]:
    """An element that is ignored or empty is one token. So is a tag that has no partner."""
    tokens, opened, names, position = list[_Token](), list[int](), Counter[str](), 0
    for match in _MARKUP.finditer(text):
        if match.start() > position:
            tokens.append(_Token(position, match.start(), is_text=True))
        name, position, opener = match["name"] or "", match.end(), None
        while match["closes"] and names[name] and opener is None:
            index = opened.pop()
            names[tokens[index].name] -= 1
            opener = index if tokens[index].name == name else None
        if opener is not None and (name in ignored or opener == len(tokens) - 1):
            tokens[opener].end = position
            del tokens[opener + 1 :]
            continue
        if opener is not None:
            tokens[opener].closer = len(tokens)
        elif name and not match["closes"] and not match[0].endswith("/>"):
            opened.append(len(tokens))
            names[name] += 1
        tokens.append(_Token(*match.span(), name=name))
    if len(text) > position:
        tokens.append(_Token(position, len(text), is_text=True))
    return tokens


def _unescaped(text: str) -> str:
    return _REFERENCE.sub(lambda reference: html.unescape(reference[0]), text)


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _in_cdata(text: str) -> str:
    return text.replace(_CDATA_END, f"]]{_CDATA_END}{_CDATA}>")
