"""What the model reads in the place of markup: inline tags go, and the rest becomes X1, X2, …

A count becomes a number, since "X1 files" reads as files of the kind X1.
The memory is keyed in the same form, so changing it makes the keys of old stores fit less well.
"""

import html
import itertools
import re
import string
from collections import defaultdict, deque
from collections.abc import Iterator

from paec_control.text.boundaries import is_joining
from paec_control.text.markup.arguments import numbered
from paec_control.text.markup.lightweight import LITERAL_BLOCK
from paec_control.text.markup.marked import Marked, token
from paec_control.text.markup.marks import Mark
from paec_control.text.markup.mnemonics import without_mnemonic
from paec_control.text.markup.patterns import COUNT, ENTITY, HARD_SPACE, TOKEN
from paec_control.text.normal_forms import ascii_digits, normalise
from paec_control.types import Segment

LETTER, OTHER_LETTER = "X", "P"
_NUMBERS = "17", "19", "16", "18"
# Splits a text at its tokens, and keeps them.
_PIECES = re.compile(f"({TOKEN.pattern})")
# Two or more tokens in a row.
_ADJACENT = re.compile(f"{TOKEN.pattern}{{2,}}")
# Four or more with nothing but spaces between them, which a model would lose count of.
_ROW = re.compile(f"{TOKEN.pattern}(?: {TOKEN.pattern}){{3,}}")
# A token that stands alone before a word.
_BEFORE_A_NOUN = re.compile(r"(?<![^\s(]). [^\W\d]{2}")
# The end of a word, perhaps with punctuation.
_END_OF_WORD = re.compile(r"[a-z]{3}[.,:;!?]?$")


class Masked:
    """A normalised span of `marked.text`, as the model is to read it.

    Args:
        plainly: a second try, with another letter, and with masks even for "&amp;" and "%%",
            which otherwise show as the character that they stand for.
    """

    def __init__(self, marked: Marked, source: str, plainly: bool = False) -> None:
        self.marked, self.source = marked, source
        self.letter = OTHER_LETTER if plainly else LETTER
        self.bare, self.tags = _stripped(marked, source)
        """The span without its paired tags, and the offset in that of each."""
        self.runs: dict[Mark, str] = {}
        """The tokens that follow a mark with no word between. They share its mask."""
        self._collapsed = self.bare
        if marked.marks:
            self._collapsed = _ROW.sub(self._collapse_row, _ADJACENT.sub(self._collapse, self.bare))
        fresh, own = free_masks(self.bare, self.letter), ascii_digits(self.bare)
        numbers = [number for number in _NUMBERS if number not in own and not plainly]
        one = ["1"] if "1" not in own and not plainly else []
        self.masks: dict[Mark, str] = {}
        for match in TOKEN.finditer(self._collapsed):
            mark, around = marked.mark(match[0]), _around(match)
            is_shown = not plainly or mark.text == LITERAL_BLOCK or all(map(str.isalpha, around))
            shown = character_of(mark) if is_shown else None
            if COUNT.fullmatch(mark.text) and _BEFORE_A_NOUN.match(self._collapsed, match.start()):
                free = one if mark.singular else numbers
                if mark.count is not None and str(mark.count) not in _NUMBERS and not plainly:
                    is_taken = str(mark.count) in "".join([own, *self.masks.values()])
                    free = [] if is_taken else [str(mark.count)]
                shown = free.pop(0) if free else None
            self.masks[mark] = shown or next(fresh)
        self.text = self._with(self.masks)

    def markup(self, mark: Mark) -> str:
        """All that the mark's mask stands for."""
        return mark.text + self.marked.reveal(self.runs.get(mark, ""))

    def cut(self, parts: list[str]) -> list[str]:
        """`source`, cut where `text` was cut into `parts`. A closing tag stays with its words."""
        limits = deque(itertools.accumulate(len(part.replace(" ", "")) for part in parts[:-1]))
        cuts, seen = [0], 0
        for place, character in enumerate(self.source):
            mark = self.marked.mark(character) if TOKEN.match(character) else None
            if character == " " or (mark and mark not in self.masks and not mark.opens):
                continue
            while limits and seen >= limits[0]:
                limits.popleft()
                cuts.append(place)
            seen += len(self.masks.get(mark, "").strip()) if mark else 1
        pieces = (self.source[a:b].strip() for a, b in itertools.pairwise([*cuts, None]))
        return [piece for piece in pieces if piece]

    def _collapse(self, adjacent: re.Match[str]) -> str:
        """Leave only the first of each run of marks that would get a mask, or that show alike."""
        kept = ""
        for shown, tokens in itertools.groupby(
            adjacent[0], lambda t: character_of(self.marked.mark(t))
        ):
            first, *others = tokens
            if shown in (None, " ") and others:
                self.runs[self.marked.mark(first)], others = "".join(others), []
            kept += first + "".join(others)
        return kept

    def _collapse_row(self, row: re.Match[str]) -> str:
        marks = self.marked.marks_in(row[0])
        if any(map(character_of, marks)):
            return row[0]
        self.runs[marks[0]] = " ".join(token(m) + self.runs.pop(m, "") for m in marks)[1:]
        return row[0][0]

    def _with(self, masks: dict[Mark, str]) -> str:
        def shown(match: re.Match[str]) -> str:
            mark = self.marked.mark(match[0])
            mask = masks.get(mark) or self.markup(mark)
            if len(mask) == 1 and not is_mask(mask):
                return mask
            before, after = (" " * _is_glued(neighbour) for neighbour in _around(match))
            return before + mask + after

        return normalise(TOKEN.sub(shown, self._collapsed)) if self.masks else self.bare


