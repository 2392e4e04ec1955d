"""Where the sentences of a text with markup are, and which of a translation's answer to them."""

import html
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from paec_control.text.boundaries import STOPS, WORDS
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.marks import Mark
from paec_control.text.markup.patterns import ENTITY, TAG, TOKEN
from paec_control.text.normal_forms import DIRECTION_MARKS, ascii_digits, normalise
from paec_control.text.sentences import sentence_gap, split_sentences

# A sentence's last mark, with any closing quotes and brackets after it.
_END = re.compile(rf"([{STOPS}:：…])[\s\"'”“’»«)\]」』）{DIRECTION_MARKS}]*\Z")
_STOP = re.compile(f"[{STOPS}]")
_QUESTION_MARKS = "?？؟"

# Gale and Church (1993): a translation's length in characters is about normal around a multiple of
# its source's, with this variance for each character.
_VARIANCE = 6.8
_MOST_DEVIATIONS = 1.5
_SWAP_MARGIN = 0.5
_SHORTEST_ANCHOR = 4  # letters of a word that both languages spell the same


class Place(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


def sentence_places(marked: Marked, text: str, language: str) -> list[Place]:
    """Of `text`, a part of `marked.text`. The markup around and between them is left out."""
    places = []
    for shown in _blocks(marked, text):
        plain = "".join(character for character, _ in shown)
        solid = [(character, at) for character, at in shown if not character.isspace()]
        sizes = [
            len(s.replace(" ", "")) for s in split_sentences(" ".join(plain.split()), language)
        ]
        for first, last in itertools.pairwise([0, *itertools.accumulate(sizes)]):
            if first < last:
                place = _trimmed(marked, text, solid[first][1], solid[last - 1][1] + 1)
                places += [place] if any(map(str.isalnum, place.of(text))) else []
    return places


def aligned(
    source: Marked, target: Marked, languages: tuple[str, str]
) -> list[tuple[Place, Place]]:
    """Each sentence with its translation; or none, unless they pair off one to one beyond doubt.

    Each pair must have the same markup, numbers and names, and lengths that fit each other.
    """
    ours = sentence_places(source, source.text, languages[0])
    theirs = sentence_places(target, target.text, languages[1])
    if len(ours) == 1 and theirs:
        theirs = [Place(theirs[0].start, theirs[-1].end)]
    if not ours or len(ours) != len(theirs):
        return []
    sources = [place.of(source.text) for place in ours]
    targets = [place.of(target.text) for place in theirs]
    is_certain = all(
        _markup(source, a) == _markup(target, b) for a, b in zip(sources, targets, strict=True)
    ) and (
        len(ours) == 1
        or (
            _are_whole(source, ours)
            and _are_whole(target, theirs)
            and list(map(_is_question, sources)) == list(map(_is_question, targets))
            and _anchors_agree(sources, targets)
            and _lengths_agree(list(map(len, sources)), list(map(len, targets)))
        )
    )
    return list(zip(ours, theirs, strict=True)) if is_certain else []


def cut_around(
    marked: Marked, text: str, places: list[Place], languages: tuple[str, str]
) -> Iterator[tuple[str, bool]]:
    """`text` in parts, of which `places` are some, and for each part whether it has words. The
    spaces and tags that only lead into or out of such a place are a part of their own."""
    source_space, space = map(sentence_gap, languages)
    cuts = [0, *itertools.chain.from_iterable(places), len(text)]
    parts = []
    for number, (start, end) in enumerate(itertools.pairwise(cuts)):
        part = text[start:end]
        parts += [(part, True)] if number % 2 else _peeled(marked, part)
    worded = [place for place, (_, has_words) in enumerate(parts) if has_words]
    for place, (part, has_words) in enumerate(parts):
        if space != source_space and worded[0] < place < worded[-1] and not has_words:
            part = space + part.replace(" ", "")
        yield part, has_words


def _peeled(marked: Marked, text: str) -> list[tuple[str, bool]]:
    if not any(map(str.isalnum, text)):
        return [(text, False)]
    inside = set(marked.marks_in(text))

    def is_edge(character: str) -> bool:
        mark = marked.mark(character) if TOKEN.match(character) else None
        return character.isspace() or bool(mark and _is_tag(mark) and mark.partner not in inside)

    start = sum(1 for _ in itertools.takewhile(is_edge, text))
    end = len(text) - sum(1 for _ in itertools.takewhile(is_edge, reversed(text)))
    return [(text[:start], False), (text[start:end], True), (text[end:], False)]


def without_tags(marked: Marked, text: str) -> str:
    """`text` with its markup revealed, but for the paired tags."""
    return marked.reveal(TOKEN.sub(lambda m: m[0] * (marked.mark(m[0]).kind != "tag"), text))


def _blocks(marked: Marked, text: str) -> Iterator[list[tuple[str, int]]]:
    """The stretches that no sentence reaches across, as characters with their offsets. Tags are
    left out, and a placeholder reads as a name. A lead-in such as "<b>Note:</b>" is a block."""
    block, last = list[tuple[str, int]](), ""
    for at, character in enumerate(text):
        mark = marked.mark(character) if marked.marks and TOKEN.match(character) else None
        is_tag = mark is not None and _is_tag(mark)
        if character in "\t\r\n" or (mark and mark.kind == "break") or (is_tag and last == ":"):
            yield block
            block, last = [], ""
        elif is_tag:  # it parts "it.</b><b>Then", but not "<b>S</b>ave"
            block += [(" ", at)] if _STOP.match(last) else []
        else:
            block += [(shown, at) for shown in (_reading(mark) if mark else character)]
            last = last if character.isspace() else character
    yield block


def _reading(mark: Mark) -> str:
    return html.unescape(mark.text) if ENTITY.fullmatch(mark.text) else "Name"


def _is_tag(mark: Mark) -> bool:
    return mark.kind == "tag" or bool(TAG.fullmatch(mark.text))


def _trimmed(marked: Marked, text: str, start: int, end: int) -> Place:
    """Without the placeholders after its full stop, and with both of each pair of tags."""
    last = end
    while last > start and (TOKEN.match(text[last - 1]) or text[last - 1].isspace()):
        last -= 1
    if (ending := _END.search(text, max(start, last - 8), last)) and ending[1] not in ":：":
        end = last
    inside = set(marked.marks_in(text[start:end]))
    while start and TOKEN.match(text[start - 1]) and marked.mark(text[start - 1]).partner in inside:
        start -= 1
    while end < len(text) and TOKEN.match(text[end]) and marked.mark(text[end]).partner in inside:
        end += 1
    return Place(start, end)


def _markup(marked: Marked, text: str) -> Counter[str]:
    return Counter(mark.text for mark in marked.marks_in(text) if not ENTITY.fullmatch(mark.text))


def _are_whole(marked: Marked, places: list[Place]) -> bool:
    """Unlike the lines of a wrapped sentence, each ends in punctuation or at a tag."""
    return all(
        _END.search(TOKEN.sub("", place.of(marked.text)))
        or any(map(_is_tag, marked.marks_in(marked.text[place.end : after.start])))
        for place, after in itertools.pairwise(places)
    )


def _is_question(sentence: str) -> bool:
    ending = _END.search(TOKEN.sub("", sentence))
    return bool(ending and ending[1] in _QUESTION_MARKS)


def _anchors_agree(sources: list[str], targets: list[str]) -> bool:
    """Whether each number or word that both sides have stands in the same sentences."""

    def sentences_by_word(sentences: list[str]) -> dict[str, set[int]]:
        found: dict[str, set[int]] = {}
        for place, sentence in enumerate(sentences):
            for word in WORDS.findall(ascii_digits(normalise(sentence))):
                if len(word) >= _SHORTEST_ANCHOR or word.isdecimal():
                    found.setdefault(word, set()).add(place)
        return found

    ours, theirs = sentences_by_word(sources), sentences_by_word(targets)
    # One side may say "it" where the other repeats the name.
    return all(ours[w] <= theirs[w] or theirs[w] <= ours[w] for w in ours.keys() & theirs.keys())


def _lengths_agree(sources: list[int], targets: list[int]) -> bool:
    """Whether each pair's lengths fit, and no two neighbours would clearly fit better swapped."""
    ratio = sum(targets) / sum(sources)

    def cost(source: int, target: int) -> float:
        """The square of the deviation, in standard deviations."""
        return (target / ratio - source) ** 2 / (_VARIANCE * (source + target / ratio) / 2)

    pairs = list(zip(sources, targets, strict=True))
    return all(math.sqrt(cost(*pair)) <= _MOST_DEVIATIONS for pair in pairs) and all(
        cost(a, x) + cost(b, y) <= cost(a, y) + cost(b, x) + _SWAP_MARGIN
        for (a, x), (b, y) in itertools.pairwise(pairs)
    )
