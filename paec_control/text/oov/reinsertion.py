"""The last resort for an unknown character for which the output has no `<unk>`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from paec_control.text.boundaries import JOINING, gaps, is_mark, is_unspaced, may_touch
from paec_control.text.oov.unknowns import Unknown, same_family
from paec_control.text.vocabulary import Tokenizer

_SIMILAR = 0.7


def reinsert(
    text: str,
    source: Sequence[str],
    unknown: Sequence[Unknown],
    dropped: Sequence[Unknown],
    tokenizer: Tokenizer,
) -> str:
    """Add the `dropped` ones among the source's `unknown` pieces to the translation `text`.

    If the word that held one was copied, it is mended. If not, the character goes where it stood
    in the source, in proportion; a letter, or a pair of brackets, takes its whole word along.
    """

    def lacking(oov: Unknown) -> str:  # a rare BPE piece may be made of ordinary letters
        alphabet = tokenizer.source_vocabulary.alphabet
        return "".join(c for c in oov.text if len(oov.text) == 1 or c not in alphabet)

    characters = "".join({character for oov in unknown for character in lacking(oov)})
    dropped = [oov for oov in dropped if not any(same_family(oov.text, c) for c in set(text))]
    owed = Counter("".join(map(lacking, dropped)))
    original = tokenizer.join(source)
    for oov in dropped:
        own = lacking(oov)  # mending an earlier word may have brought some of these already
        missing = "".join(c for i, c in enumerate(own) if own[:i].count(c) < owed[c])
        if not missing:
            continue
        end = len(tokenizer.join(source[: oov.position + 1]))
        for attempt in _attempts(text, original, oov, end, missing, characters):
            gained = {c: attempt.count(c) - text.count(c) for c in characters}
            if all(missing.count(c) <= gained[c] <= owed[c] for c in characters):
                text = attempt
                owed.subtract(gained)
                break
    return text


def _attempts(
    text: str, original: str, oov: Unknown, end: int, missing: str, characters: str
) -> Iterator[str]:
    """Ways to add `missing`, best first. `oov` ends at `end` in `original`."""
    # In an unspaced script a run of letters is a whole clause, which must not be taken along.
    marks = "".join(set(filter(is_mark, text + original)))
    letter = JOINING if any(map(may_touch, original + text)) else r"\w"
    word = re.compile(rf"(?:{letter}|[{re.escape(characters + marks)}])+")
    if home := next((match for match in word.finditer(original) if match.end() >= end), None):
        whole = home.group()
        if copy := _damaged_copy(text, whole, word, characters):
            yield text[: copy.start()] + whole + text[copy.end() :]
        if oov.is_inside_word or {whole[0], whole[-1]} <= set(characters):
            yield _insert(text, whole, home.span(), original)
    yield _insert(text, missing, (max(end - len(oov.text), 0), end), original)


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
    places = [0, *(start for start, _ in gaps(text[:stop])), stop]
    share = len(before) / max(len(before) + len(after.rstrip(".!?:;")), 1)
    gap = min(places, key=lambda place: abs(place - share * stop))
    if gap == 0:
        return (insertion + ("" if after[:1].isalnum() else " ") + text).strip()
    if is_unspaced(text[gap - 1]) and text[gap : gap + 1] != " ":
        return text[:gap] + insertion + text[gap:]
    if after[:1].isalnum() and not before[-1:].isalnum() and gap < stop:
        return f"{text[:gap]} {insertion}{text[gap + 1 :]}"
    return text[:gap] + ("" if before[-1:].isalnum() else " ") + insertion + text[gap:]
