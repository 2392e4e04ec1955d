"""Finding a glossary's terms in a source, and their targets in a translation."""

import functools
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from paec_control.languages import base_language
from paec_control.text.lexicon import lemma_of
from paec_control.text.normal_forms import normalise
from paec_control.text.words import UNSPACED, WORD
from paec_control.types import Term

_PLURALS = (("s", ""), ("es", ""))
_ENDINGS = {
    "en": (*_PLURALS, ("ies", "y")),
    "de": tuple((ending, "") for ending in ("n", "s", "e", "en", "er", "es")),
    "fr": (*_PLURALS, ("x", "")),
    **dict.fromkeys(("es", "pt", "ca"), _PLURALS),
    "nl": (("s", ""), ("en", "")),
}
_PLURAL_ENDINGS = {
    **dict.fromkeys(("ca", "en", "es", "fr", "pt"), ("s", "es", "x")),
    "de": ("n", "er", "e", "se", "en", "s"),
    "nl": ("en", "s"),
}
_COMPOUNDING = {"da", "de", "et", "fi", "hu", "is", "nb", "nl", "nn", "no", "sv"}
_SHORTEST_STEM = 3
_LEARNED = 2  # the rank
_ACCENTS = re.compile("[\u0300-\u036f]")  # the combining ones
_EXTENSION = re.compile(r"\.[a-z][a-z\d]{0,4}\b")  # of a file's name
_LETTER = rf"[^\W{UNSPACED}]"


class Found(NamedTuple):
    start: int
    end: int
    term: Term


class Glossary:
    """The time for a sentence does not depend on the number of terms.

    Args:
        stored, learned: further terms, each giving way to those before. A learned term comes with
            the wordings that it replaced.
    """

    def __init__(
        self,
        terms: Iterable[Term],
        source_language: str,
        target_language: str,
        stored: Iterable[Term] = (),
        learned: Mapping[Term, Sequence[str]] | None = None,
    ) -> None:
        self._languages, self._replaced = (source_language, target_language), learned or {}
        self._terms = defaultdict[tuple[str, ...], list[Term]](list)
        self._ranks: dict[Term, int] = {}
        for rank, own in enumerate((terms, stored, self._replaced)):
            for term in (Term(normalise(source), normalise(target)) for source, target in own):
                if term.source and term.target and term not in self._ranks:
                    self._ranks[term] = rank
                    self._terms[tuple(WORD.findall(term.source.lower()))].append(term)
        self._beginnings = {key[:length] for key in self._terms for length in range(1, len(key))}

    def __bool__(self) -> bool:
        return bool(self._terms)

    def find(self, text: str) -> list[Found]:
        """Whole words, in order. Of terms that overlap, the highest in rank, then the longest."""
        candidates = self.occurrences(text) if self._terms else ()
        chosen: list[Found] = []
        for found in sorted(candidates, key=lambda f: (self._ranks[f.term], f.start - f.end)):
            if all(found.end <= other.start or other.end <= found.start for other in chosen):
                chosen.append(found)
        return sorted(chosen)

    def terms_in(self, text: str) -> frozenset[Term]:
        return frozenset(found.term for found in self.find(text))

    def honours(self, translation: str, term: Term) -> bool:
        """A term to leave untranslated must be there as it is. Another may be inflected."""
        language = self._languages[1]
        for old in self._replaced.get(term, ()):  # "Knotenpunkt" has "Knoten" in it
            if has_wording(old, term.target, language) and stems(old) != stems(term.target):
                translation = re.sub(re.escape(old), " ", translation, flags=re.I)
        if term.source == term.target:
            exactly = rf"(?<!{_LETTER}){re.escape(term.target)}s?(?!{_LETTER})"
            return bool(re.search(exactly, translation, re.I if term.target.islower() else 0))
        if has_wording(translation, term.target, language):
            return True
        # A learned term should not break up a compound that has it, however short it is.
        is_short = len(term.target) == _SHORTEST_STEM + 1 and self.is_learned(term)
        return is_short and is_compounding(language) and _plain(term.target) in _plain(translation)

    def wording(self, term: Term, written: str) -> str:
        """What to write for the words `written` of a source. A learned term takes their number."""
        if term.source == term.target:
            return written
        is_plural = written.casefold() != term.source.casefold()
        if is_plural and self.is_learned(term) and base_language(self._languages[0]) in _ENDINGS:
            return _plural(term.target, self._languages[1])
        return term.target

    def is_learned(self, term: Term) -> bool:
        return self._ranks.get(term) == _LEARNED

    def written(self, translation: str, term: Term) -> tuple[int, int] | None:
        """The start and end of the first words that honour `term`."""
        words, most = list(WORD.finditer(translation)), len(WORD.findall(term.target))
        spans = (
            (first.start(), last.end())
            for length in range(most + 1)
            for first, last in zip(words, words[length:], strict=False)
        )
        return next((s for s in spans if self.honours(translation[s[0] : s[1]], term)), None)

    def occurrences(self, text: str) -> Iterator[Found]:
        """Also those that overlap."""
        words = list(WORD.finditer(text))
        for first, opening in enumerate(words):
            key: tuple[str, ...] = ()
            for place in range(first, len(words)):
                word, end = words[place][0].lower(), words[place].end()
                forms = forms_of(word, self._languages[0])
                terms = (t for form in forms for t in self._terms.get((*key, form), ()))
                written = text[opening.start() : end]
                fitting = [term for term in terms if _case_fits(term, written)]
                if fitting and not _EXTENSION.match(text, end):
                    term = min(
                        fitting, key=lambda term: (self._ranks[term], term.source != written)
                    )
                    yield Found(opening.start(), end, term)
                if (key := (*key, word)) not in self._beginnings:
                    break


