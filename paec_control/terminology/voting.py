"""What corrections say for and against terms."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from paec_control.store.learned_terms import StoredTerms, Vote
from paec_control.store.schema import slot_of
from paec_control.store.segments import identity
from paec_control.store.termbase import pair_key
from paec_control.terminology.comparison import Replacement
from paec_control.terminology.links import Links
from paec_control.terminology.weights import FULL, HALF, weight_of
from paec_control.text.terms import Glossary, has_wording
from paec_control.types import Segment, Term


class Edit(NamedTuple):
    """A sentence of a correction. The texts have masks for their markup."""

    segment: Segment
    source: str
    draft: str
    """Empty if PAEC failed to translate it."""
    correction: str
    replacements: list[Replacement]


@dataclass
class _Known:
    key: int
    term: Term
    replaced: list[str]
    weight: float
    """Of its strongest vote."""
    is_in_use: bool = False

    @property
    def is_established(self) -> bool:
        return self.is_in_use or self.weight == FULL


def votes_of(edits: Sequence[Edit], stored: StoredTerms, links: Links) -> list[Vote]:
    """Each segment votes once on each term of its source: those that the store has seen, and those
    that any of `edits` shows."""
    known = _known_terms(edits, stored, links)
    sources = Glossary((Term(own[0].term.source, "?") for own in known.values()), *links.languages)
    earlier = {(c.slot, each.key): c.vote for each in stored.learned for c in each.support}
    votes: dict[tuple[bytes, int], Vote] = {}
    for edit in edits:
        segment = edit.segment
        slot = slot_of(segment.source, segment.context, segment.plural)
        for source in _sources_in(edit.source, sources, links.in_use):
            for each in known[source]:
                vote = _vote(edit, each, links)
                old = earlier.get((slot, each.key))
                if old and 0 <= vote.weight <= old.weight:  # it corrects a correction, not its term
                    vote = old._replace(identity=vote.identity)
                key = vote.identity, vote.key
                votes[key] = max(votes.get(key, vote), vote, key=lambda vote: vote.weight)
    return [vote for vote in votes.values() if vote.weight]


def _known_terms(
    edits: Sequence[Edit], stored: StoredTerms, links: Links
) -> dict[str, list[_Known]]:
    """By their sources, in lower case. Inflections of one target are one term."""
    known, language = defaultdict[str, list[_Known]](list), links.languages[1]
    for each in stored.learned:
        weight = max(cast.vote.weight for cast in each.support)
        old = _Known(each.key, each.term, each.replaced, weight, each.status == "learned")
        known[each.term.source.casefold()].append(old)
    for found in (found for edit in edits for found in edit.replacements):
        term, weight = found.term, weight_of(found, links)
        own = known.get(term.source.casefold(), ())
        if same := next((each for each in own if _is_same(each.term, term, language)), None):
            same.replaced.append(found.replaced)
            same.weight = max(same.weight, weight)
        elif weight:
            new = _Known(pair_key(term), term, [found.replaced], weight)
            known[term.source.casefold()].append(new)
    return known


def _is_same(first: Term, second: Term, language: str) -> bool:
    return (
        first.source.casefold() == second.source.casefold()
        and has_wording(first.target, second.target, language)
        and has_wording(second.target, first.target, language)
    )


def _sources_in(text: str, sources: Glossary, in_use: Glossary) -> Iterator[str]:
    """Not those that are only a part of a term in use, which has its own translation."""
    taken = in_use.find(text)
    for start, end, term in sources.occurrences(text):
        around = {(each.start, each.end) for each in taken if each.start <= start < end <= each.end}
        if around <= {(start, end)}:
            yield term.source.casefold()


def _vote(edit: Edit, known: _Known, links: Links) -> Vote:
    own, key, term, language = identity(edit.segment), known.key, known.term, links.languages[1]
    found = next((each for each in edit.replacements if _is_same(each.term, term, language)), None)
    further = min(known.weight, HALF)
    if found and (weight := weight_of(found, links)):
        return Vote(own, key, max(weight, further), False, *found.term, found.replaced)
    glossary = Glossary((), *links.languages, learned={term: known.replaced})
    was_there = glossary.honours(edit.draft, term)
    if not glossary.honours(edit.correction, term):
        is_back = any(has_wording(edit.correction, old, language) for old in known.replaced)
        return Vote(own, key, -FULL, withdraws=was_there or is_back)
    if not was_there:
        return Vote(own, key, further, False, *term, replaced="")
    # People leave standing what they would not ask for, so this alone makes no term.
    return Vote(own, key, HALF if known.is_established else 0, False, *term)
