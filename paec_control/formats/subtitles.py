"""SubRip and WebVTT. A sentence is translated whole, and shared out among its cues again."""

import html
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from paec_control.errors import PaecError
from paec_control.formats.parts import (
    Part,
    Span,
    children,
    has_words,
    is_change,
    paired,
    placed,
    shown,
    unit_of,
)
from paec_control.formats.positions import Lines
from paec_control.formats.prose import Prose
from paec_control.text.boundaries import STOPS, unspaced_breaks
from paec_control.text.edits import Edit
from paec_control.text.markup.marked import MOST_NESTING
from paec_control.text.sentences import split_sentences
from paec_control.types import Translation

_TIME = r"(?:(\d{1,9}):)?(\d{1,2}):(\d{1,2})(?:[.,:](\d{1,3}))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}")
# A tag, the time of a word, or an override such as {\an8}.
_TAG = re.compile(r"(</?[A-Za-z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}|\{[A-Za-z]:[^{}]*\})")
_TAG_NAME = re.compile(r"<(/?)([A-Za-z]+)")
# Who speaks: a dash, WebVTT's voice, >>, or a name in capitals.
_SPEAKER = r"(?:[-–—](?![-\d])|(?:>|&gt;){2,}|<v[ .][^<>]*>|[A-Z][A-Z. ]{1,24}:(?= ))"
_NEW_SPEAKER = re.compile(rf"\s*(?:<[ibu]>|<font[^<>]*>|\{{[^{{}}]*\}})*{_SPEAKER}")
_BEFORE_WORDS = re.compile(
    rf"(?>(?:\s|[♪♫#]|{_SPEAKER}|\{{[^{{}}]*:[^{{}}]*\}}|\{{\\[^{{}}]*\}})*)"
)
_AFTER_WORDS = re.compile(r"(?:\s|[♪♫#]|</v>){0,40}\Z")
_ENDS = re.compile(rf"(?:[{STOPS}…][\"'”’»)\]]*|\]|\A\(.*\))\Z")
_PAUSE = re.compile(rf"[{STOPS},;:–—…、，]\Z")
_TRAILS_OFF = re.compile(r"(?:\.\.\.|…)\Z")
_LONGEST_PAUSE = 3.0  # seconds, within a sentence
_LONGEST_SENTENCE = 400  # characters: automatic captions have no full stops
_FEWEST_STOPS = 0.1  # of its cues, in a file that has sentences, unlike titles or lyrics
_WIDTH = 42  # characters of a line, as broadcasters' guidelines have it


@dataclass(eq=False)
class _Turn:
    """What one speaker says in one cue."""

    span: Span
    lines: int
    times: tuple[float, float]
    is_new: bool
    """It cannot go on with a sentence."""
    items: "list[_Fragment | str]" = field(default_factory=list)
    """Its fragments, with what stands between them."""


@dataclass(eq=False)
class _Fragment:
    """The share of a sentence in a turn, or between two times in one."""

    turn: _Turn
    parts: list[Part]

    @property
    def words(self) -> str:
        return shown(part for part in self.parts if part.kind == "text")


