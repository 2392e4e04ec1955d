"""The terms that corrections have taught.

Each correction casts votes for and against terms as it comes in. A vote counts for as long as its
correction is in use, so undoing, replacing or removing the correction takes the vote back.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from paec_control.store.segments import SegmentDatabase
from paec_control.store.slots import undone_changes
from paec_control.store.termbase import Termbase, read_termbase
from paec_control.text.terms import Glossary
from paec_control.types import Term

Status = Literal["learned", "candidate", "withdrawn", "outranked", "rejected"]
"""Only a `learned` term is used. An `outranked` one has a source that the glossary has too."""

_DOUBT = 1.0  # the weight of the vote against it that every term starts with
_IN_USE = 0.5  # the least confidence
_RUN = 3  # so many corrections to a term in a row cancel the earlier votes against it


class Vote(NamedTuple):
    identity: bytes
    """Of the correction."""
    key: int
    """Of the term."""
    weight: float
    """Below zero for a vote against."""
    withdraws: bool = False
    """The person took the term out, and did not merely do without it."""
    source: str | None = None
    """A vote against has no text, so that purging the term's corrections leaves none."""
    target: str | None = None
    replaced: str | None = None
    """What PAEC had written in its place, or "" if that is unclear. None if it had the term."""


class Cast(NamedTuple):
    """A vote that counts."""

    vote: Vote
    change: int
    segment: int
    slot: int
    is_from_file: bool


class LearnedTerm(NamedTuple):
    key: int
    term: Term
    status: Status
    confidence: float
    support: list[Cast]
    against: list[Cast]

    @property
    def replaced(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (cast.vote.replaced for cast in self.support))))


class StoredTerms(NamedTuple):
    termbase: Termbase
    learned: list[LearnedTerm]

    @property
    def in_use(self) -> list[LearnedTerm]:
        return [each for each in self.learned if each.status == "learned"]

    def glossary(
        self, languages: tuple[str, str], given: Collection[Term] = (), learned: bool = True
    ) -> Glossary:
        """`given` outranks the store's glossary, and that outranks the learned terms."""
        replaced = {each.term: each.replaced for each in self.in_use if learned}
        return Glossary(given, *languages, stored=self.termbase.terms, learned=replaced)


def read_terms(database: SegmentDatabase) -> StoredTerms:
    termbase = read_termbase(database)
    return StoredTerms(termbase, _tally(_counting(database), termbase))


def cast_votes(database: SegmentDatabase, change: int, votes: Iterable[Vote]) -> None:
    """Within the `writing` of `change`: those of the corrections that it put into use."""
    database.change_each(
        f"""INSERT INTO term_votes (change, {", ".join(Vote._fields)})
        SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 FROM segments JOIN history ON segment = segments.id
        WHERE segments.identity = ?2 AND change = ?1""",
        ((change, *vote) for vote in votes),
    )


def _counting(database: SegmentDatabase) -> Iterator[Cast]:
    """The oldest first. The same text may be in use from before the vote, as a row of a file."""
    undone = undone_changes(database)
    rows = database.rows(
        f"""SELECT own.change, segment, slot, file IS NOT NULL,
            {", ".join(f"own.{name}" for name in Vote._fields)}
        FROM term_votes AS own CROSS JOIN segments USING (identity)
        CROSS JOIN history ON segment = segments.id
        WHERE history.change >= own.change ORDER BY own.id"""
    )
    for change, segment, slot, is_from_file, *fields in rows:
        if change not in undone:
            yield Cast(Vote(*fields), change, segment, slot, bool(is_from_file))


def _tally(casts: Iterable[Cast], termbase: Termbase) -> list[LearnedTerm]:
    by_key = defaultdict[int, dict[int, Cast]](dict)
    for cast in casts:
        by_key[cast.vote.key][cast.segment] = cast
    required = {term.source.casefold() for term in termbase.terms}
    terms = (_judged(key, list(own.values())) for key, own in by_key.items())
    learned, taken = [], set[str]()
    for each in sorted(filter(None, terms), key=lambda each: -each.support[-1].change):
        source = each.term.source.casefold()
        if each.key in termbase.rejected:
            each = each._replace(status="rejected")
        elif source in required:
            each = each._replace(status="outranked")
        elif each.status == "learned" and source in taken:  # the later one stands
            each = each._replace(status="withdrawn")
        elif each.status == "learned":
            taken.add(source)
        learned.append(each)
    return learned


def _judged(key: int, casts: list[Cast]) -> LearnedTerm | None:
    """As with segments, a file's row never overrules a correction."""
    if any(cast.vote.weight > 0 and not cast.is_from_file for cast in casts):
        casts = [cast for cast in casts if cast.vote.weight > 0 or not cast.is_from_file]
    support = [cast for cast in casts if cast.vote.weight > 0]
    if not support:
        return None
    against = _standing(casts)
    weight = sum(cast.vote.weight for cast in support)
    confidence = weight / (weight - sum(cast.vote.weight for cast in against) + _DOUBT)
    decisive = [cast.vote for cast in casts if cast.vote.weight > 0 or cast.vote.withdraws]
    status: Status = "learned" if confidence >= _IN_USE else "candidate"
    # The shortest form is the likeliest to be the base form.
    forms = (Term(cast.vote.source or "", cast.vote.target or "") for cast in support)
    term = min(forms, key=lambda form: len(form.target))
    status = "withdrawn" if decisive[-1].withdraws else status
    return LearnedTerm(key, term, status, confidence, support, against)


def _standing(casts: list[Cast]) -> list[Cast]:
    """The votes against a term that have not been cancelled, as a team may change its mind."""
    against, run = list[Cast](), 0
    for cast in casts:
        if cast.vote.weight < 0:
            against.append(cast)
            run = 0
        elif cast.vote.replaced is not None and (run := run + 1) >= _RUN:
            against.clear()
    return against
