"""What the memory and the spelling say about a source word and a word of its translation."""

import functools

import numpy as np
from rapidfuzz.fuzz import ratio

from paec_control.pipeline.word_index import WordIndex, stems_of
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.terms import Glossary, has_wording, is_compounding
from paec_control.text.word_forms import forms_of
from paec_control.types import Term

_SAMPLED_SEGMENTS = 40
_TRUSTED_SEGMENTS = 3  # a word of one segment seems to translate each of that segment's rare words
_SHORTEST_PART = 4  # letters of a compound's part
_COGNATE = 75  # percent of letters in common
_COGNATE_STRENGTH = 0.6


class Links:
    """`in_use` has the terms that are known to be translations."""

    def __init__(self, index: WordIndex, languages: tuple[str, str], in_use: Glossary) -> None:
        self._index, self.languages, self.in_use = index, languages, in_use
        self._terms_in = functools.lru_cache(4096)(in_use.terms_in)
        self.translations = functools.lru_cache(4096)(self._translations)

    def strength(self, source: str, target: str, whole: bool = False) -> float:
        """From 0 to 1, that `target` translates `source`; or, unless `whole`, a part of it does."""
        for term in self._terms_in(source):
            is_all = has_wording(term.target, target, self.languages[1]) or not whole
            if is_all and self.in_use.honours(target, term):
                return 1
        target = target.casefold()
        parts = [target]
        if is_compounding(self.languages[1]) and not whole:
            cuts = range(_SHORTEST_PART, len(target) - _SHORTEST_PART + 1)
            parts += [part for cut in cuts for part in (target[:cut], target[cut:])]
        wanted, best = stems_of(parts), 0.0
        for form in dict.fromkeys(forms_of(source.casefold(), self.languages[0])):
            stem = stems_of([form])
            stems, strengths = self._index.translations(int(stem[0]))
            trust = min(self._index.source_counts(stem)[0] / _TRUSTED_SEGMENTS, 1)
            best = max(best, trust * strengths[np.isin(stems, wanted)].max(initial=0))
            if any(ratio(form, part) >= _COGNATE for part in parts):
                best = max(best, _COGNATE_STRENGTH)
        return float(best)

    def shares(self, source: str, *wordings: str) -> tuple[int, list[float]]:
        """How many segments of a sample have the term `source`, and the share with each wording."""
        texts, language = self.translations(source), self.languages[1]
        counts = (sum(has_wording(text, each, language) for text in texts) for each in wordings)
        return len(texts), [count / max(len(texts), 1) for count in counts]

    def usual_strength(self, source: str) -> float:
        """The strength of the memory's usual translation of one word."""
        (stem,) = stems_of([source.casefold()]).tolist()
        return float(self._index.translations(stem).strengths.max(initial=0))

    def _translations(self, source: str) -> list[str]:
        """Of a sample of the segments that have that term."""
        glossary = Glossary([Term(source, "?")], *self.languages)
        texts = map(keyed_texts, self._index.segments_with(source, _SAMPLED_SEGMENTS))
        return [target for own, target in texts if glossary.find(own)]
