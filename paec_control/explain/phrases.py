"""The phrases that the terminal and the page share."""

from paec_control.explain.explanation import Json
from paec_control.progress import counted

_WITHOUT_TOKENS = {
    "exact": "Exact match: the memory's translation, as it is stored.",
    "adapted": "Adapted match: a stored translation, with the parts that differ replaced.",
    "copied": "Copied: there is nothing to translate.",
    "model": "Written by the model.",
}


def summary(passage: Json) -> str:
    tokens = passage["tokens"]
    if passage["how"] != "model" or not tokens:
        return _WITHOUT_TOKENS[passage["how"]]
    searched = sum(token["action"] == "search" for token in tokens)
    if not searched:
        return "Written by the model alone."
    changed = sum(token["changed"] for token in tokens)
    return (
        f"Written by the model. The memory was searched at {searched:,} of "
        f"{counted(len(tokens), 'token')}, and changed {changed or 'none'}."
    )


def action(token: Json) -> str:
    return f"search {token['index']}, k={token['k']}" if token["action"] == "search" else "skip"


def place(segment: Json) -> str:
    if segment["source"] is None:
        return "removed from the memory"
    return ":".join(str(part) for part in (segment["file"] or "memory", segment["line"]) if part)


def label(text: str) -> str:
    """A token on its own. One that is a space, or the rest of a placeholder, shows nothing."""
    return text.strip() or "·"


def numbers(segments: list[Json]) -> dict[int, int]:
    """The number by which each segment is cited, by its id."""
    return {segment["id"]: number for number, segment in enumerate(segments, 1)}
