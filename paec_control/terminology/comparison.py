"""Comparing a correction with PAEC's draft: which source words got which new words.

The words that the draft lost are traced to their source words. Each such group is then paired with
new words of the correction: those that translate it by the evidence, or that stand in its place.
"""

import itertools
from collections.abc import Callable, Collection, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from paec_control.terminology.links import Links
from paec_control.terminology.phrases import Sentence, source_form, target_form
from paec_control.text.boundaries import is_alphabetic, is_ideographic
from paec_control.text.lexicon import is_word, lemma_of
from paec_control.text.terms import has_wording, is_compounding, stems
from paec_control.types import Term

Occlusion = Callable[[Sentence, Sentence, list[int]], np.ndarray]

_NATS, _MODEL_LINK = 6.0, 0.7  # the occlusion score that gives the model's strongest link
_LINKED, _SETTLED = 0.3, 0.45
_NEAR_BEST = 0.6  # of a word's best link: another source word with so much is linked too
_MOST_HIDDEN = 8  # each costs a pass of the model
_SHORTEST_PART = 4  # letters of a compound's part
_LONGEST_ENDING = 2


class Replacement(NamedTuple):
    term: Term
    replaced: str
    """The draft's words."""
    is_in_place: bool
    """The new words stand where those stood."""
    is_part: bool
    """They are only a part of a compound."""
    is_modifier: bool
    """Another content word follows the source, as "menu" follows "main"."""
    link: float
    """From 0 to 1: how surely the new words translate the source, their place aside."""
    old_link: float
    """The same of the draft's words."""
    others: int
    """How many other content words of the sentence are new."""


class _Group(NamedTuple):
    """Words of the source, and the words of the draft that translated them."""

    source: range
    draft: range


def replacements(
    source: Sentence, draft: Sentence, correction: Sentence, links: Links, occlusion: Occlusion
) -> list[Replacement]:
    lost, new = _unmatched(draft, correction), _unmatched(correction, draft)
    if not (lost and new and any(word.is_content for word in source.words)):
        return []
    before, after = (_memory_links(source, target, links) for target in (draft, correction))
    doubtful = _doubtful(source, lost, before)
    before = _with_model(before, occlusion(source, draft, doubtful) if doubtful else 0 * before)
    groups = _groups(source, draft, lost, before)
    if groups:
        hidden = sorted({*doubtful, *(place for group in groups for place in group.source)})
        after = _with_model(after, occlusion(source, correction, hidden))
    blocks = list(_blocks(draft, correction, lost, new))
    found, taken = [], set[int]()
    for group in groups:
        others = np.delete(after, group.source, axis=0).max(0, initial=0)
        own = after[group.source].max(0)
        free = [n for n in new if others[n] < max(own[n] / _NEAR_BEST, 2 * _LINKED)]
        linked = [n for n in free if own[n] >= max(_LINKED, others[n])]
        placed = _in_place(group, blocks)
        if not placed and len(groups) == 1 and not linked:
            placed = new
        words = placed if placed and set(linked) <= set(placed) <= set(free) else linked
        if not words or taken & set(words) or not _is_run(correction, words):
            continue
        taken.update(words)
        ours, term, replaced, is_part = _term(source, draft, correction, group, words, links)
        if not _covers_a_neighbour(source, ours, term.target, replaced, links):
            replacement = Replacement(
                term,
                replaced,
                is_in_place=words == placed,
                is_part=is_part,
                is_modifier=any(word.is_content for word in source.words[ours[-1] + 1 :][:1]),
                link=_link(after, ours, words),
                old_link=_link(before, ours, set(group.draft) & set(lost)),
                others=len(new) - len(words),
            )
            found.append(replacement)
    return found


def _link(links: np.ndarray, ours: list[int], theirs: Collection[int]) -> float:
    """That of the word, on either side, with the weakest link to the other side."""
    own = links[np.ix_(ours, list(theirs))]
    return float(min(own.max(0).min(), own.max(1).min()))


def _covers_a_neighbour(
    source: Sentence, ours: list[int], new: str, old: str, links: Links
) -> bool:
    """Whether `new` is a compound that also translates a word beside `ours`, as
    "Wiederherstellungsmodus" does for the "mode" of "recovery mode"."""
    beside = source.words[max(ours[0] - 1, 0) : ours[0]] + source.words[ours[-1] + 1 :][:1]
    if not any(word.is_content or word.text == "-" for word in beside):
        return False
    after = [word for word in source.words[ours[-1] + 1 :][:2] if not word.is_content]
    if len(after) == 2 and after[0].text == "-" and after[1].text.islower():  # as in "built-in"
        return True
    words = [source.words[place].text for place in ours]
    in_part = [word.text for word in beside if word.is_content] + words * (len(words) == 1)
    return has_wording(new, old, links.languages[1]) or any(
        links.strength(word, new) > links.strength(word, new, whole=True) + _LINKED
        for word in in_part
    )


def _key(word: str, language: str) -> str:
    """What a word's inflections share."""
    return stems(lemma_of(word, language) or word)[0]


