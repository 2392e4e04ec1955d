"""The routes that list the store's terms, and decide on them."""

from collections.abc import Callable

from fastapi import APIRouter, Request

from paec._terms import Json, Terms
from paec.server.limits import Refusal
from paec.server.schemas import NamedTerm, TermList, TermSource
from paec.server.service import Author, Served, Service
from paec_control.terminology.decisions import BadTerm

router = APIRouter(prefix="/terms", tags=["Terms"])


@router.post("")
async def terms(query: TermList, request: Request, service: Served) -> Json:
    """The glossary and the learned terms, as `paec terms --json` lists them."""
    store = service.stores.engine(*query.languages).store.path
    return {"terms": await service.read(request, lambda: Terms(store).list(all=query.all))}


@router.post("/add")
async def add_term(term: NamedTerm, request: Request, service: Served, author: Author) -> Json:
    """Put a term into the glossary. One with no target is left untranslated."""
    glossary = {term.source: term.target or ""}
    return await _decided(term, request, service, author, lambda terms: terms.add(glossary))


@router.post("/accept")
async def accept_term(term: NamedTerm, request: Request, service: Served, author: Author) -> Json:
    """Put a learned term into the glossary."""
    return await _decided(
        term, request, service, author, lambda t: t.accept(term.source, term.target)
    )


@router.post("/reject")
async def reject_term(term: NamedTerm, request: Request, service: Served, author: Author) -> Json:
    """Stop using a term, and never learn it again."""
    return await _decided(
        term, request, service, author, lambda t: t.reject(term.source, term.target)
    )


@router.post("/remove")
async def remove_term(term: TermSource, request: Request, service: Served, author: Author) -> Json:
    """Take a term out of the glossary."""
    return await _decided(term, request, service, author, lambda terms: terms.remove(term.source))


async def _decided(
    term: TermSource,
    request: Request,
    service: Service,
    author: str,
    decide: Callable[[Terms], Json],
) -> Json:
    store = service.stores.engine(*term.languages).store.path
    try:
        return await service.change(request, lambda: decide(Terms(store, by=author)))
    except BadTerm as error:
        raise Refusal(400, str(error)) from error
