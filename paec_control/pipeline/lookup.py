"""Memory lookup: exact matches, and those that differ only in values or markup."""

from typing import Literal, NamedTuple

import numpy as np

from paec_control.pipeline.corrections import Corrections
from paec_control.pipeline.templates import Templates
from paec_control.store.derived import Arrays
from paec_control.store.keys import CHUNK_SEGMENTS
from paec_control.store.provenance import provenance_of
from paec_control.store.store import Store
from paec_control.text.markup.arguments import same_arguments
from paec_control.text.markup.marked import Marked, token
from paec_control.text.markup.masking import character_of
from paec_control.text.markup.patterns import ENTITY, SIGN_OF_MARKUP, TOKEN
from paec_control.text.normal_forms import match_form, one_line, text_hash
from paec_control.text.sentence_alignment import cut_around, without_tags
from paec_control.text.substitution import Adapted
from paec_control.types import Segment, Unit

NO_MARKUP = Marked("")
_MOST_CANDIDATES = 16
_SHAPES = "shapes-3"  # a cache, which needs a new name whenever markup is found differently


class MemoryMatch(NamedTuple):
    text: str
    how: Literal["exact", "adapted"]
    segment: int | None


class MemoryLookup:
    """Texts come and go with tokens for their markup. `unit` gives the context and plural form."""

    def __init__(self, store: Store, matches: bool, adapts: bool) -> None:
        self._store, self._matches = store, matches
        self._templates = Templates(store) if adapts else None
        self._corrections = Corrections(store) if matches else None

    def exact(self, unit: Unit, marked: Marked, text: str) -> MemoryMatch | None:
        source = marked.reveal(text)
        if not (self._matches and source.strip()):
            return None
        if not (found := self._stored(unit, source)):
            return None
        number, segment, stored = found
        has_lines = "\n" in text or "\r" in text
        target = stored.strip() if has_lines else one_line(stored)
        adopted = marked.adopt(text, target)
        if adopted is None and text == marked.text and not unit.codes and not TOKEN.search(target):
            plural = unit.plural is not None and unit.plural == segment.plural
            if (
                same_arguments(source, target, plural)
                or provenance_of(self._store.segments, number).is_forced
            ):
                adopted = target
        is_verbatim = stored == segment.target and match_form(source) == match_form(segment.source)
        how: Literal["exact", "adapted"] = "exact" if is_verbatim else "adapted"
        return MemoryMatch(adopted, how, number) if adopted else None

    def parts(self, unit: Unit, marked: Marked, text: str) -> list[tuple[str, bool]]:
        """`text`, cut around its corrected sentences unless the memory has it as a whole. With
        each part, whether it is to be translated."""
        runs = self._corrections.runs(unit, marked, text) if self._corrections else []
        if not runs or any(
            self._stored(unit, whole) for whole in (marked.reveal(text), without_tags(marked, text))
        ):
            return [(text, True)]
        places = [run.place for run in runs]
        return list(cut_around(marked, text, places, self._store.manifest.model.languages))

    def adapted(self, unit: Unit, source: str) -> Adapted | None:
        """For other numbers and names."""
        if not self._templates:
            return None
        return self._templates.adapted(source, unit.context, unit.plural)

    def with_other_markup(self, unit: Unit, marked: Marked, text: str) -> MemoryMatch | None:
        """For other numbers, or else other placeholders, addresses or attributes."""
        if not self._templates:
            return None
        adapted = self.adapted(unit, marked.reveal(text))
        if adapted and not adapted.names and (adopted := marked.adopt(text, adapted.text)):
            return MemoryMatch(adopted, "adapted", adapted.segment)
        table, shape = shapes_of(self._store), _shape(marked, text)
        numbers = table["segments"][table["keys"] == text_hash(shape)][::-1][:_MOST_CANDIDATES]
        for segment in filter(None, map(self._store.segments.find, numbers.tolist())):
            old = Marked(segment.source)
            if _shape(old, old.text) != shape or not (stored := self.exact(unit, old, old.text)):
                continue
            pairs = zip(old.marks, marked.marks_in(text), strict=True)
            ours = stored.text.translate({ord(token(a)): token(b) for a, b in pairs})
            if marked.is_sound(text, ours):
                return MemoryMatch(one_line(ours), "adapted", stored.segment)
        return None

    def _stored(self, unit: Unit, source: str) -> tuple[int, Segment, str] | None:
        """The segment that has the translation of `source`, and that translation."""
        corrections = self._corrections
        if corrections and (taught := corrections.of(unit, source)) and not taught.is_whole:
            return taught.number, taught.segment, taught.target
        if not (found := self._store.segments.match(source, unit.context, unit.plural)):
            return None
        target = corrections.updated(unit, found) if corrections else found[1].target
        return (*found, target) if target else None


def shapes_of(store: Store) -> Arrays:
    """For each source with markup: a hash of it without the markup's text, and its segment."""

    def extend(known: Arrays | None, after: int, last: int) -> Arrays:
        chunks = store.segments.chunks(CHUNK_SEGMENTS, after, last)
        sources = (
            (number, Marked(s.source))
            for chunk in chunks
            for number, s in chunk
            if SIGN_OF_MARKUP.search(s.source)
        )
        rows = ((text_hash(_shape(m, m.text)), number) for number, m in sources if m.marks)
        keys, segments = np.fromiter(rows, np.dtype((np.int64, 2))).T
        if known:
            keys, segments = np.append(known["keys"], keys), np.append(known["segments"], segments)
        return {"keys": keys.copy(), "segments": segments.copy()}

    return store.derived(_SHAPES, extend)


def _shape(marked: Marked, text: str) -> str:
    def blank(character: str) -> str:
        mark = marked.mark(character)
        is_text = character_of(mark) or ENTITY.fullmatch(mark.text)
        return mark.text if is_text else f"\0{mark.kind}{mark.opens}\0"

    return match_form(TOKEN.sub(lambda match: blank(match[0]), text))