def _unmatched(ours: Sentence, theirs: Sentence) -> list[int]:
    """The places of our content words that they lack: in any form, and however it is compounded."""
    language = ours.language
    words = [word.text for word in theirs.words if is_alphabetic(word.text) or word.is_content]
    keys = {_key(word, language) for word in words}
    own = [word.text for word in ours.words if is_alphabetic(word.text) or word.is_content]
    spelled, parts = [w.casefold() for w in words], {w.casefold() for w in own}
    joined = [word for word in spelled if _is_made_of(word, parts - {word}, least=2)]

    def is_kept(word: str) -> bool:
        plain = word.casefold()
        return (
            _key(word, language) in keys
            or any(_is_inflection(plain, other) for other in spelled)
            or _is_made_of(plain, set(spelled), least=2)
            or any(_stem(plain) in compound for compound in joined)
        )

    places = [n for n, word in enumerate(ours.words) if word.is_content and not is_kept(word.text)]
    if any(is_ideographic(word.text) for word in ours.words):  # a character recurs in other words
        first, second = ([word.text for word in side.words] for side in (ours, theirs))
        matcher = SequenceMatcher(None, first, second, autojunk=False)
        same = {n for a, _, size in matcher.get_matching_blocks() for n in range(a, a + size)}
        moved = (n for n, w in enumerate(ours.words) if w.is_content and is_ideographic(w.text))
        places = sorted({*places, *(n for n in moved if n not in same)})
    return places


def _stem(word: str) -> str:
    return word[: max(len(word) - _LONGEST_ENDING, _SHORTEST_PART)]


