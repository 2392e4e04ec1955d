"""Reports on a memory's terms, as plain data: candidates for the glossary, and inconsistencies."""

from collections import defaultdict
from collections.abc import Iterator

from paec_control.store.learned_terms import StoredTerms, read_terms
from paec_control.store.segments import Numbered, SegmentDatabase, as_json
from paec_control.store.termbase import pair_key
from paec_control.terminology.mining import Mined, mine
from paec_control.terminology.records import Json
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.terms import Glossary
from paec_control.types import Term

MINED_SEGMENTS = 30_000
"""Of a larger memory, a sample of this size is mined."""
_EXAMPLES = 3
_READ_AT_ONCE = 4096


def candidates(database: SegmentDatabase, fewest: int) -> list[Json]:
    """Mined terms that are not in use, and were not rejected."""
    stored, languages = read_terms(database), database.manifest().model.languages
    known = _sources_in_use(stored)
    return [
        {
            **mined.term._asdict(),
            "segments": mined.segments,
            "uses": len(mined.wordings[0].segments),
            "others": [wording.target for wording in mined.wordings[1:]],
        }
        for mined in mine(database.sample(MINED_SEGMENTS), languages, fewest)
        if mined.source.casefold() not in known
        and pair_key(mined.term) not in stored.termbase.rejected
    ]


def inconsistencies(database: SegmentDatabase, fewest: int, source: str | None) -> list[Json]:
    """First the terms in use that some segments lack, then the terms with several wordings. For
    one `source`, each wording lists all its segments."""
    stored, languages = read_terms(database), database.manifest().model.languages
    known = _sources_in_use(stored)
    most = _EXAMPLES if source is None else None
    found = [
        _report(database, term.source, term.target, wordings, most)
        for term, wordings in _breaches(database, stored.glossary(languages))
    ]
    found += (
        _report(database, mined.source, None, _wordings(mined), most)
        for mined in mine(database.sample(MINED_SEGMENTS), languages, fewest)
        if len(mined.wordings) > 1 and mined.source.casefold() not in known
    )
    wanted = source and " ".join(source.casefold().split())
    return [each for each in found if source is None or each["source"].casefold() == wanted]


def _sources_in_use(stored: StoredTerms) -> set[str]:
    terms = [*stored.termbase.terms, *(each.term for each in stored.in_use)]
    return {term.source.casefold() for term in terms}


def _wordings(mined: Mined) -> dict[str | None, list[int]]:
    return {wording.target: sorted(wording.segments) for wording in mined.wordings}


def _breaches(
    database: SegmentDatabase, glossary: Glossary
) -> Iterator[tuple[Term, dict[str | None, list[int]]]]:
    """With the segments that honour the term, and under None those that do not."""
    kept, broken = defaultdict[Term, list[int]](list), defaultdict[Term, list[int]](list)
    for chunk in database.chunks(_READ_AT_ONCE) if glossary else ():
        for number, segment in chunk:
            source, target = keyed_texts(segment)
            for term in glossary.terms_in(source):
                (kept if glossary.honours(target, term) else broken)[term].append(number)
    for term in sorted(broken, key=lambda term: (-len(broken[term]), term)):
        yield term, {term.target: kept[term], None: broken[term]}


def _report(
    database: SegmentDatabase,
    source: str,
    required: str | None,
    wordings: dict[str | None, list[int]],
    most: int | None,
) -> Json:
    def examples(ids: list[int]) -> Iterator[Numbered]:
        return (found for number in ids[:most] for found in database.select("id = ?", number))

    listed = [
        {"target": target, "uses": len(ids), "segments": [as_json(*n) for n in examples(ids)]}
        for target, ids in wordings.items()
    ]
    return {"source": source, "required": required, "wordings": listed}
