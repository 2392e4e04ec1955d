"""An explanation as plain text."""

import unicodedata
from collections.abc import Iterator

from paec_control.explain import phrases
from paec_control.explain.explanation import Json

_VOTES, _LEAST_SHARE = 3, 0.1
_JOINERS = "\u200c\u200d"  # invisible, but part of Persian words and of emoji


def as_text(explanation: Json) -> str:
    blocks = ["\n".join(_passage(passage)) for passage in explanation["passages"]]
    if len(blocks) != 1:
        blocks.insert(0, "\n".join(map(_visible, explanation["translation"].split("\n"))))
    return "\n\n".join(blocks)


def _passage(passage: Json) -> Iterator[str]:
    yield f"source       {_visible(passage['source'])}"
    if passage["status"] != "failed":
        yield f"translation  {_visible(passage['translation'])}"
    yield f"status       {_visible(phrases.verdict(passage))}"
    yield phrases.summary(passage)
    tokens = passage["tokens"]
    cited = {vote["segment"] for token in tokens for vote in _main_votes(token)}
    segments = [segment for segment in passage["segments"] if segment["id"] in cited or not tokens]
    numbers = phrases.numbers(segments)
    if tokens:
        yield ""
        header = ["token", "action", "λ", "model alone", "[segment] share"]
        yield from _aligned([header, *(_row(token, numbers) for token in tokens)])
    if segments:
        yield ""
    for segment in segments:
        context = f" ({segment['context']})" if segment["context"] else ""
        yield f"[{numbers[segment['id']]}]".ljust(5) + _visible(phrases.place(segment) + context)
        yield from (f"     {_visible(segment[s])}" for s in ("source", "target") if segment[s])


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
    cells = phrases.label(token["text"]), phrases.action(token), weight, instead, "  ".join(votes)
    return [_visible(cell) for cell in cells]


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (w - _width(cell)) for cell, w in zip(row, widths, strict=True))
        yield "  ".join(cells).rstrip()


def _width(text: str) -> int:
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _visible(text: str) -> str:
    """What a terminal would obey, or what would reorder its line, is written as an escape."""
    return "".join(
        ascii(c)[1:-1]
        if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") and c not in _JOINERS
        else c
        for c in text
    )
