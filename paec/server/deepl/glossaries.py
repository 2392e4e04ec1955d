"""DeepL's glossaries. One belongs to the key that made it, and counts only where it is named.

Version 3's glossary has a dictionary for each of several language pairs, and version 2's has one.
A dictionary is kept in the store of its pair.
"""

import csv
import io
import re
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import Response
from pydantic import Field

from paec._engine import Engine
from paec.server import limits
from paec.server.limits import Refusal
from paec.server.schemas import LanguageCode, Loose
from paec.server.service import Author, Served
from paec.server.stores import Stores, database_of, languages_of
from paec_control.explain.explanation import Json
from paec_control.languages import base_language
from paec_control.progress import quoted
from paec_control.store.client_glossaries import ClientGlossaries, Heading
from paec_control.terminology.decisions import LONGEST_TERM
from paec_control.types import Term

router = APIRouter(tags=["DeepL"])
_LONGEST_NAME = 1024
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")  # with Unicode's line breaks

_Pair = tuple[str, str]


class Pair(Loose):
    source_lang: LanguageCode
    target_lang: LanguageCode

    def engine(self, stores: Stores) -> Engine:
        return stores.fitting(self.source_lang, self.target_lang)[0]

    def pair(self, stores: Stores) -> _Pair:
        """A dictionary is for all variants of its languages."""
        return _pair_of(self.engine(stores))


class Dictionary(Pair):
    entries: str
    entries_format: Literal["tsv", "csv"] = "tsv"


class NewGlossary(Dictionary):
    name: str = Field(max_length=_LONGEST_NAME)


class NewMultilingualGlossary(Loose):
    name: str = Field(max_length=_LONGEST_NAME)
    dictionaries: list[Dictionary]


class GlossaryEdit(Loose):
    name: str | None = Field(None, max_length=_LONGEST_NAME)
    dictionaries: list[Dictionary] = Field([], description="Merged into those that it has.")


class _Glossary(NamedTuple):
    heading: Heading
    sizes: dict[Engine, int]
    """Of its dictionary in each store that knows it; 0 where that has been deleted."""

    @property
    def dictionaries(self) -> dict[_Pair, Engine]:
        return {_pair_of(engine): engine for engine, size in self.sizes.items() if size}

    def facts(self, pair: _Pair) -> Json:
        size = self.sizes[self.dictionaries[pair]]
        return {"source_lang": pair[0], "target_lang": pair[1], "entry_count": size}

    def multilingual(self) -> Json:
        return self._named() | {"dictionaries": list(map(self.facts, self.dictionaries))}

    def monolingual(self) -> Json:
        return self._named() | {"ready": True} | self.facts(self.only_pair())

    def only_pair(self) -> _Pair:
        if len(self.dictionaries) != 1:
            raise Refusal(400, "the glossary does not have one language pair; use /v3/glossaries")
        return next(iter(self.dictionaries))

    def holder(self, pair: _Pair) -> Engine:
        if pair not in self.dictionaries:
            raise Refusal(404, f"the glossary has no dictionary for {' to '.join(pair)}")
        return self.dictionaries[pair]

    def terms(self, pair: _Pair) -> list[Term]:
        with database_of(self.holder(pair)) as database:
            return ClientGlossaries(database).terms(self.heading.id)

    def _named(self) -> Json:
        heading = self.heading
        return {"glossary_id": heading.id, "name": heading.name, "creation_time": heading.date}


