"""A unit with one character, a token, in the place of each piece of its markup.

Such a text can be split and joined like any other. Whatever is done to it, the markup comes back
byte for byte, and counting the tokens shows whether any was lost.
"""

import itertools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from paec_control.errors import PaecError
from paec_control.text.markup import icu
from paec_control.text.markup.marks import Mark, find_marks
from paec_control.text.markup.patterns import (
    ADDRESS,
    ENTITY,
    FIRST_TOKEN,
    LAST_TOKEN,
    PRINTF,
    TAG,
    TOKEN,
)
from paec_control.text.normal_forms import skeleton
from paec_control.types import Code

MOST_MARKS = ord(LAST_TOKEN) - ord(FIRST_TOKEN) + 1
# In a tag or an address: a placeholder, though not an escape such as %20, or a tag's id.
_PLACEHOLDER_INSIDE = re.compile(r"%(?![0-9A-F]{2})[\w$()]{1,40}|\{[^{}]{0,80}\}|\$\w+|\bid=\S+")


def token(mark: Mark) -> str:
    return chr(ord(FIRST_TOKEN) + mark.place)


def replaced(text: str, edits: Sequence[tuple[int, int, str]]) -> str:
    """`text` with each (start, end, replacement) made. They are in order."""
    parts, position = [], 0
    for start, end, replacement in edits:
        parts += [text[position:start], replacement]
        position = end
    return "".join([*parts, text[position:]])


class Marked:
    def __init__(self, text: str, codes: Sequence[Code] = (), plural: int | None = None) -> None:
        self.marks = find_marks(text, codes)
        for mark in self.marks if plural == 0 else ():
            mark.singular = True
        if len(self.marks) > MOST_MARKS:
            raise PaecError(f"the text {text[:40]!r}… has over {MOST_MARKS:,} pieces of markup")
        self.text = replaced(text, [(mark.start, mark.end, token(mark)) for mark in self.marks])
        self._texts = {ord(token(mark)): mark.text for mark in self.marks}

    def mark(self, character: str) -> Mark:
        return self.marks[ord(character) - ord(FIRST_TOKEN)]

    def marks_in(self, text: str) -> list[Mark]:
        return [self.mark(character) for character in TOKEN.findall(text)] if self.marks else []

    def reveal(self, text: str) -> str:
        return text.translate(self._texts) if self.marks else text

    def spans(self, text: str) -> dict[Mark, tuple[int, int]]:
        """Where each mark is in `reveal(text)`."""
        spans, shift = {}, 0
        for match in TOKEN.finditer(text) if self.marks else ():
            mark, start = self.mark(match[0]), match.start() + shift
            spans[mark] = start, start + len(mark.text)
            shift += len(mark.text) - 1
        return spans

    def adopt(self, source: str, translation: str) -> str | None:
        """A stored translation of a span, with tokens; None if its markup is not the same."""
        ours = self.marks_in(source)
        if not self.marks:
            return translation
        known = {m.text for m in ours if m.text and (m.is_code or m.partner)}
        literally = "|".join(map(re.escape, sorted(known, key=len, reverse=True))) or "(?!)"
        codes = [Code(*match.span()) for match in re.finditer(literally, translation)]
        theirs = find_marks(translation, codes)
        if Counter(mark.text for mark in theirs) != Counter(mark.text for mark in ours):
            return None
        present, waiting = set(ours), defaultdict[str, deque[Mark]](deque)
        for mark in ours:
            if mark.opens or mark.partner not in present:
                waiting[mark.text].append(mark)
        closers, edits = list[Mark](), []
        for found in theirs:
            if closers and closers[-1].text == found.text:
                mark = closers.pop()
            elif waiting[found.text]:
                mark = waiting[found.text].popleft()
                closers += [mark.partner] if mark.partner and mark.partner in present else []
            else:
                return None
            edits.append((found.start, found.end, token(mark)))
        adopted = replaced(translation, edits)
        return adopted if self.is_sound(source, adopted) else None

    def is_sound(self, source: str, translation: str) -> bool:
        """Whether it has each mark of `source` once, nested, and in order where that matters."""
        ours, theirs = self.marks_in(source), self.marks_in(translation)
        return Counter(ours) == Counter(theirs) and _outline(ours) == _outline(theirs)

    def sealed(self, translation: str) -> str | None:
        """The whole unit's translation, in which the markup reads as it did in the source.

        A space is added where it has run into its neighbour, as a URL does into "-Seite".
        """
        if not self.marks:
            return translation
        if not self.is_sound(self.text, translation):
            return None
        if blurred := self._blurred(translation):
            for edit in (r"{0} ", r" {0}", r" {0} "):
                spaced = translation.translate({ord(t): edit.format(t) for t in blurred})
                if self._blurred(spaced) == []:
                    return spaced
        return translation if blurred == [] else None

    def _blurred(self, text: str) -> list[str] | None:
        """The tokens whose markup would not be found again; None if other markup would be."""
        spans = self.spans(text)
        codes = [Code(*span) for mark, span in spans.items() if mark.is_code]
        found = {(m.start, m.end): m.text for m in find_marks(self.reveal(text), codes)}
        if blurred := [token(m) for m, span in spans.items() if found.pop(span, None) is None]:
            return blurred
        ours = {mark.text for mark in self.marks}
        joined = (  # an address that the source has with spaces inside
            ADDRESS.fullmatch(t) and t not in ours and skeleton(t) in skeleton(self.text)
            for t in found.values()
        )
        return [] if all(joined) else None


def same_arguments(source: str, translation: str, plural: bool) -> bool:
    """Whether the markup differs only as a translator may rightly change it: in entities, in
    addresses and attributes, in
    numbering placeholders to reorder them, in the placeholders of a `plural` form, and in the
    branches of an ICU message."""

    def essentials(text: str) -> Counter[str]:
        numbers, found = itertools.count(1), Counter[str]()
        for mark in find_marks(text):
            if mark.kind == "break" and mark.text[0] in "{}":
                found.update("".join(head[0].split()) for head in icu.HEAD.finditer(mark.text))
                continue
            if (
                mark.text in ("%%", icu.NUMBER)
                or ENTITY.fullmatch(mark.text)
                or (plural and mark.text[0] in "%{")
            ):
                continue
            if ADDRESS.fullmatch(mark.text) or TAG.fullmatch(mark.text):
                name = re.match(r"[<\[]/?\w*|", mark.text)  # a tag's; an address has none
                inner = _PLACEHOLDER_INSIDE.findall(mark.text)
                found[f"{name and name[0]} {inner} {mark.kind}"] += 1
                continue
            printf = PRINTF.fullmatch(mark.text)
            number = f"%{next(numbers)}$" if printf and not printf["argument"] else mark.text[0]
            found[f"{number}{mark.text[1:]} {mark.kind}"] += 1
        return Counter(set(found)) if icu.HEAD.search(text) else found

    return essentials(source) == essentials(translation)


def _outline(marks: list[Mark]) -> tuple[list[Mark], list[Mark]] | None:
    """Those that must keep their order, and those whose partner is elsewhere. None unless the
    pairs nest."""
    present, stack, reaching_out = set(marks), list[Mark](), []
    for mark in marks:
        if mark.partner is None:
            continue
        if mark.partner not in present:
            if stack:
                return None
            reaching_out.append(mark)
        elif mark.opens:
            stack.append(mark)
        elif not stack or stack.pop() is not mark.partner:
            return None
    return [mark for mark in marks if mark.ordered], reaching_out
