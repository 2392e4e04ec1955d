"""The inline content of a Markdown block as parts, and a translation as Markdown again.

Markup is shown as the HTML that it stands for, so that a memory serves both formats.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from markdown_it.token import Token

from paec_control.formats.html_tokens import VOID
from paec_control.formats.markdown_syntax import EVENTS, Event, parser
from paec_control.formats.parts import Part, paired, shown

BREAK, HARD_BREAK = "\n", "<br>"
_CODE_ELEMENTS = "code", "kbd", "samp", "tt", "var"
_TAG_NAME = re.compile(r"<(/?)([A-Za-z][\w-]*)")
# A bare address, or else a sign that may be read as markup.
_SPECIAL = re.compile(
    r"(://\S*[\w/])|[\\`*\[\]~$]|(?<![^\W_])_|_(?![^\W_])|<(?=[\w/!?])|&(?=#?\w+;)|!\Z"
    r"|\{(?=[{%:#.])|:(?=[a-z][\w+-]*:)"
)
_LONGEST_ADDRESS = 500  # beyond it, as with an embedded picture, a unit does not show it


class Place(NamedTuple):
    """A part's `native`: where it is in the block's content."""

    start: int
    end: int
    label: tuple[int, int] | None = None
    """A picture's description, or the text of a link that is also its reference."""


def parts_of(content: str, references: Mapping[str, Any], offset: int = 0) -> list[Part]:
    """Each word, and each space, is a part of its own."""
    tokens, events = list[Token](), list[Event]()
    environment = {"references": references, EVENTS: (tokens, events)}
    parser().inline.parse(content, parser(), environment, tokens)
    marked = sorted(
        (item for event in events for item in _markup(event, content)),
        key=lambda i: i[0].native[:2],
    )
    items, position = list[tuple[Part, str]](), 0
    for part, name in [*marked, (Part("text", "", Place(len(content), len(content))), "")]:
        for found in re.compile(r"[ \t]+|[^ \t]+").finditer(content, position, part.native.start):
            text = " " if found[0][0] in " \t" else found[0]
            items.append((Part("text", text, Place(*found.span())), ""))
        items += [(part, name)] if part.shown else []
        position = part.native.end
    parts = _with_code_elements(paired([p for p, _ in items], [name for _, name in items]))
    return [part._replace(native=_moved(part.native, offset)) for part in parts]


def _moved(place: Place, offset: int) -> Place:
    label = place.label and (place.label[0] + offset, place.label[1] + offset)
    return Place(place.start + offset, place.end + offset, label)


def _markup(event: Event, content: str) -> Iterator[tuple[Part, str]]:
    """With the name by which the two of a pair know each other."""
    rule, start, end, tokens, label_end = event
    written, place = content[start:end].replace("\n", " "), Place(start, end)
    kind = tokens[-1].type if tokens else ""
    if rule in ("emphasis", "strikethrough"):
        yield from _emphasis(event, content)
    elif kind in ("softbreak", "hardbreak"):
        place = Place(len(content[:start].rstrip(" ")), end)
        is_soft = kind == "softbreak"
        yield Part("text" if is_soft else "padding", BREAK if is_soft else HARD_BREAK, place), ""
    elif kind == "text_special":
        yield Part("text", tokens[-1].content.replace("\n", " "), place), ""
    elif kind == "code_inline" or rule == "autolink":
        yield Part("word", written.strip("<>"), place), ""
    elif rule == "image":
        source = _address(tokens[-1], "src")
        yield (
            Part("padding", f'<img src="{source}">', Place(start, end, (start + 2, label_end))),
            "",
        )
    elif kind == "link_close":
        is_label = content[label_end:end] in ("]", "][]")
        closer = Place(label_end, end, (start + 1, label_end) if is_label else None)
        opener = next(token for token in tokens if token.type == "link_open")
        yield (
            Part("open", f'<a href="{_address(opener, "href")}">', Place(start, start + 1)),
            "link",
        )
        yield Part("close", "</a>", closer), "link"
    elif kind == "html_inline":
        tag = _TAG_NAME.match(written)
        if not tag or tag[2].lower() in VOID or written.endswith("/>"):
            yield Part("padding", written, place), ""
        else:
            yield Part("close" if tag[1] else "open", written, place), f"<{tag[2].lower()}"
    elif kind in ("extension_word", "extension_padding"):
        is_known = written.startswith(("{{", "{%"))
        stand_in = (
            written
            if is_known
            else f'<x id="{re.sub("[<>&]|.(?<=.{61})|[^ !#-~]", "", written)}"/>'
        )
        yield Part("word" if kind == "extension_word" else "padding", stand_in, place), ""


def _emphasis(event: Event, content: str) -> Iterator[tuple[Part, str]]:
    """Each token was made for one sign, or for two tildes. That of **, for the inner sign."""
    width = 2 if event.rule == "strikethrough" else 1
    for back, token in enumerate(reversed(event.tokens), 1):
        at = event.end - back * width
        if token.nesting > 0:
            place = Place(at + width - len(token.markup), at + width)
            yield Part("open", f"<{token.tag}>", place), token.tag
        elif token.nesting < 0:
            yield Part("close", f"</{token.tag}>", Place(at, at + len(token.markup))), token.tag


def _address(token: Token, attribute: str) -> str:
    address = str(token.attrs.get(attribute, ""))
    return re.sub(r'["<>]', "", address) if len(address) <= _LONGEST_ADDRESS else "…"


def _with_code_elements(parts: list[Part]) -> list[Part]:
    """<kbd> and the like, with their content, are one word."""
    result, opened = list[Part](), list[int]()
    for part in parts:
        result.append(part)
        if part.kind == "open":
            opened.append(len(result) - 1)
        elif part.kind == "close":
            first = opened.pop()
            if part.shown[2:-1].strip().lower() in _CODE_ELEMENTS:
                place = Place(result[first].native.start, part.native.end)
                result[first:] = [Part("word", shown(result[first:]).replace(BREAK, " "), place)]
    return result


def spellings(parts: Sequence[Part], natives: Sequence[str]) -> Iterator[list[str]]:
    """Ways to write each part, from the plainest to the safest. `natives` has its markup as it is.

    Emphasis needs asterisks inside a word, and HTML where punctuation meets a letter.
    """
    for style, is_escaped in itertools.product(("as it was", "asterisks", "html"), (False, True)):
        written = []
        for part, native in zip(parts, natives, strict=True):
            if part.kind == "text":
                native = (
                    _SPECIAL.sub(lambda s: s[1] or f"\\{s[0]}", native) if is_escaped else native
                )
            elif part.kind in ("open", "close") and native[0] in "*_~" and style != "as it was":
                native = part.shown if style == "html" else native.replace("_", "*")
            written.append(native)
        yield written


def meaning(parts: Sequence[Part]) -> tuple[str, list[str]]:
    """Its words and its markup, to compare what was written with what was meant."""
    words = shown(part for part in parts if part.kind == "text")
    return "".join(words.split()), [part.shown for part in parts if part.kind != "text"]
