"""Filling a PO file's empty entries. Every other line stays as it is."""

import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import polib

from paec_control.errors import PaecError
from paec_control.formats.blocks import suffix_of
from paec_control.formats.charsets import Text
from paec_control.formats.directives import keeps_directives
from paec_control.formats.document import NOTE_AUTHOR, Filled, require_language
from paec_control.formats.limits import DOCUMENT_CHARACTERS, require_length, require_segment
from paec_control.formats.plurals import declared_forms, usual_forms
from paec_control.formats.po import (
    CHARSET,
    Entry,
    field,
    language_of,
    read_entries,
    source_of,
    targets_of,
)
from paec_control.languages import is_language, language_tag
from paec_control.progress import counted, log
from paec_control.types import Translation, Unit

# A header's field that is empty, or still has xgettext's placeholder.
_TEMPLATE_VALUES = re.compile(r"|.*(CHARSET|INTEGER|ENCODING).*")


class PoDocument:
    """`units` has one for each empty msgstr."""

    def __init__(self, path: Path, languages: tuple[str, str], encoding: str) -> None:
        text = Text(path, encoding, CHARSET)
        self._path, self._encoding, self._language = path, text.encoding, languages[1]
        self._entries, size = list[Entry](), 0
        for entry in read_entries(text):
            self._entries.append(entry)
            size += sum(map(len, entry.lines))
            require_length(text.name, "the file", size, DOCUMENT_CHARACTERS)
        if not self._entries:
            raise PaecError(f"{path} is empty")
        self._header = next((e for e in self._entries if e.header is not None), None)
        self._fields = (self._header and self._header.header) or {}
        target = language_of(self._fields)
        if suffix_of(path) == "pot" and target and is_language(languages[0], target):
            # What a template says is of the language that it was extracted from.
            self._fields, target = self._fields | {"Language": "", "Plural-Forms": ""}, None
        require_language(path, (language_of(self._fields, "x-source-language"), target), languages)
        self._forms = declared_forms(field(self._fields, "plural-forms")) or usual_forms(
            languages[1]
        )
        self.units: list[Unit] = []
        self._gaps: list[tuple[int, int]] = []  # for each unit: its entry and its form
        for index, (_, line, message, _) in enumerate(self._entries):
            if not message or not message.msgid:
                continue
            targets = dict(enumerate(targets_of(message)))
            for form in range(self._forms.number if message.msgid_plural else 1):
                if not targets.get(form):
                    source, plural = source_of(message, form, self._forms)
                    require_segment(path, line, source)
                    self.units.append(Unit(source, message.msgctxt, plural))
                    self._gaps.append((index, form))

    def filled(self, translations: Sequence[Translation], notes: Sequence[str]) -> Filled:
        """An entry stays empty if its translation would break the program that formats it."""
        first = self._entries[0].lines[0]
        ending = first[len(first.rstrip("\r\n")) :] or "\n"
        lines = [entry.lines for entry in self._entries]
        refused: list[int] = []
        for index, group in itertools.groupby(range(len(self.units)), lambda n: self._gaps[n][0]):
            entry, own = self._entries[index], list(group)
            texts = {
                self._gaps[n][1]: _with_edges_of(self.units[n].text, translations[n].text)
                for n in own
            }
            if all(self._fits(entry.message, form, text) for form, text in texts.items()):
                note = "; ".join(dict.fromkeys(notes[n] for n in own))
                lines[index] = self._rewritten(lines[index], entry.message, texts, note, ending)
            else:
                refused += own
                log.warning(
                    "%s, line %d: left empty, since its translation is empty or changes a "
                    "placeholder: %.80r",
                    self._path,
                    entry.line,
                    next(iter(texts.values())),
                )
        try:
            data = self._joined(lines, self._encoding, ending).encode(self._encoding)
        except UnicodeEncodeError:
            data = self._joined(lines, "utf-8", ending).encode()
        return Filled(data, refused)

    def _fits(self, message: polib.POEntry, form: int, text: str) -> bool:
        may_omit = bool(message.msgid_plural) and self._forms.is_for_one(form)
        source = message.msgid_plural or message.msgid
        return bool(text) and keeps_directives(message.flags, source, text, may_omit)

    def _rewritten(
        self,
        lines: list[str],
        message: polib.POEntry,
        texts: dict[int, str],
        note: str,
        ending: str,
    ) -> list[str]:
        starts = [n for n, line in enumerate(lines) if line.lstrip().startswith("msgstr")]
        head = [line for line in lines[: starts[0]] if not line.startswith(f"# {NOTE_AUTHOR}: ")]
        flags = _first(head, "#,", "#|", "msg")
        if not head[flags].lstrip().startswith("#,"):
            head.insert(flags, f"#, fuzzy{ending}")
        elif not message.fuzzy:
            head[flags] = head[flags].replace("#,", "#, fuzzy,", 1)
        head.insert(_first(head, "#.", "#:", "#,"), f"# {NOTE_AUTHOR}: {note}{ending}")
        old = {
            "".join(lines[a].split('"')[0].split()): lines[a:b]
            for a, b in zip(starts, [*starts[1:], None], strict=True)
        }
        for form in range(self._forms.number if message.msgid_plural else 1):
            keyword = f"msgstr[{form}]" if message.msgid_plural else "msgstr"
            new = _statement(keyword, texts[form], message.flags) if form in texts else old[keyword]
            head += [line.rstrip("\r\n") + ending for line in new]
        return head

    def _joined(self, lines: list[list[str]], encoding: str, ending: str) -> str:
        """With a header that has what gettext needs. A complete one is left alone."""
        charset = "UTF-8" if encoding.startswith("utf") else encoding
        wanted = {
            "Language": language_tag(self._language).replace("-", "_"),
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


def require_nothing_lost(source: Path, output: Path, encoding: str) -> None:
    """Refuse to fill `source` into an `output` that has reviewed translations of what it lacks."""

    def messages(path: Path, wanted: Callable[[polib.POEntry], bool]) -> set[object]:
        entries = (entry.message for entry in read_entries(Text(path, encoding, CHARSET)))
        return {(each.msgctxt, each.msgid) for each in entries if each and wanted(each)}

    try:
        reviewed = messages(output, lambda each: any(targets_of(each)) and not each.fuzzy)
    except PaecError:  # it is no catalog
        return
    if lost := reviewed and reviewed & messages(source, lambda each: not any(targets_of(each))):
        raise PaecError(
            f"{output} has {counted(len(lost), 'reviewed translation')} that {source} lacks; "
            "translate what msgmerge makes of the two, or choose another output"
        )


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