class _Glossaries:
    """Those of one key, across the stores."""

    def __init__(self, stores: Stores, owner: str) -> None:
        self._stores, self._owner = stores, owner

    def all(self, only: str | None = None) -> list[_Glossary]:
        found: dict[str, _Glossary] = {}
        for engine in self._stores.engines:
            with database_of(engine) as database:
                for heading, size in ClientGlossaries(database).of(self._owner, only):
                    found.setdefault(heading.id, _Glossary(heading, {})).sizes[engine] = size
        return sorted(found.values(), key=lambda glossary: glossary.heading.date)

    def get(self, glossary_id: str) -> _Glossary:
        if not (found := self.all(glossary_id)):
            raise Refusal(404, "this API key has no such glossary")
        return found[0]

    def create(self, name: str, dictionaries: Sequence[Dictionary]) -> _Glossary:
        if len(self.all()) >= limits.GLOSSARIES:
            raise Refusal(456, f"Too many glossaries: the limit is {limits.GLOSSARIES:,}")
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")  # clients need the fraction
        blank = _Glossary(Heading(str(uuid.uuid4()), self._owner, name, now), {})
        return self.write(blank, dictionaries)

    def write(
        self, glossary: _Glossary, dictionaries: Sequence[Dictionary], merge: bool = False
    ) -> _Glossary:
        """Its heading, and those dictionaries. All are checked before any is written."""
        holders, written = glossary.dictionaries, dict[Engine, dict[str, Term]]()
        for each in dictionaries:
            pair = each.pair(self._stores)
            engine = holders.get(pair) or each.engine(self._stores)
            kept = glossary.terms(pair) if merge and pair in holders else []
            terms = written.setdefault(engine, {term.source: term for term in kept})
            terms.update(_parsed(each))
            limits.require_within(limits.GLOSSARY_ENTRIES, len(terms), "entries in a dictionary")
        growth = sum(len(terms) - glossary.sizes.get(e, 0) for e, terms in written.items())
        total = growth + sum(size for each in self.all() for size in each.sizes.values())
        if growth > 0 and total > limits.KEY_GLOSSARY_ENTRIES:
            most = limits.KEY_GLOSSARY_ENTRIES
            raise Refusal(456, f"the glossaries of one API key may have {most:,} entries in all")
        for engine in glossary.sizes | written:
            with database_of(engine) as database:
                new = written[engine].values() if engine in written else None
                ClientGlossaries(database).put(glossary.heading, new)
        return self.get(glossary.heading.id)

    def delete(self, glossary_id: str) -> None:
        for engine in self.get(glossary_id).sizes:
            with database_of(engine) as database:
                ClientGlossaries(database).delete(glossary_id)

    def delete_dictionary(self, glossary_id: str, pair: _Pair) -> None:
        glossary = self.get(glossary_id)
        with database_of(glossary.holder(pair)) as database:
            ClientGlossaries(database).put(glossary.heading, [])


def terms_of(stores: Stores, owner: str, ids: Sequence[str], engine: Engine) -> tuple[Term, ...]:
    """What those glossaries require of a translation by `engine`."""
    glossaries = map(_Glossaries(stores, owner).get, ids)
    return tuple(term for glossary in glossaries for term in glossary.terms(_pair_of(engine)))


@router.get("/v2/glossary-language-pairs")
async def glossary_language_pairs(service: Served) -> Json:
    """The stores' language pairs."""
    pairs = dict.fromkeys(map(_pair_of, service.stores.engines))
    return {"supported_languages": [{"source_lang": s, "target_lang": t} for s, t in pairs]}


@router.post("/v2/glossaries", status_code=201)
async def create_glossary(new: NewGlossary, request: Request, service: Served, by: Author) -> Json:
    """Make a glossary for one language pair."""
    own = _Glossaries(service.stores, by)
    return (await service.change(request, lambda: own.create(new.name, [new]))).monolingual()


@router.get("/v2/glossaries")
async def list_glossaries(request: Request, service: Served, by: Author) -> Json:
    """The key's glossaries that have one language pair."""
    found = await service.read(request, _Glossaries(service.stores, by).all)
    return {"glossaries": [each.monolingual() for each in found if len(each.dictionaries) == 1]}


@router.get("/v2/glossaries/{id}")
async def get_glossary(id: str, request: Request, service: Served, by: Author) -> Json:
    """A glossary, without its entries."""
    own = _Glossaries(service.stores, by)
    return (await service.read(request, lambda: own.get(id))).monolingual()


@router.get("/v2/glossaries/{id}/entries", response_class=Response)
async def get_entries(id: str, request: Request, service: Served, by: Author) -> Response:
    """A glossary's entries, as TSV."""

    def entries() -> str:
        glossary = _Glossaries(service.stores, by).get(id)
        return _as_tsv(glossary.terms(glossary.only_pair()))

    return Response(await service.read(request, entries), media_type="text/tab-separated-values")


@router.delete("/v2/glossaries/{id}", status_code=204, name="delete_glossary")
@router.delete("/v3/glossaries/{id}", status_code=204, name="delete_multilingual_glossary")
async def delete_glossary(id: str, request: Request, service: Served, by: Author) -> None:
    """Delete a glossary."""
    await service.change(request, lambda: _Glossaries(service.stores, by).delete(id))


@router.post("/v3/glossaries", status_code=201)
async def create_multilingual_glossary(
    new: NewMultilingualGlossary, request: Request, service: Served, by: Author
) -> Json:
    """Make a glossary for one or more language pairs."""
    own = _Glossaries(service.stores, by)
    made = await service.change(request, lambda: own.create(new.name, new.dictionaries))
    return made.multilingual()


