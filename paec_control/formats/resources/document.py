"""Translating a resource file: into a copy of it, or into the target file that is there."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from paec_control.errors import PaecError
from paec_control.formats.document import Filled, Merged, require_language
from paec_control.formats.ledger import Entry, Ledger, digest
from paec_control.formats.parts import failed, is_change, placed
from paec_control.formats.positions import LINE_BREAK, Lines
from paec_control.formats.resources.files import make_template, parsed, read_resources
from paec_control.formats.resources.layout import indentation, moved_gap, shift, shifted
from paec_control.formats.resources.tree import Node, path_of
from paec_control.types import Segment, Translation, Unit


class _Gap(NamedTuple):
    path: str
    source: Node
    node: Node
    """In the output."""
    indentations: tuple[str, str]
    """Of the source's file and the output, at that depth."""


class ResourceDocument:
    """`units` has each message that `earlier` lacks or has empty, and those that `ledger` finds
    due. Every other byte of `earlier` stays."""

    def __init__(
        self,
        path: Path,
        languages: tuple[str, str],
        encoding: str,
        earlier: Path | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self._path, self._languages, self._ledger = earlier or path, languages, ledger or Ledger()
        source = target = read_resources(path, languages, encoding)
        require_language(path, (source.language, None), languages)
        if earlier:
            target = read_resources(earlier, languages, encoding, source.syntax)
            # A file that begins as a copy of the source has no translations yet.
            if not target.text.strip() or (target.text == source.text and not self._ledger.old):
                target = source
            else:
                require_language(earlier, (None, target.language), languages)
        self._target, self._ending = target, Lines(target.text).ending
        self._is_ascii = source.syntax.is_ascii and (source.text + target.text).isascii()
        self._old = {entry.key: entry for entry in self._ledger.old}
        self._gaps: list[_Gap] = []
        self._kept, self._root = 0, target.root
        template = make_template(source, languages)
        if target is not source:
            self._merge(template, self._root, "")
        else:
            if ledger:
                _drop_shared(template)
            self._add_gaps(template, "", ("", ""))
        self.units: list[Unit] = [gap.source.unit for gap in self._gaps]
        self.lines = [gap.source.line for gap in self._gaps]
        self.merged = Merged(self._kept)

    def filled(self, translations: Sequence[Translation]) -> Filled:
        """A message that failed keeps its source. The result is read again, as a check."""
        results = list(translations)
        data, found = self._written(results)
        wrong = [
            index
            for index, (gap, unit, result) in enumerate(
                zip(self._gaps, self.units, results, strict=True)
            )
            if is_change(unit, result) and _letters(found.get(gap.path)) != _letters(result.text)
        ]
        for index in wrong:
            results[index] = failed(self.units[index], results[index], "the file cannot hold it")
        if wrong:
            data, found = self._written(results)
        for gap, result in zip(self._gaps, results, strict=True):
            if gap.path not in found:
                raise self._cannot_merge(f"{gap.path} would not be found in it")
            source, target = digest(gap.source.text), digest(found[gap.path])
            entry = Entry("draft", source, source, target, gap.path)
            self._ledger.entries.append(
                entry._replace(state="failed") if result.status == "failed" else entry
            )
        self._ledger.entries.sort(key=lambda entry: entry.key)
        return Filled(data, results)

    def _written(self, translations: Sequence[Translation]) -> tuple[bytes, dict[str, str]]:
        """With the text of each message in it."""
        syntax = self._target.syntax
        for gap, unit, translation in zip(self._gaps, self.units, translations, strict=True):
            message, body = gap.source.message, gap.source.body
            assert message
            if is_change(unit, translation):
                body = message.write(placed(message.parts, translation))
            body = shifted(body, *gap.indentations) if syntax.is_indented else body
            gap.node.body = LINE_BREAK.sub(self._ending, body)
        text = self._root.joined()
        if self._is_ascii:
            text = text.encode("ascii", syntax.errors).decode()
        data = self._target.file.encoded(text, syntax.errors)
        if text == self._target.text and not self._gaps:
            return data, {}
        try:
            root = parsed(text, self._path, syntax, self._languages)
        except PaecError as error:
            raise self._cannot_merge(str(error).rpartition(": ")[2]) from None
        return data, {path: node.text for path, node in root.walk() if node.message}

    def _cannot_merge(self, reason: str) -> PaecError:
        return PaecError(
            f"{self._path} is laid out too differently from its source to take new messages "
            f"({reason}); it is unchanged"
        )

    def _add_gaps(self, node: Node, path: str, indentations: tuple[str, str]) -> None:
        """For a node of the template that has gone into the output."""
        for own, each in node.walk(path):
            if each.text:
                self._gaps.append(_Gap(own, copy.copy(each), each, indentations))

    def _merge(self, template: Node, parent: Node, path: str) -> None:
        wanted = {path_of(path, child): child for child in template.children or ()}
        for place, child in reversed(list(enumerate(parent.children or ()))):
            own = path_of(path, child)
            is_gone = own not in wanted or wanted[own].is_shared
            if is_gone and not child.language and self._is_dropped(child, own):
                parent.remove(place)
        if not parent.children and any(node.text for _, node in template.walk()):
            if template.key or template.has_commas or parent.head.endswith("/>"):
                parent.head, parent.tail = template.head, template.tail
                shift(parent, "", "", self._ending, bodies=False)
            parent.children, parent.has_commas = [], template.has_commas
        children = parent.children or []
        present = {path_of(path, child): child for child in children}
        is_new, first = not children, children[0] if children else None
        # New nodes follow the last one before them that both files have.
        following: dict[Node | None, list[Node]] = {}
        anchor = None if not first or (first.gap.isspace() and "\n" in first.gap) else first
        for own, source in wanted.items():
            node = present.get(own)
            beside = node or anchor or first
            ours, theirs = indentation(source), indentation(beside) if beside else None
            indentations = (ours, theirs) if ours is not None and theirs is not None else ("", "")
            if node:
                anchor = node
                if not source.is_shared:
                    self._merge_node(source, node, own, indentations)
            elif any(each.text for _, each in source.walk()) or (
                (template.is_list or is_new) and not source.is_shared
            ):
                is_first = source is template.children[0] if template.children else False
                gap = moved_gap(source, beside, is_first, parent.has_commas)
                source.gap, source.comma = LINE_BREAK.sub(self._ending, gap), ","
                self._take(source, source, own, indentations)
                following.setdefault(anchor, []).append(source)
        if following:
            parent.children = following.get(None, [])
            parent.children += [n for child in children for n in (child, *following.get(child, ()))]
            if is_new and not parent.head:  # nothing but comments may have been there
                comments, parent.tail = parent.tail.rstrip(), self._ending
                gap = parent.children[0].gap
                parent.children[0].gap = comments + gap if comments else gap.lstrip("\r\n")

    def _merge_node(self, source: Node, node: Node, path: str, shifts: tuple[str, str]) -> None:
        if not any(each.text for _, each in source.walk()):
            if source.children is None and not source.language and self._is_dropped(node, path):
                self._take(source, node, path, shifts)
        elif source.children is not None and node.children is not None:
            self._merge(source, node, path)
        elif node.message and not node.text:
            self._take(source, node, path, shifts)
        elif source.text and node.text:
            self._merge_message(source, node, path, shifts)
        elif self._is_dropped(node, path):  # a text has become a group, or the reverse
            self._take(source, node, path, shifts)

    def _merge_message(self, source: Node, node: Node, path: str, shifts: tuple[str, str]) -> None:
        ledger = self._ledger
        entry = ledger.judge(self._old.get(path), digest(source.text), digest(node.text), path)
        if entry is None:
            self._gaps.append(_Gap(path, source, node, shifts))
            return
        ledger.entries.append(entry)
        self._kept += not entry.is_ours
        if entry.is_ours:
            ledger.drafts[source.unit] = node.line
        elif entry.is_outdated:
            ledger.outdated.append(node.line)
        elif not source.is_stand_in:
            segment = Segment(source.text, node.text, str(self._path), node.line)
            ledger.learn(entry, segment._replace(plural=source.plural))

    def _take(self, source: Node, node: Node, path: str, shifts: tuple[str, str]) -> None:
        """Put `source` in the place of `node`, to be translated there."""
        vars(node).update(vars(source), gap=node.gap, comma=node.comma)
        self._add_gaps(node, path, shifts)
        shift(node, *shifts, self._ending, self._target.syntax.is_indented)

    def _is_dropped(self, node: Node, path: str) -> bool:
        """For what the source has no longer. It goes if no person's text is in it, and else loses
        only its drafts."""
        ledger = self._ledger
        if node.text and (old := self._old.get(path)):
            is_same = old.target == digest(node.text)
            is_replaced = "outdated" in ledger.refill and old.state != "unpaired"
            if is_same and (old.is_ours or (is_replaced and not ledger.accept)):
                return True
            if not ledger.accept:
                state = old.state if is_same else "unpaired"
                ledger.entries.append(old._replace(state=state, seen="", target=digest(node.text)))
                ledger.outdated.append(node.line)
        children = node.children or []
        had_text = any(each.text for child in children for _, each in child.walk())
        for place, child in reversed(list(enumerate(children))):
            if self._is_dropped(child, path_of(path, child)):
                node.remove(place)
        return had_text and not any(each.text for _, each in node.walk())


def _drop_shared(root: Node) -> None:
    for place, child in reversed(list(enumerate(root.children or ()))):
        if child.is_shared:
            root.remove(place)


def _letters(text: str | None) -> str:
    return re.sub(r"\W", "", text or "")
