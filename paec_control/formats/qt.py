"""Qt Linguist's .ts files, as a memory and as a catalog to fill."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from paec_control.formats import notes
from paec_control.formats.charsets import Text
from paec_control.formats.directives import keeps_directives
from paec_control.formats.document import Filled, Merged, require_language
from paec_control.formats.ledger import Ledger
from paec_control.formats.limits import require_segment
from paec_control.formats.parts import failed
from paec_control.formats.positions import LINE_BREAK, Lines
from paec_control.formats.tally import UNREVIEWED, UNTRANSLATED, Tally
from paec_control.formats.xml_files import DECLARATION, FORBIDDEN
from paec_control.formats.xml_tags import Tag, content, escaped, parse_tags
from paec_control.languages import base_language, is_language, language_tag
from paec_control.text.edits import Edit, replaced
from paec_control.text.plurals import usual_forms
from paec_control.types import Segment, Translation, Unit

# How many forms Qt gives the languages for which gettext has another number.
_FORMS = {
    language: number
    for number, languages in enumerate(
        ("fa gn hu om tr tt za", "br he km kw lo to wo", "dv ga gv mi mk sa", "mt", "cy"), 1
    )
    for language in languages.split()
}
_GONE = "obsolete", "vanished"
_OUR_NOTE = f"{notes.AUTHOR}: "


class _Message(NamedTuple):
    tag: Tag
    context: Tag
    key: tuple[str, ...]
    source: str
    comment: str | None
    targets: list[str]
    state: str
    """Empty once it is finished."""
    note: str

    @property
    def is_plural(self) -> bool:
        return self.tag.attributes.get("numerus") == "yes"

    @property
    def is_draft(self) -> bool:
        return bool(self.state) and notes.is_unedited(self.targets, self.note)

    @property
    def has_work(self) -> bool:
        has_note = bool(self.note) and not self.note.startswith(_OUR_NOTE)
        return has_note or (any(self.targets) and not self.is_draft)


class _File:
    def __init__(self, text: str, name: str) -> None:
        self.text, self.lines, self.root = text, Lines(text), parse_tags(text, name, ["TS"])
        self.languages = [self.root.attributes.get(n) for n in ("sourcelanguage", "language")]
        self.messages = [
            self._message(tag, context)
            for context in self.root.children
            for tag in context.children
            if tag.name == "message"
        ]

    def plain(self, tag: Tag | None) -> str:
        """With the characters that are written as <byte>. Of length variants, the first."""
        texts = []
        for item in content(self.text, tag) if tag else ():
            if not isinstance(item, Tag):
                texts.append(item.shown)
            elif item.name == "lengthvariant" and tag and tag.name != item.name:
                return self.plain(item)
            elif code := re.fullmatch(
                r"x([0-9a-fA-F]{1,2})|(\d{1,3})", item.attributes.get("value", "")
            ):
                texts.append(chr(int(code[1], 16) if code[1] else int(code[2])))
        return "".join(texts)

    def space_before(self, position: int) -> str:
        start = self.text.rfind(">", 0, position) + 1
        return space if (space := self.text[start:position]).isspace() else ""

    def _message(self, tag: Tag, context: Tag) -> _Message:
        source, comment = self.plain(tag.child("source")), self.plain(tag.child("comment"))
        translation, targets = tag.child("translation"), []
        if translation:
            forms = [each for each in translation.children if each.name == "numerusform"]
            is_plural = tag.attributes.get("numerus") == "yes"
            targets = [self.plain(each) for each in (forms if is_plural else [translation])]
        key = self.plain(context.child("name")), tag.attributes.get("id", ""), source, comment
        state = translation.attributes.get("type", "") if translation else "unfinished"
        note = self.plain(tag.child("translatorcomment"))
        return _Message(tag, context, key, source, comment or None, targets, state, note)


def read_qt(path: Path, languages: tuple[str, str], encoding: str = "utf-8") -> Iterator[Segment]:
    file, tally = (
        _File(Text(path, encoding, DECLARATION).whole(), str(path)),
        Tally(path, languages),
    )
    target = file.languages[1] or languages[1]
    usual = languages[0] if is_language(languages[1], target) else "en"
    for message in file.messages:
        if message.state in _GONE:
            tally.skip("obsolete")
        elif not any(message.targets):
            tally.skip(UNTRANSLATED)
        elif message.state:
            tally.skip(UNREVIEWED)
        elif sides := tally.sides([file.languages[0] or usual, target]):
            for form, text in enumerate(message.targets):
                texts, line = (message.source, text), file.lines.number(message.tag.start)
                plural = form if message.is_plural and not sides[0] else None
                yield tally.segment(line, texts[sides[0]], texts[sides[1]], message.comment, plural)
    tally.report()


class QtDocument:
    """`earlier` takes the messages that it lacks, loses those that are gone unless a person has
    worked on them, and is then filled."""

    def __init__(
        self,
        path: Path,
        languages: tuple[str, str],
        encoding: str,
        earlier: Path | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self._language, self._ledger, self.merged = languages[1], ledger, Merged()
        self._text = Text(path, encoding, DECLARATION)
        self._file = self._opened(self._text, path, languages)
        if earlier:
            self._text = Text(earlier, encoding, DECLARATION)
            self._merge(self._opened(self._text, earlier, languages), earlier)
        self._gaps: list[tuple[_Message, list[Unit]]] = []
        self.units: list[Unit] = []
        self.lines: list[int] = []
        count = _FORMS.get(base_language(languages[1]), usual_forms(languages[1]).number)
        for message in self._file.messages:
            if message.state in _GONE or not message.source.strip():
                continue
            forms = range(count) if message.is_plural else [None]
            units = [Unit(message.source, message.comment, form) for form in forms]
            line = self._file.lines.number(message.tag.start)
            if any(message.targets) and not message.state:
                continue
            if ledger:
                previous = self._file.plain(message.tag.child("oldsource")) or None
                is_due = ledger.is_due(units, message.targets, line, message.is_draft, previous)
            else:
                is_due = not any(message.targets) or (message.is_draft and bool(earlier))
            if is_due:
                require_segment(path, line, message.source)
                self._gaps.append((message, units))
                self.units += units
                self.lines += [line] * len(units)

    def filled(self, translations: Sequence[Translation]) -> Filled:
        """A message stays empty if any of its forms has failed."""
        results, edits = list[Translation](), list[Edit]()
        for message, units in self._gaps:
            own = list(translations[len(results) : len(results) + len(units)])
            reasons = [reason for each in own if each.status == "failed" for reason in each.reasons]
            if not all(keeps_directives(["qt-format"], message.source, t.text, False) for t in own):
                reasons.append("its placeholders differ from its source's")
            if reasons or any(each.status == "failed" for each in own):
                own = [
                    failed(u, t, *dict.fromkeys(reasons)) for u, t in zip(units, own, strict=True)
                ]
            targets = [each.text * (each.status != "failed") for each in own]
            lines = notes.describe(max(own, key=lambda each: (not each.exact, each.risk)))
            lines += [notes.checksum_note(targets)] if any(targets) else []
            edits += _filling(self._file, message, targets, _OUR_NOTE + "; ".join(lines))
            results += own
            if self._ledger:
                self._ledger.wrote(units, targets)
        text = replaced(self._file.text, sorted(edits))
        return Filled(self._text.encoded(text, "xmlcharrefreplace"), results)

    def _opened(self, text: Text, path: Path, languages: tuple[str, str]) -> _File:
        """A template, or a file in the source language, becomes an empty one for the target."""
        file = _File(text.whole(), str(path))
        source, target = file.languages
        is_source = (
            target and is_language(languages[0], target) and not is_language(languages[1], target)
        )
        require_language(path, (source, None if is_source else target), languages)
        if target and not is_source:
            return file
        code, name_end = language_tag(languages[1]).replace("-", "_"), file.root.start + len("<TS")
        place = file.root.places.get("language")
        edits = [(*place, code) if place else (name_end, name_end, f' language="{code}"')]
        for message in file.messages:
            is_empty = not any(message.targets)
            if message.state not in _GONE and (is_source or (is_empty and message.is_plural)):
                edits += _filling(file, message, [] if message.is_plural else [""], None)
        return _File(replaced(file.text, sorted(edits)), str(path))

    def _merge(self, old: _File, earlier: Path) -> None:
        new, edits, conflicts = self._file, list[Edit](), []
        ours, theirs = {m.key: m for m in new.messages}, {m.key: m for m in old.messages}
        contexts = {old.plain(tag.child("name")): tag for tag in old.root.children if tag.children}

        def moved(tag: Tag, after: Tag | None) -> Edit:
            place = after.end if after else old.root.inner_start
            text = new.space_before(tag.start) + new.text[tag.start : tag.end]
            return place, place, LINE_BREAK.sub(old.lines.ending, text)

        added = set[Tag]()
        for key, message in ours.items():
            known = theirs.get(key)
            if message.state in _GONE:
                continue
            if known is None and key[0] in contexts:
                edits.append(moved(message.tag, contexts[key[0]].children[-1]))
            elif known is None and message.context not in added:
                edits.append(
                    moved(message.context, old.root.children[-1] if old.root.children else None)
                )
                added.add(message.context)
            elif known and any(message.targets) and message.targets != known.targets:
                if known.has_work:
                    conflicts.append(new.lines.number(message.tag.start))
                elif not message.is_draft:
                    edits.append(
                        (
                            known.tag.start,
                            known.tag.end,
                            new.text[message.tag.start : message.tag.end],
                        )
                    )
            elif known and known.state in _GONE and (tag := known.tag.child("translation")):
                edits.append((*tag.places["type"], "unfinished"))
        for message in old.messages:
            if message.key not in ours and not message.has_work:
                start = message.tag.start - len(old.space_before(message.tag.start))
                edits.append((start, message.tag.end, ""))
        kept = sum(m.has_work and any(m.targets) for key, m in theirs.items() if key in ours)
        text = replaced(old.text, sorted(edits, key=lambda edit: edit[:2]))
        self._file, self.merged = _File(text, str(earlier)), Merged(kept, conflicts)


def _filling(file: _File, message: _Message, targets: list[str], note: str | None) -> list[Edit]:
    """An unfinished translation, and a note unless a person's is there."""
    tag, old_note = message.tag.child("translation"), message.tag.child("translatorcomment")
    space = file.space_before(message.tag.children[-1].start) if message.tag.children else ""
    start, end = (tag.start, tag.end) if tag else (message.tag.children[-1].end,) * 2
    body = "".join(map(_written, targets))
    if message.is_plural:
        forms = (
            f"{space and space + '    '}<numerusform>{_written(t)}</numerusform>" for t in targets
        )
        body = "".join(forms) + space
    text, edits = f'{"" if tag else space}<translation type="unfinished">{body}</translation>', []
    if note and (not old_note or message.note.startswith(_OUR_NOTE)):
        written = f"<translatorcomment>{escaped(note)}</translatorcomment>"
        if old_note:
            edits.append((old_note.start, old_note.end, written))
        else:
            text = f"{written}{space}{text}" if tag else f"{space}{written}{text}"
    if note and (previous := message.tag.child("oldsource")):
        edits.append((previous.start - len(file.space_before(previous.start)), previous.end, ""))
    return [*edits, (start, end, text)]


def _written(text: str) -> str:
    """As Linguist writes it."""
    pieces = (
        f'<byte value="x{ord(piece):x}"/>' if place % 2 else escaped(piece)
        for place, piece in enumerate(FORBIDDEN.split(text))
    )
    return "".join(
        p if p.startswith("<byte") else p.replace('"', "&quot;").replace("'", "&apos;")
        for p in pieces
    )
