"""A unit with one character, a token, in the place of each piece of its markup.

Such a text can be split and joined like any other. Whatever is done to it, the markup comes back
byte for byte, and counting the tokens shows whether any was lost.
"""

import functools
import itertools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Self

from paec_control.errors import PaecError
from paec_control.text.edits import replaced
from paec_control.text.markup import lightweight
from paec_control.text.markup.arguments import loses_all_words, numbered
from paec_control.text.markup.marks import Mark, find_marks
from paec_control.text.markup.patterns import ADDRESS, FIRST_TOKEN, LAST_TOKEN, PRINTF, TOKEN
from paec_control.text.normal_forms import skeleton
from paec_control.types import Code, Numbering, Unit

MOST_MARKS = ord(LAST_TOKEN) - ord(FIRST_TOKEN) + 1
MOST_NESTING = 32
"""How many pairs of inline tags may stand one inside the other in a text to translate."""


def token(mark: Mark) -> str:
    return chr(ord(FIRST_TOKEN) + mark.place)


class Marked:
    def __init__(
        self,
        text: str,
        codes: Sequence[Code] = (),
        plural: int | None = None,
        numbering: Numbering | None = None,
    ) -> None:
        self.marks = find_marks(text, codes)
        for mark in self.marks if plural == 0 else ():
            mark.singular = True
        if len(self.marks) > MOST_MARKS:
            raise PaecError(f"the text {text[:40]!r}… has over {MOST_MARKS:,} pieces of markup")
        self.text = replaced(text, [(mark.start, mark.end, token(mark)) for mark in self.marks])
        self._texts = {ord(token(mark)): mark.text for mark in self.marks}
        self._numbered = numbered(self.marks, numbering)
        self._numbered_texts = self._texts | {ord(token(m)): t for m, t in self._numbered.items()}

    @classmethod
    def of(cls, unit: Unit) -> Self:
        """For a text to translate. Raises `PaecError` if its markup is beyond the limits."""
        marked = cls(unit.text, unit.codes, plural=unit.plural, numbering=unit.numbering)
        steps = (1 if mark.opens else -1 for mark in marked.marks if mark.kind == "tag")
        if (depth := max(itertools.accumulate(steps), default=0)) > MOST_NESTING:
            raise PaecError(
                f"inline tags are nested {depth:,} deep, and the limit is {MOST_NESTING}"
            )
        return marked

    def mark(self, character: str) -> Mark:
        return self.marks[ord(character) - ord(FIRST_TOKEN)]

    def marks_in(self, text: str) -> list[Mark]:
        return [self.mark(character) for character in TOKEN.findall(text)] if self.marks else []

    def split_at_breaks(self, line: str) -> list[str]:
        """Its cells, with the tabs and block tags that part them at the odd places."""
        if not self.marks:
            return re.split(r"(\t+)", line)
        parts = [""]
        for is_break, characters in itertools.groupby(line, self._separators.__contains__):
            if is_break:
                parts += ["".join(characters), ""]
            else:
                parts[-1] = "".join(characters)
        return parts

    def reveal(self, text: str) -> str:
        """With the markup. Positional placeholders that have changed places get their numbers."""
        return text.translate(self._spellings(text)) if self.marks else text

    def spans(self, text: str) -> dict[Mark, tuple[int, int]]:
        """Where each mark is in `reveal(text)`."""
        spans, shift, spellings = {}, 0, self._spellings(text)
        for match in TOKEN.finditer(text) if self.marks else ():
            start, length = match.start() + shift, len(spellings[ord(match[0])])
            spans[self.mark(match[0])] = start, start + length
            shift += length - 1
        return spans

    def swaps_arguments(self, text: str) -> bool:
        """Whether its positional placeholders are out of order, and cannot be numbered."""
        return not self._numbered and self._is_reordered(text)

    def tolerates(self, found: Mark) -> bool:
        """Whether markup that only the translation has does no harm there."""
        if found.is_lightweight and found.kind == "break":
            return "|" not in self.syntax
        if found.is_lightweight:  # a word of the source, set as code
            code = lightweight.code_of(found.text)
            return not found.partner and code in self._words
        is_ours = found.text in self._markup
        # The source has this address with spaces inside.
        return (
            bool(ADDRESS.match(found.text))
            and not is_ours
            and skeleton(found.text) in self._skeleton
        )

    @functools.cached_property
    def syntax(self) -> set[str]:
        """The signs that have a meaning in the unit's format, to judge by its markup."""
        signs = set[str]()
        for mark in self.marks:
            if mark.is_lightweight:
                signs.update("|" if mark.kind == "break" else "")
            elif not mark.is_code:
                signs.update("%" if PRINTF.match(mark.text) else "")
                signs.update({"{": "{}", "<": "<>&", "&": "<>&"}.get(mark.text[0], ""))
        return signs

    def adopt(self, source: str, translation: str) -> str | None:
        """A stored translation of a span, with tokens; None if its markup is not the same."""
        ours = self.marks_in(source)
        if not self.marks:
            return translation
        if loses_all_words(self.reveal(source), translation):
            return None
        known = {
            m.text for m in ours if m.text and (m.is_code or (m.partner and not m.is_lightweight))
        }
        literally = "|".join(map(re.escape, sorted(known, key=len, reverse=True))) or "(?!)"
        # Any of those texts, the longest first.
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
        is_whole = Counter(ours) == Counter(theirs) and _outline(ours) == _outline(theirs)
        return is_whole and not self.swaps_arguments(translation)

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
        given = (
            span
            for m, span in spans.items()
            if m.is_code or (m.is_lightweight and m.kind == "break")
        )
        marks = find_marks(self.reveal(text), [Code(*span) for span in given])
        found = {(mark.start, mark.end): mark for mark in marks}
        if blurred := [token(m) for m, span in spans.items() if found.pop(span, None) is None]:
            return blurred
        return [] if all(map(self.tolerates, found.values())) else None

    def _is_reordered(self, text: str) -> bool:
        places = [mark.place for mark in self.marks_in(text) if mark.positional]
        return places != sorted(places)

    def _spellings(self, text: str) -> dict[int, str]:
        return self._numbered_texts if self._numbered and self._is_reordered(text) else self._texts

    @functools.cached_property
    def _separators(self) -> set[str]:
        return {"\t", *(token(mark) for mark in self.marks if mark.kind == "break")}

    @functools.cached_property
    def _markup(self) -> set[str]:
        return set(self._texts.values())

    @functools.cached_property
    def _skeleton(self) -> str:
        return skeleton(self.text)

    @functools.cached_property
    def _words(self) -> set[str]:
        return {word.strip(".,;:!?*\"'()") for word in self.text.split()} - {""}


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
