"""An explanation as plain text."""

from collections.abc import Iterator

from paec_control.explain import phrases
from paec_control.explain.explanation import Json
from paec_control.text.display import aligned, visible

_VOTES, _LEAST_SHARE = 3, 0.1


def as_text(explanation: Json) -> str:
    blocks = ["\n".join(_passage(passage)) for passage in explanation["passages"]]
    if len(blocks) != 1:
        blocks.insert(0, "\n".join(map(visible, explanation["translation"].split("\n"))))
    return "\n\n".join(blocks)


def _passage(passage: Json) -> Iterator[str]:
    yield f"source       {visible(passage['source'])}"
    if passage["status"] != "failed":
        yield f"translation  {visible(passage['translation'])}"
    yield f"status       {visible(phrases.verdict(passage))}"
    for term in passage["terms"]:
        yield from _term(term)
    yield phrases.summary(passage)
    tokens = passage["tokens"]
    cited = {vote["segment"] for token in tokens for vote in _main_votes(token)}
    cited.update(passage["examples"])
    segments = [segment for segment in passage["segments"] if segment["id"] in cited or not tokens]
    numbers = phrases.numbers(segments)
    if tokens and (not passage["examples"] or any(token["votes"] for token in tokens)):
        yield ""
        header = ["token", "action", "λ", "model alone", "[segment] share"]
        yield from aligned([header, *(_row(token, numbers) for token in tokens)])
    if segments:
        yield ""
    for segment in segments:
        context = f" ({segment['context']})" if segment["context"] else ""
        context += ", in the prompt" if segment["id"] in passage["examples"] else ""
        yield f"[{numbers[segment['id']]}]".ljust(5) + visible(phrases.place(segment) + context)
        yield from (f"     {visible(segment[s])}" for s in ("source", "target") if segment[s])


def _term(term: Json) -> Iterator[str]:
    """With the first correction that taught it."""
    pair = f"{term['source']} → {term['target']}"
    yield f"term         {visible(pair)}: {phrases.term_origin(term)}"
    lines = [phrases.change(term)] if term["change"] else []
    for correction in term["corrections"][:1]:
        lines = [phrases.change(correction), correction["source"], correction["target"]]
    yield from (f"               {visible(line)}" for line in lines)


def _main_votes(token: Json) -> list[Json]:
    """The largest; and for a token that the memory changed, always the largest that was for it."""
    cause = next((vote for vote in token["votes"] if vote["agrees"] and token["changed"]), None)
    return [
        vote
        for rank, vote in enumerate(token["votes"])
        if not rank or vote is cause or (rank < _VOTES and vote["share"] >= _LEAST_SHARE)
    ]


def _row(token: Json, numbers: dict[int, int]) -> list[str]:
    votes = (
        f"[{numbers[vote['segment']]}] {vote['share']:.2f}"
        + ("" if vote["agrees"] else f" for {phrases.label(vote['text'])}")
        for vote in _main_votes(token)
    )
    instead = phrases.label(token["model_choice"]) if token["changed"] else ""
    weight = f"{token['mix_weight']:.2f}"
    return [phrases.label(token["text"]), phrases.action(token), weight, instead, "  ".join(votes)]
