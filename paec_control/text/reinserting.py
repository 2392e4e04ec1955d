"""The last resort for an unknown character for which the output has no `<unk>`."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from paec_control.text.holes import Hole, Join

# Each language writes these its own way, so any one of a family stands for the others.
_FAMILIES = ("\"'`´‘’‚‛“”„‟«»‹›「」『』", "-‐‑‒–—―", "….", "¿?", "¡!")
_SIMILAR = 0.7


def reinsert(
    text: str, source: Sequence[str], unknown: Sequence[Hole], dropped: Sequence[Hole], join: Join
) -> str:
    """Add the `dropped` ones among the source's `unknown` pieces to the translation `text`.

    If the word that held one was copied, it is mended. If not, the character goes where it stood
    in the source, in proportion; a letter or a bracket takes its whole word along.
    """
    characters = "".join({character for hole in unknown for character in hole.text})
    word = re.compile(rf"[\w{re.escape(characters)}]+")
    original = join(source)
    done = set()
    for hole in dropped:
        if any(hole.text in family and set(family) & set(text) for family in _FAMILIES):
            continue
        end = len(join(source[: hole.position + 1]))
        home = next((match for match in word.finditer(original) if match.end() >= end), None)
        if home is None or home.start() in done:
            continue
        rest = home.group().replace(hole.text, "")
        if rest and text.count(home.group()) >= original.count(home.group()):
            continue  # the model spelt the word with other pieces
        if copy := _damaged_copy(text, home.group(), word, characters):
            text = text[: copy.start()] + home.group() + text[copy.end() :]
            done.add(home.start())
        elif hole.is_inside_word or {home.group()[0], home.group()[-1]} <= set(characters):
            text = _insert(text, home.group(), home.span(), original)
            done.add(home.start())
        else:
            text = _insert(text, hole.text, (end - len(hole.text), end), original)
    return text


def _damaged_copy(
    text: str, whole: str, word: re.Pattern[str], characters: str
) -> re.Match[str] | None:
    """The word of `text` that is most like `whole` and has fewer of its unknown characters."""

    def known(part: str) -> str:
        return "".join(character for character in part if character not in characters)

    def similarity(match: re.Match[str]) -> float:
        return SequenceMatcher(None, known(match.group()).lower(), known(whole).lower()).ratio()

    unknown = len(whole) - len(known(whole))
    candidates = [
        match
        for match in word.finditer(text)
        if known(match.group()) and len(match.group()) - len(known(match.group())) < unknown
    ]
    best = max(candidates, key=similarity, default=None)
    return best if best and similarity(best) >= _SIMILAR else None


def _insert(text: str, insertion: str, span: tuple[int, int], original: str) -> str:
    """Insert at the gap between words that is nearest to where `span` lies in `original`."""
    before, after = original[: span[0]], original[span[1] :]
    stop = len(text.rstrip(".!?:;")) if after.strip() else len(text)
    gaps = [0, *(match.start() for match in re.finditer(" ", text[:stop])), stop]
    share = len(before) / max(len(before) + len(after.rstrip(".!?:;")), 1)
    gap = min(gaps, key=lambda place: abs(place - share * stop))
    if gap == 0:
        return (insertion + ("" if after[:1].isalnum() else " ") + text).strip()
    if after[:1].isalnum() and not before[-1:].isalnum() and gap < stop:
        return f"{text[:gap]} {insertion}{text[gap + 1 :]}"
    return text[:gap] + ("" if before[-1:].isalnum() else " ") + insertion + text[gap:]