class SubtitleDocument:
    def __init__(self, text: str, languages: tuple[str, str], name: str) -> None:
        self._text, self._lines, self._language = text, Lines(text), languages[0]
        self._is_webvtt = text.lstrip().startswith("WEBVTT")
        self._sentences, last = list[list[_Fragment]](), None
        turns = list(self._turns())
        if not turns and not self._is_webvtt:
            raise PaecError(f"{name} has no cue, such as 00:00:01,000 --> 00:00:03,500")
        fragments = [fragment for turn in turns for fragment in self._fragments(turn)]
        stops = sum(bool(_ENDS.search(fragment.words)) for fragment in fragments)
        self._is_punctuated = stops >= _FEWEST_STOPS * len(fragments)
        for fragment in fragments:
            if last and self._continues(last, fragment):
                self._sentences[-1].append(fragment)
            else:
                self._sentences.append([fragment])
            last = fragment
        self._sentences = [s for s in self._sentences if has_words(_joined(s))]
        self.units = [unit_of(_joined(sentence)) for sentence in self._sentences]
        self.spans = [list(dict.fromkeys(f.turn.span for f in each)) for each in self._sentences]

    def edits(self, translations: Sequence[Translation]) -> tuple[list[Edit], list[Translation]]:
        shares: dict[_Fragment, list[Part]] = {}
        for sentence, unit, translation in zip(
            self._sentences, self.units, translations, strict=True
        ):
            if is_change(unit, translation):
                shares |= _shared(placed(_joined(sentence), translation), sentence)
        turns = dict.fromkeys(fragment.turn for fragment in shares)
        return [(*turn.span, self._written(turn, shares)) for turn in turns], list(translations)

    def _turns(self) -> Iterator[_Turn]:
        spans = list(zip(self._lines.starts, self._lines.ends, strict=True))
        lines = [self._text[start:end] for start, end in spans] + [""]
        for number, timing in enumerate(map(_TIMING.match, lines)):
            if not timing:
                continue
            last = number + 1
            while lines[last].strip() and not _TIMING.match(lines[last]):
                last += 1
            # Where the empty line between two cues is missing, the next one's number follows.
            last -= bool(lines[last].strip()) and lines[last - 1].strip().isdigit()
            times = _seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:])
            firsts = [n for n in range(number + 1, last) if _NEW_SPEAKER.match(lines[n])]
            for a, b in itertools.pairwise(sorted({number + 1, *firsts, max(last, number + 1)})):
                yield _Turn((spans[a][0], spans[b - 1][1]), b - a, times, a in firsts)

    def _fragments(self, turn: _Turn) -> Iterator[_Fragment]:
        """Narrows the turn to its words, without the signs and the tags around all of them."""
        start, end = turn.span
        for _ in range(MOST_NESTING):
            before = _BEFORE_WORDS.match(self._text, start, end)
            start = before.end() if before else start
            after = _AFTER_WORDS.search(self._text, start, end)
            end = after.start() if after else end
            parts = self._parts(self._text[start:end])
            if len(parts) < 2 or list(children(parts, 0, len(parts))) != [(0, len(parts))]:
                break
            start, end = start + len(parts[0].native), end - len(parts[-1].native)
            parts = parts[1:-1]
        turn.span, fragment = (start, end), list[Part]()
        ends = set(self._sentence_ends(parts))
        for first, last in [*children(parts, 0, len(parts)), (len(parts), len(parts))]:
            own = parts[first:last]
            is_time = len(own) == 1 and own[0].kind == "padding" and own[0].shown[1].isdigit()
            if own and not is_time and first not in ends and (fragment or own[0].shown != " "):
                fragment += own
                continue
            space = " " * bool(fragment and fragment[-1].shown == " ")
            if fragment:
                turn.items.append(made := _Fragment(turn, fragment[: -1 if space else None]))
                yield made
            turn.items.append(space + "".join(part.native or part.shown for part in own))
            fragment = []

    def _parts(self, text: str) -> list[Part]:
        parts, names = list[Part](), list[str]()
        for place, piece in enumerate(_TAG.split(text)):
            if place % 2:
                tag = _TAG_NAME.match(piece)
                kind = "padding" if not tag else "close" if tag[1] else "open"
                parts.append(Part(kind, piece, piece))  # type: ignore[arg-type]
                names.append(tag[2].lower() if tag else "")
                continue
            for word in re.findall(r"[ \t\r\n]+|[^ \t\r\n]+", piece):
                word = html.unescape(word) if self._is_webvtt else word
                parts.append(Part("text", " " if word[0] in " \t\r\n" else word))
                names.append("")
        return paired(parts, names)

    def _sentence_ends(self, parts: list[Part]) -> Iterator[int]:
        """The spaces between two sentences."""
        texts = [part.shown if part.kind == "text" else "" for part in parts]
        sentences = split_sentences(" ".join("".join(texts).split()), self._language)
        limits = set(itertools.accumulate(len("".join(each.split())) for each in sentences))
        seen = itertools.accumulate(len("".join(text.split())) for text in texts)
        yield from (n for n, done in enumerate(seen) if texts[n] == " " and done in limits)

    def _continues(self, last: _Fragment, fragment: _Fragment) -> bool:
        before, after = last.words, fragment.words
        if fragment.turn is not last.turn:
            pause = fragment.turn.times[0] - last.turn.times[1]
            is_song = "♪" in self._text[last.turn.span[1] : fragment.turn.span[0]]
            if fragment.turn.is_new or pause > _LONGEST_PAUSE or is_song or after[:1] == "[":
                return False
        if len(shown(_joined(self._sentences[-1]))) + len(after) > _LONGEST_SENTENCE:
            return False
        if _TRAILS_OFF.search(before):
            return after.lstrip(".… ")[:1].islower()
        if not _ENDS.search(before):
            return self._is_punctuated or before.endswith(",") or after[:1].islower()
        # After an abbreviation, a full stop ends nothing.
        return before[-1] == "." and len(split_sentences(f"{before} {after}", self._language)) < 2

    def _written(self, turn: _Turn, shares: dict[_Fragment, list[Part]]) -> str:
        parts = list[Part]()
        for item in turn.items:
            if isinstance(item, str):
                between = filter(None, re.split("( )", item))
                parts += [Part("text" if p == " " else "padding", p, p) for p in between]
            else:
                parts += shares.get(item, item.parts)
        pieces, spaces, length = list[str](), dict[int, int](), 0
        for part in parts:
            if part.kind != "text":
                pieces.append(part.native)
            elif part.shown != " ":
                word = html.escape(part.shown, quote=False) if self._is_webvtt else part.shown
                pieces.append(word.replace("-->", "→"))
                length += len(part.shown)
            elif pieces and pieces[-1] != " ":
                spaces[len(pieces)], length = length, length + 1
                pieces.append(" ")
        # A line that begins with a dash would be read as another speaker's.
        spaces = {
            n: at for n, at in spaces.items() if "".join(pieces[n + 1 : n + 2])[:1] not in "-–—"
        }
        lines = max(min(turn.lines, 1 + length // (_WIDTH // 2)), 1)
        if length > _WIDTH >= turn.span[1] - turn.span[0]:
            lines = max(lines, 2)
        for line in range(1, lines):
            if spaces:
                place = min(spaces, key=lambda n: abs(spaces[n] - length * line / lines))
                pieces[place] = self._lines.ending
                del spaces[place]
        return "".join(pieces).strip(" ")


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")


def _joined(sentence: list[_Fragment]) -> list[Part]:
    return [part for each in sentence for part in (Part("text", " "), *each.parts)][1:]


def _shared(parts: list[Part], sentence: list[_Fragment]) -> dict[_Fragment, list[Part]]:
    """Each fragment gets about its share of the length, cut at punctuation if that is near.

    A pair of tags is closed at a cut and opened again. With fewer words than cues, a cue repeats
    the one before it, as none may be empty.
    """
    words = [word for part in parts for word in _words(part)]
    ends = list(itertools.accumulate(len(w.shown) * (w.kind == "text") for w in words))
    free = [
        n for n in range(1, len(words)) if _may_cut(words, n) and 0 < ends[n - 1] < ends[-1] - 1
    ]
    sizes = list(itertools.accumulate(len(shown(each.parts)) + 1 for each in sentence))
    cuts = [0]
    for number, size in enumerate(sizes[:-1], 1):
        expected, reach = ends[-1] * size / sizes[-1], ends[-1] / len(sizes) / 3
        choices = free[: max(len(free) - (len(sizes) - 1 - number), 1)]  # some are for the others
        distances = {
            n: abs(ends[n - 1] - expected) - reach * bool(_PAUSE.search(words[n - 1].shown))
            for n in choices
        }
        cuts.append(min(distances, key=distances.__getitem__, default=len(words)))
        free = [n for n in free if n > cuts[-1]]
    shares, opened, closers = dict[_Fragment, list[Part]](), list[int](), _closers(words)
    last = None
    for fragment, (first, stop) in zip(
        sentence, itertools.pairwise([*cuts, len(words)]), strict=True
    ):
        own = [words[n] for n in opened]
        for n in range(first, stop):
            opened = (
                [*opened, n] if n in closers else opened[: -1 if words[n].kind == "close" else None]
            )
            own += [words[n]] if n > first or words[n].shown != " " else []
        own += [closers[n] for n in reversed(opened)]
        is_empty = first == stop and last and last.turn is not fragment.turn
        shares[fragment] = shares[last] if is_empty and last else own
        last = fragment if own or is_empty else last
    return shares


def _words(part: Part) -> Iterator[Part]:
    if part.kind != "text":
        yield part
        return
    for piece in re.findall(r"[ \t\r\n]+|[^ \t\r\n]+", part.shown):
        for start, end in itertools.pairwise([0, *unspaced_breaks(piece), len(piece)]):
            yield Part("text", " " if piece[0] in " \t\r\n" else piece[start:end])


def _may_cut(words: list[Part], place: int) -> bool:
    """Before a space, but not one that French puts before a sign; or before an unspaced word."""
    if words[place].shown == " ":
        return "".join(word.shown for word in words[place + 1 : place + 2])[:1] not in "?!:;»"
    is_word = words[place].kind == words[place - 1].kind == "text"
    return is_word and words[place - 1].shown != " "


def _closers(words: list[Part]) -> dict[int, Part]:
    closers, opened = {}, []
    for place, word in enumerate(words):
        if word.kind == "open":
            opened.append(place)
        elif word.kind == "close":
            closers[opened.pop()] = word
    return closers


SUBTITLES = Prose(SubtitleDocument)
