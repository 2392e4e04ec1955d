"""Bringing a translated text document up to date: a three-way merge of the source, the target and
the ledger, which has an entry for each piece as the last run left it."""

import bisect
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from paec_control.formats.document import Layout
from paec_control.formats.ledger import UNKNOWN, Entry, Ledger
from paec_control.formats.parts import untranslated
from paec_control.formats.pieces import Alignment, Piece, Shape, pieces_of
from paec_control.formats.positions import LINE_BREAK, Lines
from paec_control.text.edits import replaced
from paec_control.types import Segment, Translation

_AND = "+"  # between the digests of several pieces that translate one
_MOST_STRETCH = 1.5  # of a translation's length, beside those of its document
_SLACK = 20  # characters, by which short texts vary more


@dataclass(eq=False)
class _Row:
    """A piece of the source, and what the target has for it."""

    entry: Entry | None = None
    """None if it is due."""
    source: Piece | None = None
    held: list[Piece] = field(default_factory=list)
    is_doubtful: bool = False
    """It is not sure that what it holds is its own."""
    is_respaced: bool = False

    @property
    def target(self) -> str:
        return _AND.join(piece.words for piece in self.held)


class Merge:
    """`due` lists the units of `layout` to translate. `read` lays out a text of the target."""

    def __init__(
        self,
        source: str,
        layout: Layout,
        target: str,
        name: str,
        read: Callable[[str], Layout],
        ledger: Ledger,
    ) -> None:
        if not target.strip() or (target == source and not ledger.old):
            target = ""
        self._source, self._layout, self._target = source, layout, target
        self._name, self._read, self._ledger = name, read, ledger
        pieces = pieces_of(source, layout)
        self._rows = [_Row(source=piece) for piece in pieces]
        if target:
            self._theirs = read(target)
            self._held = pieces_of(target, self._theirs)
            old = self._recorded() if ledger.old else self._adopted(pieces)
            self._rows = self._judged(self._with_sources(old, pieces))
        self._rows_of = defaultdict[int, list[_Row]](list)
        for row in self._rows:
            for unit in row.source.units if row.source else ():
                self._rows_of[unit].append(row)
        self.due = self._due_units()
        if target:
            self._report()

    def filled(self, translations: Sequence[Translation]) -> tuple[str, list[Translation]]:
        given = dict(zip(self.due, translations, strict=True))
        units = self._layout.units
        edits, results = self._layout.edits(
            [given.get(index) or untranslated(unit) for index, unit in enumerate(units)]
        )
        starts, frame = [edit[0] for edit in edits], self._target or self._source
        ending, text, places = Lines(frame).ending, list[str](), list[int]()
        size, last = 0, None
        for row in self._rows:
            places.append(size)
            if row.entry is None and (piece := row.source):
                first, stop = (bisect.bisect(starts, at) for at in (piece.start - 1, piece.end))
                own = [(a - piece.start, b - piece.start, new) for a, b, new in edits[first:stop]]
                body = replaced(self._source[piece.start : piece.end], own)
                body = LINE_BREAK.sub(ending, body) if self._target else body
            elif row.held:
                body = self._target[row.held[0].start : row.held[-1].end]
            else:
                continue
            text.append(self._gap(row, last, bool(text), ending) + body)
            size, last = size + len(text[-1]), row.held[-1] if row.held else None
        own_pieces = self._held if self._target else [r.source for r in self._rows if r.source]
        whole = "".join(text) + frame[own_pieces[-1].end if own_pieces else 0 :]
        self._record(whole, places, results)
        return whole, [results[index] for index in self.due]

    def _gap(self, row: _Row, last: Piece | None, follows: bool, ending: str) -> str:
        """What stands between the last piece and this row: as in the target, if that has both."""
        own = row.held[0] if row.held else None
        if own and not row.is_respaced:
            between = self._target[last.end if last else 0 : own.start]
            if (last or not follows) and (not last or last.end < own.start) and not between.strip():
                return between
        piece = row.source or own
        assert piece
        gap = LINE_BREAK.sub(ending, piece.gap)
        if not follows:
            return gap if piece.start == len(piece.gap) else ""
        return ending + (gap or ending * (piece.start == 0))

    def _recorded(self) -> list[_Row]:
        """The last run's rows with what they now hold, and rows for what people have added."""
        rows = [_Row(entry) for entry in self._ledger.old]
        items = [
            (row, (part, Shape.of(entry.key)))
            for row, entry in zip(rows, self._ledger.old, strict=True)
            for part in filter(None, entry.target.split(_AND))
        ]
        return self._with_held(rows, [row for row, _ in items], [item for _, item in items])

    def _adopted(self, pieces: list[Piece]) -> list[_Row]:
        """A translation that no run has seen is a person's, but for lines equal to the source's."""
        rows = [_Row(source=piece) for piece in pieces]
        result = self._with_held(rows, rows, [(piece.words, piece.shape) for piece in pieces])
        _doubt_odd_lengths(rows)
        for row in rows:
            piece, target = row.source, row.target
            assert piece
            entry = Entry("found", piece.digest, piece.digest, target, str(piece.shape))
            if not target:
                entry = entry._replace(source=UNKNOWN)
            elif not piece.units and target == piece.words:
                entry = entry._replace(state="draft")
            elif row.is_doubtful:
                entry = entry._replace(state="unpaired")
            row.entry = entry
        return result

    def _with_held(
        self, rows: list[_Row], owners: list[_Row], items: list[tuple[str, Shape]]
    ) -> list[_Row]:
        alignment = Alignment(items, [(piece.words, piece.shape) for piece in self._held])
        owner_of = {held: old for old, held in alignment.pairs.items()}
        added, last, waiting = defaultdict[_Row | None, list[_Row]](list), None, list[Piece]()
        for place, piece in enumerate(self._held):
            if place not in owner_of:
                waiting.append(piece)
                continue
            row = owners[owner_of[place]]
            row.is_doubtful |= owner_of[place] in alignment.doubtful
            if row is last:
                row.held += waiting
            else:
                added[last] += map(_addition, waiting)
            row.held.append(piece)
            last, waiting = row, []
        added[last] += map(_addition, waiting)
        return added[None] + [each for row in rows for each in (row, *added[row])]

    def _with_sources(self, old: list[_Row], pieces: list[Piece]) -> list[_Row]:
        """In the order of the source. A row without a piece stays after the one before it."""
        known = [(row, row.entry) for row in old if row.entry and row.entry.source]
        alignment = Alignment(
            [(entry.seen or entry.source, Shape.of(entry.key)) for _, entry in known],
            [(piece.digest, piece.shape) for piece in pieces],
            moves=True,
        )
        rows = [_Row(source=piece) for piece in pieces]
        for before, now in alignment.pairs.items():
            rows[now], known[before][0].source = known[before][0], pieces[now]
        following, last = defaultdict[_Row | None, list[_Row]](list), None
        for row in old:
            if row.source:
                last = row
            else:
                following[last].append(row)
        return following[None] + [each for row in rows for each in (row, *following[row])]

    def _judged(self, rows: list[_Row]) -> list[_Row]:
        kept, gone = list[_Row](), list[_Row]()
        for row in [*rows, None]:
            if row and not row.source:
                gone += [row] if row.held else []
                continue
            kept += self._remains(gone)
            gone = []
            if row:
                row.entry = row.entry and self._judge(row, row.entry)
                kept.append(row)
        return kept

    def _judge(self, row: _Row, old: Entry) -> Entry | None:
        assert row.source
        source, shape, was = row.source.digest, row.source.shape, Shape.of(old.key)
        row.is_respaced = shape.blanks != was.blanks
        is_touched = row.target != old.target
        if not row.held and is_touched and old.source != source:  # deleted, to have it made anew
            return None
        if old.is_ours and not is_touched and shape.detail != was.detail:
            return None
        if old.is_ours and not is_touched and not shape.is_prose:
            return old._replace(key=str(shape), seen=source) if source == old.source else None
        entry = self._ledger.judge(old, source, row.target, str(shape))
        if entry and is_touched and row.held and row.is_doubtful:
            return entry._replace(state="unpaired")
        return entry

    def _remains(self, rows: list[_Row]) -> list[_Row]:
        """Of rows in a run that the source lacks: people's, and the lines that go with those."""
        ledger, kept, has_translation = self._ledger, [], False
        for row in rows:
            old = row.entry
            assert old
            is_touched = row.target != old.target
            is_replaced = "outdated" in ledger.refill and old.state != "unpaired"
            if not old.source or (not old.is_ours and ledger.accept):
                row.entry = _addition(row.held[0]).entry
            elif is_touched or not (old.is_ours or is_replaced):
                row.entry = old._replace(state="unpaired" if is_touched else old.state, seen="")
                has_translation = True
            elif old.is_ours and not row.held[0].units:
                row.entry = old._replace(seen="")
            else:
                continue
            kept.append(row)
        return [row for row in kept if has_translation or not (row.entry and row.entry.is_ours)]

    def _due_units(self) -> list[int]:
        """A sentence may span several pieces, whose drafts are then made anew together."""
        waiting, due = [row for row in self._rows if row.entry is None], set[int]()
        while waiting:
            source = waiting.pop().source
            for unit in set(source.units if source else ()) - due:
                due.add(unit)
                for row in self._rows_of[unit]:
                    if row.entry and row.entry.is_ours:
                        row.entry = None
                        waiting.append(row)
        return sorted(due)

    def _report(self) -> None:
        ledger, line, pairs = self._ledger, 1, dict[int, tuple[list[int], _Row]]()
        holders = defaultdict[int, set[int]](set)
        for piece in self._held:
            for unit in piece.units:
                holders[unit].add(piece.line)
        for row in self._rows:
            line = row.held[0].line if row.held else line
            if row.entry and row.entry.is_outdated and row.entry.source:
                ledger.outdated.append(line)
            if not (row.entry and row.source and row.held):
                continue
            ours = row.source.units
            theirs = sorted({unit for piece in row.held for unit in piece.units})
            if row.entry.is_ours:
                ledger.drafts |= {self._layout.units[unit]: line for unit in ours}
            elif len(ours) == 1 and theirs:
                pairs.setdefault(ours[0], (theirs, row))
            elif len(ours) == len(theirs):
                pairs |= {a: ([b], row) for a, b in zip(ours, theirs, strict=True)}
        for unit, (theirs, row) in sorted(pairs.items()):
            rows = self._rows_of[unit]
            is_sure = all(r.entry and (r.entry.is_ours or r.entry.is_reviewed) for r in rows)
            lines = {piece.line for each in rows for piece in each.held}
            if is_sure and row.entry and lines == set().union(*(holders[b] for b in theirs)):
                target = " ".join(self._theirs.units[b].text for b in theirs)
                source = self._layout.units[unit].text
                ledger.learn(row.entry, Segment(source, target, self._name, min(lines)))

    def _record(self, text: str, places: list[int], results: list[Translation]) -> None:
        """With the digests of the pieces as the next run will find them."""
        held = defaultdict[int, list[str]](list)
        is_same = self._target and text == self._target
        for piece in self._held if is_same else pieces_of(text, self._read(text)):
            held[bisect.bisect(places, piece.start) - 1].append(piece.words)
        for place, row in enumerate(self._rows):
            entry = row.entry
            if entry is None:
                source = row.source
                assert source
                entry = Entry("draft", source.digest, source.digest, "", str(source.shape))
                if any(results[unit].status == "failed" for unit in source.units):
                    entry = entry._replace(state="failed")
            self._ledger.entries.append(entry._replace(target=_AND.join(held[place])))


def _doubt_odd_lengths(rows: list[_Row]) -> None:
    """A translation that is much longer or shorter than usual was made for an earlier source."""
    lengths = {
        row: (row.source.shape.length, sum(piece.shape.length for piece in row.held))
        for row in rows
        if row.source and row.source.units and row.held
    }
    usual = statistics.median([b / max(a, 1) for a, b in lengths.values()] or [1]) or 1
    for row, (source, target) in lengths.items():
        stretch = (target / usual + _SLACK) / (source + _SLACK)
        row.is_doubtful |= abs(math.log(stretch)) > math.log(_MOST_STRETCH)


def _addition(piece: Piece) -> _Row:
    return _Row(Entry("unpaired", "", "", piece.words, str(piece.shape)), held=[piece])