def _is_inflection(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    is_close = len(long) - len(short) <= _LONGEST_ENDING
    return is_close and len(short) >= _SHORTEST_PART - 1 and long.startswith(short)


def _is_made_of(word: str, parts: set[str], least: int) -> bool:
    """Whether it is a compound of at least so many of `parts`, each perhaps with another ending."""
    counts = {0: 0}
    for start in range(len(word)):
        for part in parts if start in counts else ():
            if len(part) >= _SHORTEST_PART - 1 and word.startswith(_stem(part), start):
                for size in range(len(_stem(part)), len(part) + _LONGEST_ENDING + 1):
                    counts[start + size] = max(counts.get(start + size, 0), counts[start] + 1)
    return counts.get(len(word), 0) >= least


def _memory_links(source: Sentence, target: Sentence, links: Links) -> np.ndarray:
    """[source words, target words], from 0 to 1."""
    strengths = np.zeros((len(source.words), len(target.words)))
    for (row, ours), (column, theirs) in itertools.product(*map(_content, (source, target))):
        strengths[row, column] = links.strength(ours, theirs)
    return strengths


def _content(sentence: Sentence) -> list[tuple[int, str]]:
    return [(place, word.text) for place, word in enumerate(sentence.words) if word.is_content]


def _doubtful(source: Sentence, lost: list[int], links: np.ndarray) -> list[int]:
    """The source words to ask the model about: those that the memory links to no kept word."""
    kept = np.delete(links, lost, axis=1).max(1, initial=0)
    places = [place for place, _ in _content(source) if kept[place] < _SETTLED]
    return places if len(places) <= _MOST_HIDDEN else []


def _with_model(memory: np.ndarray, nats: np.ndarray) -> np.ndarray:
    """Either may show a link, and both together show it more surely."""
    return 1 - (1 - _MODEL_LINK * (nats / _NATS).clip(max=1)) * (1 - memory)


def _groups(source: Sentence, draft: Sentence, lost: list[int], links: np.ndarray) -> list[_Group]:
    """Each lost word with its source words, and with all else that those became."""
    is_content = np.array([word.is_content for word in draft.words])
    linked = (links >= np.maximum(_NEAR_BEST * links.max(0), _LINKED)) & is_content
    groups = []
    for place in lost:
        theirs = np.arange(len(draft.words)) == place
        for _ in range(2):
            ours = linked[:, theirs].any(1)
            theirs |= linked[ours].any(0) & _beside(draft, lost)
        sources, targets = np.flatnonzero(ours).tolist(), np.flatnonzero(theirs).tolist()
        sources = _unbroken(source, sources, int(links[:, place].argmax()))
        if sources and _is_run(source, sources) and _is_run(draft, targets):
            groups.append(_Group(*(range(own[0], own[-1] + 1) for own in (sources, targets))))
    return list(dict.fromkeys(groups))


def _unbroken(source: Sentence, places: list[int], best: int) -> list[int]:
    """Those of `places` that stand next to `best`, or are joined to it by a hyphen."""
    runs: list[list[int]] = []
    for place in places:
        if runs and all(word.text == "-" for word in source.words[runs[-1][-1] + 1 : place]):
            runs[-1].append(place)
        else:
            runs.append([place])
    return next((run for run in runs if best in run), [])


def _beside(sentence: Sentence, lost: list[int]) -> np.ndarray:
    """The words that may share a term with a lost one: lost ones, or any Han or kana."""
    return np.array([n in lost or is_ideographic(w.text) for n, w in enumerate(sentence.words)])


def _is_run(sentence: Sentence, places: list[int]) -> bool:
    """Whether they are all the content words of a phrase."""
    between = [n for n in range(places[0], places[-1] + 1) if sentence.words[n].is_content]
    return between == places and sentence.is_phrase(places[0], places[-1])


def _blocks(
    draft: Sentence, correction: Sentence, lost: list[int], new: list[int]
) -> Iterator[tuple[list[int], list[int]]]:
    """Lost and new words that stand between the same kept ones."""
    ours, theirs = (
        [n for n, word in enumerate(side.words) if word.is_content or word.text[-1].isdigit()]
        for side in (draft, correction)
    )
    before, after = (
        [(mark, n) if n in changed else _key(side.words[n].text, side.language) for n in places]
        for mark, side, places, changed in ((0, draft, ours, lost), (1, correction, theirs, new))
    )
    for tag, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if tag == "replace":
            yield [n for n in ours[a:b] if n in lost], [n for n in theirs[c:d] if n in new]


def _in_place(group: _Group, blocks: list[tuple[list[int], list[int]]]) -> list[int]:
    """The new words in the group's place: all of its block's, or its own if they pair off."""
    for lost, new in blocks:
        own = [rank for rank, place in enumerate(lost) if place in group.draft]
        if own and len(own) == len(lost):
            return new
        if own and len(lost) == len(new):
            return [new[rank] for rank in own]
    return []


def _term(
    source: Sentence,
    draft: Sentence,
    correction: Sentence,
    group: _Group,
    words: list[int],
    links: Links,
) -> tuple[list[int], Term, str, bool]:
    """The places of its source words, the term, what it replaced, and whether it is a part."""
    ours = [place for place in group.source if source.words[place].is_content]
    first, last = words[0], words[-1]
    old = draft.phrase(group.draft[0], group.draft[-1])
    if is_ideographic(correction.words[first].text):
        first, last = _with_kept_characters(draft, correction, group.draft, first, last)
    new = whole = correction.phrase(first, last)
    is_hyphenated = correction.text.startswith("-", correction.words[last].end)
    if is_compounding(draft.language):
        ours, old, new = _without_shared_parts(source, ours, old, new, links, draft.language)
    written = source.phrase(ours[0], ours[-1])
    phrase = source_form(written, source.language)
    is_inflected = phrase.casefold() != written.casefold() or (
        target_form(old, draft.language, is_first=False, is_inflected=True) != old
    )
    if new.casefold() == written.casefold():  # a loan word, which no list may have
        new = new[: len(phrase)]
    is_part = is_hyphenated or not whole.startswith(new) or len(ours) < len(group.source)
    if is_compounding(draft.language):
        new = _part(new, new, draft.language) if is_part else new
        is_inflected |= is_part or new.endswith("s")
    target = target_form(new, draft.language, not first, is_inflected)
    return ours, Term(phrase, target), old, is_part


def _with_kept_characters(
    draft: Sentence, correction: Sentence, old: range, first: int, last: int
) -> tuple[int, int]:
    """The new characters, widened by those that the old term has too."""
    own = {draft.words[place].text for place in old}
    while first and correction.words[first - 1].text in own:
        first -= 1
    while last + 1 < len(correction.words) and correction.words[last + 1].text in own:
        last += 1
    return first, last


def _without_shared_parts(
    source: Sentence, ours: list[int], old: str, new: str, links: Links, language: str
) -> tuple[list[int], str, str]:
    """From "animation track: Animationsspur → Animationstrack" to "track: Spur → Track"."""
    for is_head, _ in itertools.product((False, True), range(len(ours))):
        edge = source.words[ours[-1 if is_head else 0]]
        cuts = _cuts(old, new, is_head, language) if len(ours) > 1 else ()
        if cut := next((c for c in cuts if links.strength(edge.text, c[0], True) >= _LINKED), None):
            ours, (_, old, new) = ours[:-1] if is_head else ours[1:], cut
    return ours, old, new


def _cuts(old: str, new: str, is_head: bool, language: str) -> list[tuple[str, str, str]]:
    """A part that both begin with, or end with, and the two rests. Rests that are words first."""
    cuts = list[tuple[int, int, str, str, str]]()
    for size in range(_SHORTEST_PART, min(len(old), len(new)) - 2):
        shared, other = (text[-size:] if is_head else text[:size] for text in (old, new))
        if shared.casefold() == other.casefold():
            rests = [_part(t[:-size] if is_head else t[size:], t, language) for t in (old, new)]
            if min(map(len, rests)) >= _SHORTEST_PART - 1 and is_word(rests[1], language):
                known = sum(is_word(t, language) for t in (rests[0], _part(shared, old, language)))
                cuts.append((known, size, shared, rests[0], rests[1]))
    return [(shared, old, new) for known, _, shared, old, new in sorted(cuts)[::-1] if known]


def _part(rest: str, whole: str, language: str) -> str:
    """As a word of its own: without a hyphen or a linking s, and with the compound's capital."""
    rest = rest.strip("- ")
    if rest.endswith("s") and not is_word(rest, language) and is_word(rest[:-1], language):
        rest = rest[:-1]
    return rest[:1].upper() + rest[1:] if whole[0].isupper() else rest
