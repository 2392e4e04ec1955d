"""Filling a PO file's empty entries. Every other line stays as it is."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import polib

from paec_control.errors import PaecError
from paec_control.formats import notes
from paec_control.formats.blocks import suffix_of
from paec_control.formats.charsets import Text
from paec_control.formats.directives import keeps_directives, numbering_of
from paec_control.formats.document import Filled, Merged, require_language
from paec_control.formats.ledger import Ledger
from paec_control.formats.limits import DOCUMENT_CHARACTERS, require_length, require_segment
from paec_control.formats.parts import failed
from paec_control.formats.po import (
    CHARSET,
    Entry,
    field,
    language_of,
    read_entries,
    source_of,
    targets_of,
)
from paec_control.formats.po_merge import OUR_COMMENT, emptied, merge, previous_of, with_ending
from paec_control.languages import is_language, language_tag
from paec_control.text.plurals import declared_forms, usual_forms
from paec_control.types import Translation, Unit

# A header's field that is empty, or still has xgettext's placeholder.
_TEMPLATE_VALUES = re.compile(r"|.*(CHARSET|INTEGER|ENCODING).*")


class PoDocument:
    """`units` has one for each empty msgstr, once what people wrote in `earlier` is taken over.

    With a ledger, the drafts of `earlier` are taken over too, and it decides which entries are due.
    """

    def __init__(
        self,
        path: Path,
        languages: tuple[str, str],
        encoding: str,
        earlier: Path | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self._ledger = ledger
        self._entries, self._encoding = _read(path, languages, encoding)
        if not self._entries:
            raise PaecError(f"{path} is empty")
        self._language, self.merged = languages[1], Merged()
        self._ending = _ending_of(self._entries)
        if earlier:
            old, old_encoding = _read(earlier, languages, encoding)
            if any(entry.header is not None for entry in old):  # its header names the charset
                self._encoding = old_encoding
            if ledger and old and _ending_of(old) != self._ending:
                self._ending = _ending_of(old)
                self._entries = [with_ending(entry, self._ending) for entry in self._entries]
            self._entries, self.merged = merge(self._entries, old, self._ending, bool(ledger))
        self._header = next((e for e in self._entries if e.header is not None), None)
        self._fields = (self._header and self._header.header) or {}
        self._forms = declared_forms(field(self._fields, "plural-forms")) or usual_forms(
            languages[1]
        )
        self.units: list[Unit] = []
        self.lines: list[int] = []
        self._gaps: list[tuple[int, int]] = []  # for each unit: its entry and its form
        for index, (lines, line, message, _) in enumerate(self._entries):
            if not message or not message.msgid:
                continue
            units, targets = self._units_of(message), targets_of(message)
            forms = [form for form in range(len(units)) if not any(targets[form : form + 1])]
            if ledger and forms:
                forms = forms if ledger.is_due([units[f] for f in forms], [], line) else []
            elif ledger and message.fuzzy:
                is_ours = notes.is_unedited(targets, "\n".join(map(str.strip, lines)))
                if ledger.is_due(units, targets, line, is_ours, previous_of(lines)):
                    forms = list(range(len(units)))
                    self._entries[index] = emptied(self._entries[index])
            for form in forms:
                require_segment(path, line, units[form].text)
                self.units.append(units[form])
                self.lines.append(line)
                self._gaps.append((index, form))

    def _units_of(self, message: polib.POEntry) -> list[Unit]:
        forms = range(self._forms.number if message.msgid_plural else 1)
        return [
            Unit(source, message.msgctxt, plural, numbering=numbering_of(message.flags))
            for source, plural in (source_of(message, form, self._forms) for form in forms)
        ]

    def filled(self, translations: Sequence[Translation]) -> Filled:
        """An entry stays empty if any of its forms has failed, or would break the program that
        formats it."""
        lines, results = [entry.lines for entry in self._entries], list[Translation]()
        for index, group in itertools.groupby(range(len(self.units)), lambda n: self._gaps[n][0]):
            entry, own = self._entries[index], list(group)
            forms = {self._gaps[n][1]: self._checked(n, translations[n]) for n in own}
            if reasons := [r for t in forms.values() if t.status == "failed" for r in t.reasons]:
                unique = tuple(dict.fromkeys(reasons))
                results += [failed(self.units[n], translations[n], *unique) for n in own]
                lines[index] = self._annotated(entry.lines, notes.describe(results[-1]))
            else:
                results += forms.values()
                lines[index] = self._rewritten(entry, forms)
            # The rest of a plural that is partly a person's is no draft of ours.
            if self._ledger and (reasons or len(own) == len(self._units_of(entry.message))):
                targets = [] if reasons else [each.text for each in forms.values()]
                self._ledger.wrote([self.units[n] for n in own], targets)
        try:
            data = self._joined(lines, self._encoding).encode(self._encoding)
        except UnicodeEncodeError:
            data = self._joined(lines, "utf-8").encode()
        return Filled(data, results)

    def _checked(self, number: int, translation: Translation) -> Translation:
        unit, (index, form) = self.units[number], self._gaps[number]
        message, text = self._entries[index].message, _with_edges_of(unit.text, translation.text)
        assert message
        # A person's translation keeps its own outer spaces, as msgmerge would copy it.
        stored = translation.match if translation.exact else None
        if stored and stored.source == unit.text and stored.target.split() == text.split():
            text = _with_edges_of(unit.text, stored.target)
        may_omit = bool(message.msgid_plural) and self._forms.may_omit_count(form)
        if translation.status == "failed":
            return translation._replace(reasons=translation.reasons or ("it has no translation",))
        if not text:
            return failed(unit, translation, "it is empty")
        if not keeps_directives(
            message.flags, message.msgid_plural or message.msgid, text, may_omit
        ):
            return failed(unit, translation, "its placeholders would fail msgfmt --check")
        return translation._replace(text=text)

    def _annotated(self, lines: list[str], comments: list[str]) -> list[str]:
        lines = [line for line in lines if not line.startswith(OUR_COMMENT)]
        place = _first(lines, "#.", "#:", "#,", "#|", "msg")
        return [*lines[:place], *(OUR_COMMENT + c + self._ending for c in comments), *lines[place:]]

    def _rewritten(self, entry: Entry, forms: dict[int, Translation]) -> list[str]:
        lines, message = entry.lines, entry.message
        assert message
        starts = [n for n, line in enumerate(lines) if line.lstrip().startswith("msgstr")]
        head = lines[: starts[0]]
        flags = _first(head, "#,", "#|", "msg")
        if not head[flags].lstrip().startswith("#,"):
            head.insert(flags, f"#, fuzzy{self._ending}")
        elif not message.fuzzy:
            head[flags] = head[flags].replace("#,", "#, fuzzy,", 1)
        old = {
            "".join(lines[a].split('"')[0].split()): lines[a:b]
            for a, b in zip(starts, [*starts[1:], None], strict=True)
        }
        count = self._forms.number if message.msgid_plural else 1
        for form in range(count):
            keyword = f"msgstr[{form}]" if message.msgid_plural else "msgstr"
            new = (
                _statement(keyword, forms[form].text, message.flags)
                if form in forms
                else old[keyword]
            )
            head += [line.rstrip("\r\n") + self._ending for line in new]
        comments = notes.describe(max(forms.values(), key=lambda t: (not t.exact, t.risk)))
        if len(forms) == count:  # or part of it is a person's
            comments.append(notes.checksum_note(each.text for each in forms.values()))
        return self._annotated(head, comments)

    def _joined(self, lines: list[list[str]], encoding: str) -> str:
        """With a header that has what gettext needs. A complete one is left alone."""
        ending = self._ending
        charset = "UTF-8" if encoding.startswith("utf") else encoding
        language = self._language if "@" in self._language else language_tag(self._language)
        wanted = {
            "Language": language.replace("-", "_"),
            "Content-Type": f"text/plain; charset={charset}",
            "Plural-Forms": str(self._forms),
        }
        missing = {
            key: value
            for key, value in wanted.items()
            if _TEMPLATE_VALUES.fullmatch(field(self._fields, key))
            or (key == "Content-Type" and encoding != self._encoding)
        }
        if not any(entry.message and entry.message.msgid_plural for entry in self._entries):
            missing.pop("Plural-Forms", None)
        parts = ["".join(own) for own in lines]
        if not self._header:
            parts.insert(0, _completed(['msgid ""', 'msgstr ""'], {}, missing, ending) + ending)
        elif missing:
            index = self._entries.index(self._header)
            parts[index] = _completed(lines[index], self._fields, missing, ending)
        return "".join(parts)


def _read(path: Path, languages: tuple[str, str], encoding: str) -> tuple[list[Entry], str]:
    """Its entries and its charset, if it is for these languages."""
    text, entries, size = Text(path, encoding, CHARSET), [], 0
    for entry in read_entries(text):
        size += sum(map(len, entry.lines))
        require_length(text.name, "the file", size, DOCUMENT_CHARACTERS)
        if (fields := entry.header) is not None:
            target = language_of(fields)
            if suffix_of(path) == "pot" and target and is_language(languages[0], target):
                # What a template says is of the language that it was extracted from.
                entry, target = (
                    entry._replace(header=fields | {"Language": "", "Plural-Forms": ""}),
                    None,
                )
            require_language(path, (language_of(fields, "x-source-language"), target), languages)
        entries.append(entry)
    return entries, text.encoding


def _ending_of(entries: list[Entry]) -> str:
    first = entries[0].lines[0]
    return first[len(first.rstrip("\r\n")) :] or "\n"


def _completed(lines: list[str], old: dict[str, str], new: dict[str, str], ending: str) -> str:
    spelled = {key.lower(): key for key in old}
    fields = old | {spelled.get(key.lower(), key): value for key, value in new.items()}
    head = [line.rstrip("\r\n") for line in lines[: _first(lines, "msgstr")]]
    values = [polib.escape(f"{key}: {value}\n") for key, value in fields.items()]
    kept = [line for line in head if line.strip() != "#, fuzzy"]  # a template's header is fuzzy
    return "".join(line + ending for line in [*kept, 'msgstr ""', *(f'"{v}"' for v in values)])


def _first(lines: list[str], *beginnings: str) -> int:
    return next(n for n, line in enumerate(lines) if line.lstrip().startswith(beginnings))


def _statement(keyword: str, text: str, flags: Sequence[str]) -> list[str]:
    entry = polib.POEntry(msgstr=text).__unicode__(wrapwidth=0 if "no-wrap" in flags else 79)
    first, *rest = entry.rstrip("\n").split("\n")[1:]
    return [keyword + first.removeprefix("msgstr"), *rest]


def _with_edges_of(source: str, text: str) -> str:
    """gettext demands that both begin with a line break or neither does, and so for the end."""
    if source.startswith("\n") != text.startswith("\n"):
        text = "\n" * source.startswith("\n") + text.lstrip("\n")
    if source.endswith("\n") != text.endswith("\n"):
        text = text.rstrip("\n") + "\n" * source.endswith("\n")
    return text