def is_mask(shown: str) -> bool:
    """Unlike a character that is shown as itself."""
    return shown[-1] in string.digits


def keyed_texts(segment: Segment) -> tuple[str, str]:
    """Its source and its target, as the model would read and write them."""
    marked, target = Marked(segment.source, plural=segment.plural), segment.target
    if not marked.marks:
        source, mnemonic = without_mnemonic(segment.source)
        return normalise(source), normalise(without_mnemonic(target)[0] if mnemonic else target)
    ours, theirs = _whole(marked), _whole(Marked(target))
    hidden = [mark for mark, mask in ours.masks.items() if is_mask(mask)]
    waiting = defaultdict[str, deque[Mark]](deque)
    for mark in hidden:
        waiting[mark.text].append(mark)
    for mark, text in (numbered(marked.marks, "printf") | numbered(marked.marks, "braces")).items():
        waiting[text] += [mark] if mark in ours.masks else []
    masks = {mark: mask for mark, mask in theirs.masks.items() if not is_mask(mask)}
    for mark in theirs.masks:
        if waiting[mark.text]:
            masks[mark] = ours.masks[waiting[mark.text].popleft()]
    used = set(masks.values())
    spare = (ours.masks[mark] for mark in hidden if ours.masks[mark] not in used)
    masks |= zip([mark for mark in theirs.masks if mark not in masks], spare, strict=False)
    return ours.text, theirs._with(masks)


def keyed_source(source: str) -> str:
    """The first of `keyed_texts`."""
    return _whole(Marked(source)).text


def free_masks(text: str, letter: str) -> Iterator[str]:
    """Masks that are not in `text`."""
    taken = set(re.findall(rf"{letter}\d+", text))
    return (mask for n in itertools.count(1) if (mask := f"{letter}{n}") not in taken)


def _is_glued(neighbour: str) -> bool:
    """Whether a mask would run into that character."""
    return is_joining(neighbour) or bool(TOKEN.match(neighbour))


def _whole(marked: Marked) -> Masked:
    breaks = {ord(token(mark)): " " for mark in marked.marks if mark.kind == "break"}
    text = marked.text.translate(breaks) if breaks else marked.text
    return Masked(marked, normalise(without_mnemonic(text)[0]))


def _around(match: re.Match[str]) -> tuple[str, str]:
    text, start = match.string, match.start()
    return text[max(start - 1, 0) : start], text[start + 1 : start + 2]


def character_of(mark: Mark) -> str | None:
    """The character that the mark is a way to write, if the model can be shown it."""
    if mark.text in ("%%", LITERAL_BLOCK):
        return mark.text[0]
    meant = html.unescape(mark.text) if ENTITY.fullmatch(mark.text) else ""
    if meant == HARD_SPACE:
        return " "
    visible = len(meant) == 1 and meant.isprintable() and meant != " "
    return meant if visible and not (meant.isascii() and meant.isalnum()) else None


def _stripped(marked: Marked, source: str) -> tuple[str, list[tuple[int, Mark]]]:
    if not marked.marks:
        return source, []
    bare, tags, after_tag = "", [], False
    for piece in filter(None, _PIECES.split(source)):
        if TOKEN.match(piece) and marked.mark(piece).kind == "tag":
            tags.append((len(bare), marked.mark(piece)))
            after_tag = True
            continue
        if after_tag and (piece[0].isupper() or piece[0].isdigit()):
            bare += " " * bool(_END_OF_WORD.search(bare[-4:]))  # such as a footnote's number
        bare += piece.lstrip() if bare[-1:] in ("", " ") else piece
        after_tag = False
    bare = bare.rstrip()
    return bare, [(min(offset, len(bare)), mark) for offset, mark in tags]
