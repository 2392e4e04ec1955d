"""Finding a glossary's terms in a source, and their targets in a translation."""

import functools
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from paec_control.languages import base_language, script_of
from paec_control.text.boundaries import FINE_TOKENS, WORDS_AND_SIGNS, is_mark, may_touch, runs_into
from paec_control.text.normal_forms import normalise
from paec_control.text.word_forms import has_plurals, plural_of, readings, unified
from paec_control.types import Term

_COMPOUNDING = {"da", "de", "et", "fi", "hu", "is", "nb", "nl", "nn", "no", "sv"}
_SHORTEST_STEM = 3
_LEARNED = 2  # the rank
_ACCENTS = re.compile("[\u0300-\u036f]")  # the combining ones
_EXTENSION = re.compile(r"\.[a-z][a-z\d]{0,4}\b", re.ASCII)  # of a file's name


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
                    self._terms[_key(term.source, source_language)].append(term)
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
            case = regex.I if term.target.islower() else 0
            return _has_whole(translation, regex.compile(f"{regex.escape(term.target)}s?", case))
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
        if is_plural and self.is_learned(term) and has_plurals(self._languages[0]):
            return plural_of(term.target, self._languages[1])
        return term.target

    def is_learned(self, term: Term) -> bool:
        return self._ranks.get(term) == _LEARNED

    def written(self, translation: str, term: Term) -> tuple[int, int] | None:
        """The start and end of the first words that honour `term`."""
        words = list(FINE_TOKENS.finditer(translation))
        most = len(FINE_TOKENS.findall(term.target))
        spans = (
            (first.start(), last.end())
            for length in range(most + 1)
            for first, last in zip(words, words[length:], strict=False)
        )
        return next((s for s in spans if self.honours(translation[s[0] : s[1]], term)), None)

    def occurrences(self, text: str) -> Iterator[Found]:
        """Also those that overlap."""
        words = list(WORDS_AND_SIGNS.finditer(text))
        for first in range(len(words)):
            begun: dict[tuple[str, ...], int | None] = {(): None}  # keys so far, and their starts
            for place in range(first, len(words)):
                fitting, begun = self._advance(begun, words[place])
                if fitting and not _EXTENSION.match(text, words[place].end()):
                    yield min(
                        fitting,
                        key=lambda f: (self._ranks[f.term], f.term.source != text[f.start : f.end]),
                    )
                if not begun:
                    break

    def _advance(
        self, begun: dict[tuple[str, ...], int | None], word: re.Match[str]
    ) -> tuple[list[Found], dict[tuple[str, ...], int | None]]:
        """The terms that end with `word`, and the beginnings of those that may go on after it."""
        ending, going_on = [], dict[tuple[str, ...], int | None]()
        for beginning, known_start in begun.items():
            for reading in readings(word[0], self._languages[0]):
                key, end = beginning + reading.key, word.end() - reading.after
                start = word.start() + reading.before if known_start is None else known_start
                for term in self._terms.get(key, ()):
                    if _case_fits(term, word.string[start:end]):
                        ending.append(Found(start, end, term))
                if key in self._beginnings and not reading.is_inflected:
                    going_on.setdefault(key, start)
        return ending, going_on


def has_wording(text: str, wording: str, language: str) -> bool:
    """Perhaps inflected, or in a compound."""
    pattern, is_part = _inflected(wording, language)
    if pattern.search(_spelling(text)) if is_part else _has_whole(_spelling(text), pattern):
        return True
    # The endings that `_stem` knows are those of the languages in Latin letters.
    return (
        not wording.isascii()
        and script_of(language) != "Latn"
        and _has_forms(text, wording, language)
    )


def is_compounding(language: str) -> bool:
    return base_language(language) in _COMPOUNDING


def stems(wording: str) -> list[str]:
    return [_stem(word) for word in _plain(wording).split()]


def is_case_sensitive(term: Term) -> bool:
    """The name "Word" is not "word", and the acronym "IT" is not "it"."""
    is_name = term.source == term.target and not term.source.islower()
    return is_name or any(a.isalnum() and b.isupper() for a, b in itertools.pairwise(term.source))


def _key(source: str, language: str) -> tuple[str, ...]:
    words = WORDS_AND_SIGNS.findall(source)
    return tuple(part for word in words for part in readings(word, language, True)[0].key)


def _case_fits(term: Term, written: str) -> bool:
    if is_case_sensitive(term):
        return "".join(written.split()).startswith("".join(term.source.split()))
    return True


def _has_whole(text: str, pattern: regex.Pattern[str]) -> bool:
    """Whether it matches whole words. In an unspaced script any run of whole characters will do."""
    for found in pattern.finditer(text, overlapped=True):
        before, after = text[found.start() - 1 : found.start()], text[found.end() : found.end() + 1]
        if not (
            runs_into(before, found[0][:1]) or runs_into(after, found[0][-1:]) or is_mark(after)
        ):
            return True
    return False


def _has_forms(text: str, wording: str, language: str) -> bool:
    """Whether it has each word of `wording` in some form, one after the other."""
    ours, theirs = (
        [{each.key for each in readings(word, language)} for word in WORDS_AND_SIGNS.findall(side)]
        for side in (wording, text)
    )
    starts = range(len(theirs) - len(ours) + 1)
    return any(all(a & b for a, b in zip(ours, theirs[start:], strict=False)) for start in starts)


@functools.lru_cache(16_384)
def _inflected(wording: str, language: str) -> tuple[regex.Pattern[str], bool]:
    """A pattern for its forms, and whether that may match a part of a word."""
    words = _spelling(wording).split()
    if is_compounding(language) and len(words) == 1 and len(words[0]) > _SHORTEST_STEM + 1:
        return regex.compile(regex.escape(_stem(words[0]))), True
    if any(map(may_touch, wording)):  # writers differ on the spaces, and particles follow freely
        return regex.compile(" ?".join(map(regex.escape, "".join(words)))), False
    # Each word's stem with a short ending.
    forms = (regex.escape(_stem(w)) + r"\w{0,3}" * (len(w) >= _SHORTEST_STEM) for w in words)
    return regex.compile("[ -]".join(forms)), False


@functools.lru_cache(16_384)
def _spelling(text: str) -> str:
    """`_plain`, and without the differences of spelling that make no other word."""
    return _plain(unified(text)).replace("ı", "i")


@functools.lru_cache(16_384)
def _plain(text: str) -> str:
    """Without case or accents, as a plural may add an umlaut."""
    return unicodedata.normalize(
        "NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text))
    ).lower()


def _stem(word: str) -> str:
    # A common ending after four letters or more. Stores keep hashes of stems: see `pair_key`.
    return re.sub(r"(?<=\w{4})(?:e[nrs]|[aeioyаеиоыя])$", "", word)