@router.get("/v3/glossaries")
async def list_multilingual_glossaries(request: Request, service: Served, by: Author) -> Json:
    """The key's glossaries."""
    found = await service.read(request, _Glossaries(service.stores, by).all)
    return {"glossaries": [each.multilingual() for each in found]}


@router.get("/v3/glossaries/{id}")
async def get_multilingual_glossary(id: str, request: Request, service: Served, by: Author) -> Json:
    """A glossary, without its entries."""
    own = _Glossaries(service.stores, by)
    return (await service.read(request, lambda: own.get(id))).multilingual()


@router.patch("/v3/glossaries/{id}")
async def edit_glossary(
    id: str, edit: GlossaryEdit, request: Request, service: Served, by: Author
) -> Json:
    """Rename a glossary, or add entries to it."""
    own = _Glossaries(service.stores, by)

    def edited() -> Json:
        glossary = own.get(id)
        heading = glossary.heading._replace(name=edit.name or glossary.heading.name)
        renamed = glossary._replace(heading=heading)
        return own.write(renamed, edit.dictionaries, merge=True).multilingual()

    return await service.change(request, edited)


@router.get("/v3/glossaries/{id}/entries")
async def get_dictionary(
    id: str, query: Pair, request: Request, service: Served, by: Author
) -> Json:
    """The entries for one language pair."""
    own, pair = _Glossaries(service.stores, by), query.pair(service.stores)
    entries = await service.read(request, lambda: _as_tsv(own.get(id).terms(pair)))
    languages = {"source_lang": pair[0], "target_lang": pair[1]}
    return {"dictionaries": [{**languages, "entries": entries, "entries_format": "tsv"}]}


@router.put("/v3/glossaries/{id}/dictionaries")
async def replace_dictionary(
    id: str, new: Dictionary, request: Request, service: Served, by: Author
) -> Json:
    """Set the entries for one language pair."""
    own, pair = _Glossaries(service.stores, by), new.pair(service.stores)
    return (await service.change(request, lambda: own.write(own.get(id), [new]))).facts(pair)


@router.delete("/v3/glossaries/{id}/dictionaries", status_code=204)
async def delete_dictionary(
    id: str, query: Pair, request: Request, service: Served, by: Author
) -> None:
    """Delete the entries for one language pair."""
    own, pair = _Glossaries(service.stores, by), query.pair(service.stores)
    await service.change(request, lambda: own.delete_dictionary(id, pair))


def _pair_of(engine: Engine) -> _Pair:
    source, target = map(base_language, languages_of(engine))
    return source, target


def _as_tsv(terms: Sequence[Term]) -> str:
    return "\n".join(map("\t".join, terms))


def _parsed(dictionary: Dictionary) -> dict[str, Term]:
    """By source. A CSV row may name its languages in two more columns."""
    terms: dict[str, Term] = {}
    pair = base_language(dictionary.source_lang), base_language(dictionary.target_lang)
    for line, cells in _rows(dictionary):
        if dictionary.entries_format == "csv" and len(cells) == 4:
            if tuple(map(base_language, cells[2:])) != pair:
                continue
            cells = cells[:2]
        if len(cells) != 2 or not all(cells):
            between = "a comma" if dictionary.entries_format == "csv" else "a tab"
            raise _invalid(line, f"expected a source, {between} and a target")
        term = Term(*cells)
        if any(len(text) > LONGEST_TERM or _CONTROL.search(text) for text in term):
            raise _invalid(line, f"a term has a control character, or over {LONGEST_TERM} others")
        if terms.setdefault(term.source, term) != term:
            raise _invalid(line, f"{quoted(term.source)} has two translations")
    if not terms:
        raise Refusal(400, f"the glossary has no entry for {' to '.join(pair)}")
    return terms


def _rows(dictionary: Dictionary) -> Iterator[tuple[int, list[str]]]:
    """Those that are not blank, with their lines. DeepL's TSV knows no quoting."""
    lines = io.StringIO(dictionary.entries.removeprefix("\ufeff"), newline="")
    if dictionary.entries_format == "csv":
        reader = csv.reader(lines, skipinitialspace=True)
    else:
        reader = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:  # as a spreadsheet leaves them
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise _invalid(reader.line_num, str(error)) from error


def _invalid(line: int, reason: str) -> Refusal:
    return Refusal(400, f"Invalid glossary entries: line {line}: {reason}")