def forms_of(word: str, language: str) -> Iterator[str]:
    """A word in lower case, and what it may be the plural of; or else its lemma."""
    yield word
    endings = _ENDINGS.get(base_language(language), ())
    for ending, replacement in endings:
        if word.endswith(ending) and len(word) - len(ending) >= _SHORTEST_STEM:
            yield word.removesuffix(ending) + replacement
    if not endings and (lemma := lemma_of(word, language)):
        yield lemma.lower()


def has_wording(text: str, wording: str, language: str) -> bool:
    """Perhaps inflected, or in a compound."""
    return bool(_inflected(wording, language).search(_plain(text)))


def is_compounding(language: str) -> bool:
    return base_language(language) in _COMPOUNDING


def stems(wording: str) -> list[str]:
    return [_stem(word) for word in _plain(wording).split()]


def is_case_sensitive(term: Term) -> bool:
    """The name "Word" is not "word", and the acronym "IT" is not "it"."""
    is_name = term.source == term.target and not term.source.islower()
    return is_name or any(a.isalnum() and b.isupper() for a, b in itertools.pairwise(term.source))


def _plural(noun: str, language: str) -> str:
    """The regular one, if the word list has it."""
    is_invariant = base_language(language) == "de" and noun.endswith(("el", "en", "er"))
    if is_invariant and lemma_of(f"{noun}s", language):  # a genitive, which no feminine noun has
        return noun
    forms = (noun + ending for ending in _PLURAL_ENDINGS.get(base_language(language), ()))
    return next((form for form in forms if lemma_of(form, language) == noun), noun)


def _case_fits(term: Term, written: str) -> bool:
    if is_case_sensitive(term):
        return "".join(written.split()).startswith("".join(term.source.split()))
    return True


@functools.lru_cache(16_384)
def _inflected(wording: str, language: str) -> re.Pattern[str]:
    words = _plain(wording).split()
    if is_compounding(language) and len(words) == 1 and len(words[0]) > _SHORTEST_STEM + 1:
        return re.compile(re.escape(_stem(words[0])))
    # Each word's stem with a short ending. Two Korean syllables are a stem too.
    forms = (
        re.escape(_stem(w)) + r"\w{0,3}" * (len(unicodedata.normalize("NFD", w)) >= _SHORTEST_STEM)
        for w in words
    )
    return re.compile(rf"(?<!{_LETTER}){'[ -]'.join(forms)}(?!{_LETTER})")


@functools.lru_cache(16_384)
def _plain(text: str) -> str:
    """Without case or accents, as a plural may add an umlaut."""
    return unicodedata.normalize(
        "NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text))
    ).lower()


def _stem(word: str) -> str:
    # A common ending after four letters or more. Stores keep hashes of stems: see `pair_key`.
    return re.sub(r"(?<=\w{4})(?:e[nrs]|[aeioyаеиоыя])$", "", word)
