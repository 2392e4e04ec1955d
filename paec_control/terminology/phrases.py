"""A sentence as words, and the dictionary form of a run of them."""

from typing import NamedTuple

from paec_control.languages import base_language
from paec_control.text.boundaries import FINE_TOKENS, is_alphabetic, is_ideographic
from paec_control.text.lexicon import is_word, lemma_of
from paec_control.text.word_forms import forms_of
from paec_control.text.words import is_content_word
from paec_control.types import Term

LONGEST_PHRASE = 3  # content words; in Han and kana, twice as many characters
_JOINERS = "-'’"
_LONGEST_ENDING = 3
_CAPITALISES_NOUNS = {"de", "lb"}
# An ending of the infinitive, and what takes its place in a form that only a verb has.
_VERB_FORMS = {
    "ca": (("r", "rà"), ("re", "rà")),
    "es": (("r", "rá"),),
    "fr": (("r", "ra"), ("re", "ra"), ("oir", "ait")),
    "it": (("are", "erà"), ("ere", "erà"), ("ire", "irà")),
    "nl": (("en", "end"),),
    "pt": (("r", "rá"),),
    "ro": (("a", "ând"), ("i", "ind"), ("e", "ând")),
}
# The endings of English participles and adverbs.
_NOT_NOUNS = {"en": ("ed", "ing", "ly")}


class Word(NamedTuple):
    text: str
    start: int
    end: int
    is_content: bool


class Sentence:
    """`text` has masks for its markup."""

    def __init__(self, text: str, language: str) -> None:
        self.text, self.language = text, language
        self.words = [
            Word(found[0], found.start(), found.end(), is_content_word(found[0], language))
            for found in FINE_TOKENS.finditer(text)
        ]

    def phrase(self, first: int, last: int) -> str:
        return self.text[self.words[first].start : self.words[last].end]

    def is_phrase(self, first: int, last: int) -> bool:
        """Whether those words are few, have content at both ends, and no punctuation between."""
        words = self.words[first : last + 1]
        size = sum(0.5 if is_ideographic(word.text) else word.is_content for word in words)
        return (
            words[0].is_content
            and words[-1].is_content
            and size <= LONGEST_PHRASE
            and len(words) <= 2 * LONGEST_PHRASE
            and all(w.is_content or is_alphabetic(w.text) or w.text in _JOINERS for w in words)
        )


def source_form(phrase: str, language: str) -> str:
    """In the singular if the glossary will then find it, and without the capitals of a title."""
    *others, last = [word.lower() if word.istitle() else word for word in phrase.split(" ")]
    lemma = (lemma_of(last, language) or last).lower()
    if last.islower() and lemma in forms_of(last, language):
        last = lemma
    return " ".join([*others, last])


def target_form(phrase: str, language: str, is_first: bool, is_inflected: bool = False) -> str:
    """As a glossary would have it.

    Args:
        is_first: it begins its sentence, so its capital says nothing.
        is_inflected: a single word loses the ending that its lemma lacks.
    """
    first, space, rest = phrase.partition(" ")
    lemma = lemma_of(first, language)
    if is_first and lemma and lemma.islower() and first.istitle():
        first = first.lower()
    is_inflected |= first.islower() and base_language(language) in _CAPITALISES_NOUNS
    if rest or not (is_inflected and lemma and first.lower().startswith(lemma.lower())):
        return first + space + rest
    return first[: len(lemma)] if len(first) - len(lemma) <= _LONGEST_ENDING else first


def is_noun(term: Term, replaced: str, languages: tuple[str, str]) -> bool:
    """A guess from word lists, which is True where they cannot tell. Verbs and adverbs change with
    their sentence far more than nouns do."""
    source, target = (text.replace("-", " ").split() for text in term)
    ours, theirs = map(base_language, languages)
    if _is_verb_form(source[-1], ours) or any(_is_verb(word, theirs) for word in target):
        return False
    if theirs not in _CAPITALISES_NOUNS or not target[-1][0].isupper():
        return theirs not in _CAPITALISES_NOUNS
    # An infinitive has a capital at the start of a label, and so has the one that it replaced.
    return not all(_is_infinitive(word, theirs) for word in (target[-1], replaced.split()[-1]))


def _is_verb_form(word: str, language: str) -> bool:
    """As "embedded" and "newly", but not "speed" or "assembly"."""
    if word.endswith("ly") and language in _NOT_NOUNS:
        return is_word(word[:-2], language)
    is_derived = (lemma_of(word, language) or word).lower() != word.lower()
    return (is_derived and word.endswith(_NOT_NOUNS.get(language, ()))) or _is_verb(word, language)


def _is_verb(word: str, language: str) -> bool:
    lemma = lemma_of(word, language) or word
    return any(
        lemma.endswith(ending) and lemma_of(lemma.removesuffix(ending) + other, language) == lemma
        for ending, other in _VERB_FORMS.get(language, ())
    )


def _is_infinitive(word: str, language: str) -> bool:
    """In German, which has a participle for each."""
    return word.endswith("n") and is_word(f"{word.lower()}d", language)
