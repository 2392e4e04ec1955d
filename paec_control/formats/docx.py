"""Word documents: the paragraphs of the body, tables, text boxes, notes, headers and footers."""

import copy
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from lxml import etree

from paec_control.errors import PaecError, first_line
from paec_control.formats import limits
from paec_control.formats.blocks import read_blocks
from paec_control.formats.document import Filled, Merged
from paec_control.formats.docx_paragraphs import Paragraph
from paec_control.formats.ledger import Entry, Ledger, digest
from paec_control.formats.parts import is_change, untranslated
from paec_control.formats.xml_files import Element, parse, tag_like
from paec_control.languages import is_language, language_tag
from paec_control.types import Segment, Translation

_ROOTS = "document", "footnotes", "endnotes", "hdr", "ftr", "styles"
# The content types of those parts, in that order.
_TYPES = [
    re.compile(rf"wordprocessingml\.(?:{name})\+xml")
    for name in (r"(?:document|template)\.main", "footnotes", "endnotes", "header|footer", "styles")
]
_FILE = "file"  # the key of the ledger's entry for the whole file


class _Package:
    def __init__(self, path: Path) -> None:
        self.data = b"".join(read_blocks(path))
        try:
            with zipfile.ZipFile(io.BytesIO(self.data)) as archive:
                # zipfile never unpacks more than a member declares.
                size = sum(member.file_size for member in archive.infolist())
                limits.require_plausible_size(path, len(self.data), size)
                self.members = {member: archive.read(member) for member in archive.infolist()}
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
            raise PaecError(
                f"cannot read {path} as a Word document ({first_line(error)}); "
                "save it as .docx, without a password"
            ) from None
        files = {member.filename: data for member, data in self.members.items()}

        def xml(name: str, roots: Sequence[str]) -> Element:
            data, place = files.get(name, b""), f"{path}, {name}"
            limits.require_holdable(place, "the part", len(data), data.count(b"<"))
            codec = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            return parse(data.decode(codec, "replace"), place, roots)

        types = {
            each.get("PartName", "").lstrip("/"): each.get("ContentType", "")
            for each in xml("[Content_Types].xml", ["Types"]).iterchildren("{*}Override")
            if "/glossary/" not in each.get("PartName", "")  # Word's own building blocks
        }
        names = [
            n for kind in _TYPES for n in sorted(types) if kind.search(types[n]) and n in files
        ]
        if not any(_TYPES[0].search(types[name]) for name in names):
            if "word/document.xml" not in files:
                raise PaecError(f"cannot read {path}: it is a zip file, but no Word document")
            names.insert(0, "word/document.xml")
        self.parts = {name: xml(name, _ROOTS) for name in names}
        self.paragraphs = [
            Paragraph(element)
            for root in self.parts.values()
            for element in root.iter(tag_like(root, "p"))
        ]

    def packed(self, changed: set[Element]) -> bytes:
        result = io.BytesIO()
        with zipfile.ZipFile(result, "w") as archive:
            for member, data in self.members.items():
                root = self.parts.get(member.filename)
                if root is not None and root in changed:
                    data = etree.tostring(root.getroottree(), encoding="UTF-8", standalone=True)
                archive.writestr(copy.copy(member), data)
        return result.getvalue()


class DocxDocument:
    """`lines` numbers the paragraphs. A ledger keeps `earlier` whole once a person has saved it."""

    merged = Merged()

    def __init__(
        self,
        path: Path,
        languages: tuple[str, str],
        encoding: str,
        earlier: Path | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self._source, self._languages, self._ledger = _Package(path), languages, ledger
        self._kept: bytes | None = None
        self._reused: dict[int, Translation] = {}
        paragraphs = self._source.paragraphs
        self._prose = [number for number, each in enumerate(paragraphs) if each.is_prose]
        for number in self._prose:
            limits.require_segment(path, number + 1, paragraphs[number].unit.text)
        if ledger and earlier and (target := _Package(earlier)).data != self._source.data:
            self._compare(target, str(earlier), ledger)
        elif ledger and ledger.old and earlier:
            self._compare(self._source, str(earlier), ledger)
        self._due = [] if self._kept else [n for n in self._prose if n not in self._reused]
        self.units = [paragraphs[number].unit for number in self._due]
        self.lines = [number + 1 for number in self._due]

    def filled(self, translations: Sequence[Translation]) -> Filled:
        if self._kept:
            return Filled(self._kept, translations)
        source, changed = self._source, set[Element]()
        results = self._reused | dict(zip(self._due, translations, strict=True))
        for number, translation in results.items():
            if is_change((paragraph := source.paragraphs[number]).unit, translation):
                changed.add(paragraph.element.getroottree().getroot())
        for number, translation in results.items():
            if is_change((paragraph := source.paragraphs[number]).unit, translation):
                paragraph.fill(translation)
        for root in source.parts.values() if changed else ():
            for mark in root.iter(tag_like(root, "lang")):  # for the spelling checker
                if is_language(self._languages[0], mark.get(tag_like(root, "val"), "")):
                    mark.set(tag_like(root, "val"), language_tag(self._languages[1]))
                    changed.add(root)
        data = source.packed(changed) if changed else source.data
        if self._ledger:
            own = digest(source.data)
            self._ledger.entries = [Entry("draft", own, own, digest(data), _FILE)]
            for number, translation in sorted(results.items()):
                paragraph = source.paragraphs[number]
                own, target = (
                    digest(paragraph.unit.text),
                    digest(Paragraph(paragraph.element).unit.text),
                )
                entry = Entry("draft", own, own, target, str(number))
                is_failed = translation.status == "failed"
                self._ledger.entries.append(entry._replace(state="failed") if is_failed else entry)
        return Filled(data, translations)

    def _compare(self, target: _Package, name: str, ledger: Ledger) -> None:
        old, ours = {entry.key: entry for entry in ledger.old}, self._source.paragraphs
        whole = ledger.judge(old.get(_FILE), digest(self._source.data), digest(target.data), _FILE)
        if whole is None:
            if "drafts" not in ledger.refill:
                self._reuse(target, ledger)
            return
        self._kept, ledger.entries = target.data, [whole]
        if whole.is_outdated:
            ledger.outdated.append(1)
        if whole.is_outdated or len(ours) != len(target.paragraphs):
            ledger.entries += [entry for entry in ledger.old if entry.key != _FILE]
            return
        judge = Ledger(accept=ledger.accept).judge
        for number in self._prose:
            unit, text = ours[number].unit, target.paragraphs[number].unit.text
            entry = judge(old.get(str(number)), digest(unit.text), digest(text), str(number))
            if entry:
                ledger.entries.append(entry)
                ledger.learn(entry, Segment(unit.text, text, name, number + 1))
                ledger.drafts |= {unit: number + 1} if entry.is_ours else {}

    def _reuse(self, target: _Package, ledger: Ledger) -> None:
        """The drafts of unchanged paragraphs, unless their tags could be confused."""
        held = {digest(each.unit.text): each.unit for each in target.paragraphs}
        drafts = {e.source: held.get(e.target) for e in ledger.old if e.state == "draft"}
        for number in self._prose:
            unit = self._source.paragraphs[number].unit
            if draft := drafts.get(digest(unit.text)):
                tags = [[each.text[c.start : c.end] for c in each.codes] for each in (unit, draft)]
                if tags[0] == tags[1] and sum(code.opener is None for code in unit.codes) < 2:
                    self._reused[number] = untranslated(draft)
