"""What tells a bad translation from a good one, with no reference."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.fuzz import ratio

from paec_control.pipeline.word_index import FuzzyMatch, WordIndex, stems_of, words_of
from paec_control.text.boundaries import is_alphabetic
from paec_control.text.markup.masking import keyed_source
from paec_control.text.terms import Glossary
from paec_control.types import Passage

_UNSURE = math.log(0.25)
_SETTLED, _ABSENT = 0.4, 0.15  # strengths of a translation of a word
SMALL_MEMORY = 1000
"""Fewer segments are too few to fit on, and lack most words."""
_COMMON_SHARE = 0.05  # of sources: such a word is grammar more often than a term
_NAMED_WORDS, _FEWEST_NAMED_BYTES = 3, 4
_FLOOR = -6.0  # log-probabilities below it say no more
MEMORY_FEATURES = {
    "fuzzy_score",
    "like_match",
    "new_source_words",
    "new_target_words",
    "kept_new_words",
    "source_support",
    "target_support",
    "missed_translations",
}
"""Those that say little with a small memory."""


class Evidence(NamedTuple):
    features: dict[str, float]
    doubts: list[str]
    """What a reviewer may look at first, in words."""


def evidence_of(
    passages: Sequence[Passage],
    match: FuzzyMatch | None,
    index: WordIndex,
    glossary: Glossary | None = None,
) -> Evidence:
    """Of the passages as one text. `match` is the nearest to that text."""
    source, text = " ".join(p.source for p in passages), " ".join(p.text for p in passages)
    terms = " ".join(term.source for term in glossary.terms_in(source)) if glossary else ""
    words = _of_words(source, text, index, terms)
    parts = _of_decoding(passages), _of_texts(source, text, match), words
    return Evidence(
        {name: float(value) for part in parts for name, value in part.features.items()},
        [doubt for part in parts for doubt in part.doubts],
    )


def _of_decoding(passages: Sequence[Passage]) -> Evidence:
    """A passage that the model did not write counts as one sure token."""
    scored = [passage.confidence for passage in passages if passage.confidence]
    unscored = [0.0] * (len(passages) - len(scored))
    own = np.array([*unscored, *(score for each in scored for score in each.own)]).clip(_FLOOR)
    mixed = np.array([*unscored, *(score for each in scored for score in each.mixed)]).clip(_FLOOR)
    characters = sum(len(passage.source) for passage in passages) + 1
    features = {
        "mean_probability": np.exp(mixed).mean(),
        "mean_log_probability": mixed.mean(),
        "lowest_log_probability": mixed.min(),
        "own_mean_probability": np.exp(own).mean(),
        "copied": sum(len(p.source) for p in passages if p.how == "copied") / characters,
        "adapted": sum(len(p.source) for p in passages if p.how == "adapted") / characters,
        "findings": any(passage.findings for passage in passages),
    }
    weakest = min(scored, key=lambda each: min(each.mixed), default=None)
    is_unsure = weakest and weakest.weakest_word and min(weakest.mixed) < _UNSURE
    doubts = [f"the model was unsure of “{weakest.weakest_word}”"] if weakest and is_unsure else []
    return Evidence(features, doubts)


def _of_texts(source: str, text: str, match: FuzzyMatch | None) -> Evidence:
    growth = math.log((len(text) + 5) / (len(source) + 5))
    likeness = ratio(text.casefold(), match.segment.target.casefold()) / 100 if match else 0.0
    features = {
        "length": math.log(min(len(source), 400) + 5),
        "shorter": min(max(0.1 - growth, 0), 1),
        "longer": min(max(growth - 0.3, 0), 1),
        "like_source": ratio(source.casefold(), text.casefold()) / 100,
        "fuzzy_score": match.percent / 100 if match else 0.0,
        "like_match": likeness,
    }
    return Evidence(features, [])


def _of_words(source: str, text: str, index: WordIndex, terms: str) -> Evidence:
    """How well the memory's own translations of the source's words bear the output out. Words
    count by their letters, as they do in chrF. Those of `terms` are meant to differ from it."""
    sides = (words_of(keyed_source(side)) for side in (source, text))  # without markup
    ours, theirs = ([word for word in dict.fromkeys(side) if is_alphabetic(word)] for side in sides)
    ours, theirs = ours or [" "], theirs or [" "]
    source_stems, target_stems = stems_of(ours), stems_of(theirs)
    strengths, best = np.zeros((len(ours), len(theirs))), np.zeros(len(ours))
    for row, stem in enumerate(source_stems.tolist()):
        stems, own = index.translations(stem)
        if len(stems):
            places = stems.searchsorted(target_stems).clip(max=len(stems) - 1)
            strengths[row], best[row] = own[places] * (stems[places] == target_stems), own.max()
    source_letters, target_letters = ([len(word) for word in side] for side in (ours, theirs))
    counts, found = index.source_counts(source_stems), strengths.max(1)
    is_new, is_common = counts == 0, counts > _COMMON_SHARE * max(index.size, SMALL_MEMORY)
    is_kept = np.isin(source_stems, target_stems)
    features = {
        "new_source_words": np.average(is_new, weights=source_letters),
        "new_target_words": np.average(
            index.target_counts(target_stems) == 0, weights=target_letters
        ),
        "kept_new_words": np.average(is_new & is_kept, weights=source_letters),
        "source_support": np.average(found, weights=source_letters),
        "target_support": np.average(strengths.max(0), weights=target_letters),
        "missed_translations": np.average(best - found, weights=source_letters),
    }
    doubts, prescribed = [], tuple(words_of(terms))
    is_free = np.array([not word.startswith(prescribed) for word in ours])
    if differing := _named(ours, (best > _SETTLED) & (found < _ABSENT) & ~is_common & is_free):
        doubts.append(f"the memory translates {differing} differently")
    if index.size >= SMALL_MEMORY and (new := _named(ours, is_new & ~is_kept & is_free)):
        doubts.append(f"the memory has no source with {new}")
    return Evidence(features, doubts)


def _named(words: list[str], chosen: np.ndarray) -> str:
    """The longest few."""
    named = [w for w in itertools.compress(words, chosen) if len(w.encode()) >= _FEWEST_NAMED_BYTES]
    return ", ".join(f"“{word}”" for word in sorted(named, key=len, reverse=True)[:_NAMED_WORDS])
