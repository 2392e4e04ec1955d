"""Finding a glossary's terms in a source, and their targets in a translation."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paec_control.languages import base_language
from paec_control.text.markup.projection import WORD
from paec_control.text.normal_forms import normalise
from paec_control.types import Term

_PLURALS = (("s", ""), ("es", ""))
_ENDINGS = {
    "en": (*_PLURALS, ("ies", "y")),
    "de": tuple((ending, "") for ending in ("n", "s", "e", "en", "er", "es")),
    "fr": (*_PLURALS, ("x", "")),
    **dict.fromkeys(("es", "pt", "ca"), _PLURALS),
    "nl": (("s", ""), ("en", "")),
}
_COMPOUNDING = {"da", "de", "et", "fi", "hu", "is", "nb", "nl", "nn", "no", "sv"}
_SHORTEST_STEM = 3
_ACCENTS = re.compile("[\u0300-\u036f]")
_EXTENSION = re.compile(r"\.[a-z][a-z\d]{0,4}\b")  # of a file's name
_UNSPACED = r"\u0e00-\u0eff\u3040-\u9fff"
_LETTER = rf"[^\W{_UNSPACED}]"


class Found(NamedTuple):
    start: int
    end: int
    term: Term


class Glossary:
    """The time for a sentence does not depend on the number of terms."""

    def __init__(self, terms: Sequence[Term], source_language: str, target_language: str) -> None:
        self._endings = _ENDINGS.get(base_language(source_language), ())
        self._compounds = base_language(target_language) in _COMPOUNDING
        self._terms = defaultdict[tuple[str, ...], list[Term]](list)
        for source, target in terms:
            term = Term(normalise(source), normalise(target))
            if term.source and term.target:
                self._terms[tuple(WORD.findall(term.source.lower()))].append(term)
        self._beginnings = {key[:length] for key in self._terms for length in range(1, len(key))}

    def __bool__(self) -> bool:
        return bool(self._terms)

    def find(self, text: str) -> list[Found]:
        """Whole words, in order. Of terms that overlap, the longest."""
        candidates = self._candidates(text) if self._terms else ()
        chosen: list[Found] = []
        for found in sorted(candidates, key=lambda found: found.start - found.end):
            if all(found.end <= other.start or other.end <= found.start for other in chosen):
                chosen.append(found)
        return sorted(chosen)

    def terms_in(self, text: str) -> frozenset[Term]:
        return frozenset(found.term for found in self.find(text))

    def honours(self, translation: str, term: Term) -> bool:
        """A term to leave untranslated must be there as it is. Another may be inflected."""
        if term.source == term.target:
            exactly = rf"(?<!{_LETTER}){re.escape(term.target)}s?(?!{_LETTER})"
            return bool(re.search(exactly, translation, re.I if term.target.islower() else 0))
        words = _plain(term.target).split()
        if self._compounds and len(words) == 1 and len(words[0]) > _SHORTEST_STEM + 1:
            return _stem(words[0]) in _plain(translation)
        stems = (re.escape(_stem(w)) + r"\w{0,3}" * (len(w) >= _SHORTEST_STEM) for w in words)
        inflected = rf"(?<!{_LETTER}){'[ -]'.join(stems)}(?!{_LETTER})"
        return bool(re.search(inflected, _plain(translation)))

    def _candidates(self, text: str) -> Iterator[Found]:
        words = list(WORD.finditer(text))
        for first, opening in enumerate(words):
            key: tuple[str, ...] = ()
            for place in range(first, len(words)):
                word, end = words[place][0].lower(), words[place].end()
                terms = (t for form in self._forms(word) for t in self._terms.get((*key, form), ()))
                written = text[opening.start() : end]
                fitting = [term for term in terms if _case_fits(term, written)]
                if fitting and not _EXTENSION.match(text, end):
                    term = max(fitting, key=lambda term: term.source == written)
                    yield Found(opening.start(), end, term)
                if (key := (*key, word)) not in self._beginnings:
                    break

    def _forms(self, word: str) -> Iterator[str]:
        yield word
        for ending, replacement in self._endings:
            if word.endswith(ending) and len(word) - len(ending) >= _SHORTEST_STEM:
                yield word.removesuffix(ending) + replacement


def _case_fits(term: Term, written: str) -> bool:
    """The name "Word" is not "word", and the acronym "IT" is not "it"."""
    is_name = term.source == term.target and not term.source.islower()
    if is_name or re.search(r"\w[A-Z]", term.source):
        return "".join(written.split()).startswith("".join(term.source.split()))
    return True


def _plain(text: str) -> str:
    """Without case or accents, as a plural may add an umlaut."""
    return unicodedata.normalize(
        "NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text))
    ).lower()


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{4})(?:e[nrs]|[aeioyаеиоыя])$", "", word)
