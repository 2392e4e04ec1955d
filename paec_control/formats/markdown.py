"""Translating a Markdown page's prose, and leaving the rest of it as it was written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from markdown_it.token import Token

from paec_control.formats.html import HtmlDocument
from paec_control.formats.markdown_inline import BREAK, HARD_BREAK, meaning, parts_of, spellings
from paec_control.formats.markdown_syntax import parser
from paec_control.formats.parts import (
    Part,
    Span,
    children,
    failed,
    has_words,
    is_change,
    placed,
    shown,
    trimmed,
    unit_of,
)
from paec_control.formats.positions import LINE_BREAK, Lines
from paec_control.formats.prose import Prose
from paec_control.text.boundaries import STOPS
from paec_control.text.edits import Edit, replaced
from paec_control.text.markup.marked import MOST_NESTING
from paec_control.types import Translation, Unit

# The YAML or TOML that site generators read at a page's top.
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(?!\s*\n).*?^(?:\1|\.\.\.)[ \t]*$", re.M | re.S)
_ENDS_A_SENTENCE = re.compile(rf"[{STOPS}:][\"'”’»)\]]*\s*\Z")
# At the start of a line, what would begin another block. The escape goes before its last sign.
_OPENS_A_BLOCK = re.compile(
    r"\A(?:\d{1,9}(?=[.)](?:\s|\Z))|(?=[-+*:](?:\s|\Z)|#{1,6}(?:\s|\Z)|>|[-=:]+\s*\Z|!!!|:::|~~~))"
)
# A space at which a line may end, as what follows it can begin no block.
_SAFE_SPACE = re.compile(r"(?<![\\ ]) (?=[*_\[(\"„«“`]{0,2}[^\W\d_])")
_FRAGMENT = re.compile(r"""(?:\]\(|\]:\s*|href=["'])#([^\s)"']+)""")


@dataclass(eq=False)
class _Block:
    """A paragraph, a heading or a cell."""

    kind: str
    content: str
    places: list[int]
    """Where each character of `content` is in the page."""


@dataclass(eq=False)
class _Run:
    """A unit."""

    block: _Block
    parts: list[Part]
    context: Span
    """The content around it, within which markup is paired."""
    inside: "dict[Part, list[_Run]]" = field(default_factory=dict)
    """The descriptions of its pictures."""

    @property
    def span(self) -> Span:
        return self.parts[0].native.start, self.parts[-1].native.end


class MarkdownDocument:
    """A wrapped paragraph is one unit, unless each of its lines ends a sentence."""

    def __init__(self, text: str, languages: tuple[str, str], name: str) -> None:
        self._text, self._lines = text, Lines(text)
        self._runs, self._nested = list[_Run](), set[_Run]()
        self._pages: list[tuple[int, HtmlDocument]] = []
        plain, tokens = LINE_BREAK.sub("\n", text), list[Token]()
        if front := _FRONT_MATTER.match(plain):
            plain = "\n" * front[0].count("\n") + plain[front.end() :]
        environment: dict[str, Any] = {}
        parser().block.parse(plain, parser(), environment, tokens)
        self._references = environment.get("references", {})
        self._linked = {unquote(fragment).lower() for fragment in _FRAGMENT.findall(text)}
        for block in self._blocks(tokens, languages):
            self._runs += self._runs_of(block, (0, len(block.content)))
        self.units: list[Unit] = [unit_of(map(_unwrapped, run.parts)) for run in self._runs]
        self.spans: list[list[Span]] = [[_in_page(run.block, run.span)] for run in self._runs]
        for start, page in self._pages:
            self.units += page.units
            self.spans += [[(start + a, start + b)] for ((a, b),) in page.spans]

    def edits(self, translations: Sequence[Translation]) -> tuple[list[Edit], list[Translation]]:
        results, edits, written = list(translations), list[Edit](), dict[_Run, str]()
        for index, run in enumerate(self._runs):  # a picture's description comes before its text
            unit, translation, text = self.units[index], results[index], None
            if is_change(unit, translation) and not (
                text := self._written(run, translation, written)
            ):
                results[index] = failed(unit, translation, "its Markdown would have been damaged")
            if text:
                written[run] = text
        covered = {inner for run in written for own in run.inside.values() for inner in own}
        for run, text in written.items():
            if run not in covered:
                edits.append((*_in_page(run.block, run.span), self._in_block(run, text)))
        done = len(self._runs)
        for start, page in self._pages:
            own, _ = page.edits(results[done : done + len(page.units)])
            edits += [(start + a, start + b, text) for a, b, text in own]
            done += len(page.units)
        return sorted(edits), results

    def _blocks(self, tokens: list[Token], languages: tuple[str, str]) -> Iterator[_Block]:
        lines, cursor, row = self._lines, 0, 0
        for place, token in enumerate(tokens):
            row = token.map[0] if token.map else row
            if token.type == "html_block" and token.map:
                start, end = lines.starts[row], lines.ends[token.map[1] - 1]
                # In a quotation or at a list's marker, its lines have signs that are not HTML.
                if self._text[start:end].split() == token.content.split():
                    self._pages.append((start, HtmlDocument(self._text[start:end], languages)))
            if token.type != "inline" or not token.content:
                continue
            kind = tokens[place - 1].type.removesuffix("_open")
            is_cell, places = kind in ("th", "td"), list[int]()
            for number, line in enumerate(token.content.split("\n"), row):
                start, end = lines.starts[number], lines.ends[number]
                bare = line.strip(" \t")
                if is_cell:
                    bare = bare.replace("|", "\\|")
                    at = cursor = self._text.find(bare, max(cursor, start), end)
                    cursor += len(bare)
                elif kind == "heading" and tokens[place - 1].markup[0] == "#":
                    marker = tokens[place - 1].markup
                    at = self._text.find(bare, self._text.find(marker, start) + len(marker), end)
                else:
                    at = self._text.rfind(bare, start, end)
                if at < 0:  # a title that a plugin has made up
                    break
                places += [at] * (len(line) - len(line.lstrip(" \t")))
                for character in line.lstrip(" \t") + "\n":
                    places.append(min(at, end))
                    at += 2 if is_cell and character == "|" else 1
            else:
                yield _Block("cell" if is_cell else kind, token.content, places)

    def _runs_of(self, block: _Block, span: Span, is_nested: bool = False) -> Iterator[_Run]:
        parts = parts_of(block.content[slice(*span)], self._references, span[0])
        for first, last in _lines_apart(parts):
            context = parts[first].native.start, parts[last - 1].native.end
            pictures = {
                part: list(self._runs_of(block, part.native.label, is_nested=True))
                for part in parts[first:last]
                if part.kind == "padding" and part.native.label and not is_nested
            }
            for runs in pictures.values():
                self._nested.update(runs)
                yield from runs
            for a, b in _prose(parts, first, last):
                inside = {part: pictures[part] for part in parts[a:b] if part in pictures}
                yield _Run(block, parts[a:b], context, inside)

    def _written(self, run: _Run, translation: Translation, done: dict[_Run, str]) -> str | None:
        """In the first spelling that is read back as it is meant."""
        content, (start, end) = run.block.content, run.span
        parts = _tidied(placed(run.parts, translation))
        natives = [self._native(run, part, done) for part in parts]
        before, after = content[run.context[0] : start], content[end : run.context[1]]
        around = parts_of(content[slice(*run.context)], self._references, run.context[0])
        meant = meaning(
            [p for p in around if p.native.end <= start]
            + parts
            + [p for p in around if p.native.start >= end]
        )
        # A person's translation may have markup of its own, as its source needs no escapes.
        is_free = translation.exact and not re.search(r"[\\&]", content[start:end])
        for pieces in spellings(parts, natives):
            read = meaning(parts_of(before + "".join(pieces) + after, self._references))
            if read == meant or (is_free and set(read[1]) >= set(meant[1])):
                return self._wrapped(run, parts, pieces)
        return None

    def _native(self, run: _Run, part: Part, done: dict[_Run, str]) -> str:
        if part.kind == "text":
            return part.shown
        content, (start, end, label) = run.block.content, part.native
        if part.kind == "close" and label:  # its text was its reference, and is now another
            return f"][{content[slice(*label)]}]".replace("\n", " ")
        inner = [run for run in run.inside.get(part, ()) if run in done]
        text = replaced(
            content[start:end], [(r.span[0] - start, r.span[1] - start, done[r]) for r in inner]
        )
        if part.kind == "padding" and label and inner and content[label[1] : end] in ("]", "][]"):
            text = f"{text.removesuffix('[]')}[{content[slice(*label)]}]"
        return text if part.shown == HARD_BREAK else text.replace("\n", " ")

    def _wrapped(self, run: _Run, parts: list[Part], pieces: list[str]) -> str:
        """At the source's width, if that was wrapped."""
        content, (start, end) = run.block.content, run.span
        text, line_start = "".join(pieces), content.rfind("\n", 0, start) + 1
        if start == line_start and run.block.kind != "cell":
            text = _OPENS_A_BLOCK.sub(lambda found: f"{found[0]}\\", text, count=1)
        if run.block.kind == "heading":
            return re.sub(r"(?<= )#(?=#*\Z)", r"\\#", text)
        if not any(part.shown == BREAK for part in run.parts) or run in self._nested:
            return text
        width = max(map(len, content[line_start:end].split("\n")))
        hidden = "".join(
            piece if part.kind == "text" else piece.replace(" ", "\0")
            for part, piece in zip(parts, pieces, strict=True)
        ).rjust(len(text), "\0")
        spaces = [found.start() for found in _SAFE_SPACE.finditer(hidden)]
        edits, begun = list[Edit](), line_start - start
        for space, following in zip(spaces, [*spaces[1:], len(text)], strict=False):
            if following - begun > width:
                edits.append((space, space + 1, "\n"))
                begun = space + 1
        return replaced(text, edits)

    def _in_block(self, run: _Run, text: str) -> str:
        """With what the block's lines begin with, and an anchor where a link needs the old one."""
        block = run.block
        if block.kind == "cell":
            return text.replace("|", "\\|")
        if (line_break := block.content.find("\n", *run.span)) >= 0:
            after = block.places[line_break + 1]
            text = text.replace("\n", self._text[block.places[line_break] : after])
        if block.kind == "heading" and run.span[1] == len(block.content):
            old, new = (self._slug(c) for c in (block.content, block.content[: run.span[0]] + text))
            text += f'<a id="{old}"></a>' if old != new and old in self._linked else ""
        return text

    def _slug(self, content: str) -> str:
        """A heading's anchor, as GitHub makes it."""
        parts = parts_of(content, self._references)
        words = shown(part for part in parts if part.kind == "text" or part.shown[0] == "`")
        return re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")


def _in_page(block: _Block, span: Span) -> Span:
    last = span[1] - 1
    is_escaped = block.kind == "cell" and block.content[last] == "|"
    return block.places[span[0]], block.places[last] + 1 + is_escaped


def _unwrapped(part: Part) -> Part:
    return part._replace(shown=" ") if part.shown == BREAK else part


def _lines_apart(parts: list[Part]) -> Iterator[Span]:
    """Cut at hard breaks, around lines without words, and between lines that are sentences."""
    breaks = [a for a, _ in children(parts, 0, len(parts)) if parts[a].shown in (BREAK, HARD_BREAK)]
    lines = list(zip([0, *(place + 1 for place in breaks)], [*breaks, len(parts)], strict=True))
    is_bare = [trimmed(parts, *line)[1] == line[0] for line in lines]
    firm = {
        place
        for number, place in enumerate(breaks)
        if parts[place].shown == HARD_BREAK or is_bare[number] or is_bare[number + 1]
    }
    if all(
        place in firm or _ENDS_A_SENTENCE.search(shown(p for p in parts[a:b] if p.kind == "text"))
        for place, (a, b) in zip(breaks, lines, strict=False)
    ):
        firm = set(breaks)
    first = 0
    for place in [*sorted(firm), len(parts)]:
        if place > first:
            yield first, place
        first = place + 1


def _prose(parts: list[Part], first: int, last: int, depth: int = 0) -> Iterator[Span]:
    """Elements with no words between them, as in a row of links, are translated one by one."""
    first, last = trimmed(parts, first, last)
    elements = list(children(parts, first, last))
    if depth > MOST_NESTING or has_words(parts[a] for a, _ in elements):
        yield first, last
        return
    for a, b in elements:
        if b - a > 2 and has_words(parts[a:b]):
            is_reference = parts[b - 1].native.label
            yield from [(a, b)] if is_reference else _prose(parts, a + 1, b - 1, depth + 1)


def _tidied(parts: list[Part]) -> list[Part]:
    """On one line, with no space just inside a pair."""
    result = list[Part]()
    for part in parts:
        if part.kind != "text":
            result.append(part)
            continue
        for piece in filter(None, re.split(r"([ \t\r\n]+)", part.shown)):
            result.append(Part("text", " " if piece[0] in " \t\r\n" else piece))
    tidy = list[Part]()
    for part in result:
        place = len(tidy)
        if part.shown == " ":
            while place and tidy[place - 1].kind == "open":
                place -= 1
            if not place or tidy[place - 1].shown == " ":
                continue
        elif part.kind == "close" and tidy[-1].shown == " ":
            place -= 1
        tidy.insert(place, part)
    return tidy[:-1] if tidy and tidy[-1].shown == " " else tidy


MARKDOWN = Prose(MarkdownDocument)
