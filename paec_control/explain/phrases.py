"""The phrases that the terminal and the page share."""

from paec_control.explain.explanation import Json
from paec_control.progress import counted

_HIGH_RISK = 0.3
_HOW = {
    "exact": "exact match",
    "adapted": "adapted match",
    "copied": "copied",
    "model": "machine translation",
}
_WITHOUT_TOKENS = {
    "exact": "Exact match: the memory's translation, as it is stored.",
    "adapted": "Adapted match: a stored translation, with the parts that differ replaced.",
    "copied": "Copied: there is nothing to translate.",
    "model": "Written by the model.",
}


def level(passage: Json) -> str:
    """Its status, with the passages to review that have a high risk set apart."""
    is_risky = passage["status"] == "review" and passage["risk"] >= _HIGH_RISK
    return "risky" if is_risky else passage["status"]


def risk(passage: Json) -> str:
    return f"{'high risk' if level(passage) == 'risky' else 'risk'} {passage['risk']:.0%}"


def reasons(passage: Json) -> str:
    return "; ".join(passage["reasons"])


def verdict(passage: Json) -> str:
    status = "failed" if passage["status"] == "failed" else f"{passage['status']}, {risk(passage)}"
    return ": ".join(filter(None, (status, reasons(passage))))


def how(passage: Json) -> str:
    return "" if passage["status"] == "failed" else _HOW[passage["how"]]


def summary(passage: Json) -> str:
    tokens = passage["tokens"]
    if passage["status"] == "failed":
        return "No attempt passed the checks, so the source is left untranslated."
    if passage["how"] != "model" or not tokens:
        return _WITHOUT_TOKENS[passage["how"]]
    searched = sum(token["action"] == "search" for token in tokens)
    matches = counted(len(passage["examples"]), "segment")
    written = "Written by the model"
    written += f", with {matches} of the memory in its prompt" if passage["examples"] else ""
    if not searched:
        return f"{written}." if passage["examples"] else f"{written} alone."
    changed = sum(token["changed"] for token in tokens)
    return (
        f"{written}. The memory was searched at {searched:,} of "
        f"{counted(len(tokens), 'token')}, and changed {changed or 'none'}."
    )


def term_origin(term: Json) -> str:
    if term["status"] == "learned":
        count = counted(term["support"], "correction")
        origin = f"learned from {count}, confidence {term['confidence']:.2f}"
    else:
        origin = "from the store's glossary" if term["change"] else "from the given glossary"
    return origin if term["written"] else f"{origin}; this translation lacks it"


def change(made: Json) -> str:
    """Of a correction, or of a term of the glossary."""
    return f"change {made['change']} ({made['origin']}, {made['time'][:10]})"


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
