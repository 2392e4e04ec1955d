"""From whatever a model wrote to a text with each mask's token exactly once."""

import re
from collections import defaultdict, deque

from paec_control.text.boundaries import JOINING, gaps, is_unspaced, spaced
from paec_control.text.edits import replaced
from paec_control.text.markup.lightweight import LITERAL_BLOCK
from paec_control.text.markup.marked import token
from paec_control.text.markup.marks import Mark, find_marks
from paec_control.text.markup.masking import Masked
from paec_control.text.markup.patterns import ADDRESS, HARD_SPACE, TOKEN
from paec_control.text.markup.spaces import glued, with_entities_for_spaces
from paec_control.text.normal_forms import ascii_digits, normalise

_QUOTES = '"„“”«»', "'‚‘’"
_SHORT_MASK = re.compile(rf"(?<!{JOINING})[A-Z]\d(?!{JOINING})")
_ENDING = ".!?:;… 。！？：；؟।"
_WORDLESS = 9  # faults: it is worse than any lost masks
_HARMLESS = {"%": "％", "&": "＆"}


def unmask(masked: Masked, output: str) -> tuple[str, int]:
    """The translation of `masked.bare`, and how many faults it had.

    All are mended but one: placeholders that take their arguments in order stay where the model
    put them. `Marked.swaps_arguments` tells whether that makes the translation unusable.
    """
    if output.rstrip().endswith(LITERAL_BLOCK):
        output = output.rstrip(": ") + (" :" if output.rstrip().rstrip(":")[-1:].isspace() else ":")
    if not masked.marked.marks:
        return output, _borrowed(masked, output)
    waiting = defaultdict[str, deque[Mark]](deque)
    for mark, mask in masked.masks.items():
        waiting[mask].append(mark)
    spaces = waiting.pop(" ", ())
    ending = waiting[":"].pop() if waiting[":"] and waiting[":"][-1].text == LITERAL_BLOCK else None
    # What the source has that looks like a mask.
    own, faults = set(re.findall(rf"{masked.letter}\d*", masked.bare.upper())), 0
    alike = {c: family[0] for family in _QUOTES for c in family if c not in waiting}
    characters = [re.escape(c) for c in (*waiting, *alike) if len(c) == 1 and not c.isdigit()]

    numbers = [mask for mask in waiting if mask.isdigit()]

    def swap(match: re.Match[str]) -> str:
        nonlocal faults
        written = ascii_digits(match[0])  # a model may use the digits of its language
        if queue := waiting[alike.get(written, written)]:
            return token(queue.popleft())
        stray = written in numbers or (written[0] == masked.letter and written not in own)
        faults += stray
        return "" if stray else match[0]

    # A mask, its letter without the number, or a number that may be a count's mask.
    masks = [rf"{masked.letter}\d+|\b{masked.letter}\b", *[r"\d+"] * bool(numbers), *characters]
    text = re.sub("|".join(masks), swap, TOKEN.sub("", output))
    lost = sorted((m for queue in waiting.values() for m in queue), key=lambda mark: mark.place)
    while (scrubbed := _scrubbed(masked, text, lost))[0] != text:  # what is left may join up
        text, faults = scrubbed[0], faults + scrubbed[1]
    for mark in lost:
        text = inserted(text, token(mark), masked.bare, masked.bare.index(token(mark)))
    faults += len(lost) + _WORDLESS * is_wordless(masked, text)
    text = _with_runs(masked, text)
    ordered = _in_order(masked, text)
    faults += (ordered != text) + masked.marked.swaps_arguments(ordered)
    text = glued(masked, normalise(ordered) if faults else ordered)
    runs = {token(mark): token(mark) + masked.runs.get(mark, "") for mark in spaces}
    text = with_entities_for_spaces(text, masked.bare, runs).translate(str.maketrans(runs))
    return (_ended(text, token(ending), masked.bare) if ending else text), faults


def is_wordless(masked: Masked, text: str) -> bool:
    """As when "Sent to X1" comes back as "X1"."""
    return any(map(str.isalpha, masked.bare)) and not any(map(str.isalpha, text))


def inserted(text: str, word: str, source: str, place: int) -> str:
    """`text` with `word` between two words, about as far along as `place` is in `source`."""
    is_last = not source[place + 1 :].strip()
    stop = len(text) if is_last else len(text.rstrip(_ENDING))
    places = [0, *(start for start, _ in gaps(text[:stop])), stop]
    share = place / max(len(source.rstrip(_ENDING)) - 1, 1)
    at = min(places, key=lambda at: abs(at - share * stop))
    if is_unspaced(text[at - 1 : at] or text[:1]) and text[at : at + 1] != " ":
        return text[:at] + spaced(text, (at, at), word) + text[at:]
    return f"{text[:at]} {word}{text[at:]}".strip() if at else f"{word} {text}".strip()


def _with_runs(masked: Masked, text: str) -> str:
    return TOKEN.sub(lambda m: m[0] + masked.runs.get(masked.marked.mark(m[0]), ""), text)


def _in_order(masked: Masked, text: str) -> str:
    """Tags that do not balance take each other's places, until they have the source's order."""
    marks = sorted((m for m in masked.marked.marks_in(text) if m.ordered), key=lambda m: m.place)
    tokens = map(token, marks)
    return TOKEN.sub(lambda m: next(tokens) if masked.marked.mark(m[0]).ordered else m[0], text)


def _ended(text: str, ending: str, source: str) -> str:
    """With the token of a `LITERAL_BLOCK` in the place of its last punctuation."""
    words = text.rstrip(".:; ")
    if source.endswith(f" {ending}"):
        return f"{words} {ending}"
    # After a plain space, which French puts there, no colon at all would show.
    return words + HARD_SPACE * text[len(words) :].startswith(" ") + ending


def _borrowed(masked: Masked, output: str) -> int:
    """How many masks and placeholders a text without markup has taken from the memory."""
    masks = {mask for mask in _SHORT_MASK.findall(output) if mask[0] == masked.letter}
    marks = [mark for mark in find_marks(output) if not masked.marked.tolerates(mark)]
    found = {*masks, *(mark.text for mark in marks if not mark.is_lightweight)}
    made_up = sum(not ADDRESS.match(text) and text[0] not in masked.bare.upper() for text in found)
    return made_up + sum(mark.is_lightweight for mark in marks)


def _scrubbed(masked: Masked, text: str, lost: list[Mark]) -> tuple[str, int]:
    """Without markup of the model's own. What equals one of `lost` becomes it, and leaves it."""
    edits, faults = [], 0
    for found in find_marks(text):
        if TOKEN.match(found.text) or masked.marked.tolerates(found):
            continue
        if same := next((mark for mark in lost if mark.text == found.text), None):
            lost.remove(same)
        kept = token(same) if same else "".join(TOKEN.findall(found.text))
        edits.append((found.start, found.end, kept))
        faults += not same
    text, syntax = replaced(text, edits), masked.marked.syntax
    # A bare % or & would break a format string or a page, but it may mean something.
    strays = {ord(c): _HARMLESS.get(c) for c in syntax if c in text and c not in masked.bare}
    return text.translate(strays), faults + len(strays)
