"""Xcode's string catalogs, which hold every language in one file."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from paec_control.errors import PaecError, require_decoded
from paec_control.formats.charsets import Text
from paec_control.formats.document import Filled, Merged, require_language
from paec_control.formats.ledger import Ledger
from paec_control.formats.limits import require_segment
from paec_control.formats.parts import Part, placed, unit_of
from paec_control.formats.positions import LINE_BREAK
from paec_control.formats.resources.json_messages import load
from paec_control.formats.resources.tree import DEEPEST, Cutter
from paec_control.formats.tally import UNREVIEWED, UNTRANSLATED, Tally
from paec_control.languages import is_language, language_tag, match_language, region_of
from paec_control.text.plurals import Form, target_forms
from paec_control.types import Segment, Translation, Unit

Tree = dict[str, Any]
_ARGUMENT = "%arg"  # the number, inside a substitution
_SHOWN_ARGUMENT = "%lld"
# A key of "strings", as Xcode indents it.
_KEY = re.compile(r'^(?: {4}|\t\t)("(?>(?:[^"\\]|\\.)*)")\s*:', re.MULTILINE)


class _Slot(NamedTuple):
    """One text of a localization."""

    path: tuple[str, ...]
    source: str
    plural: int | None = None
    is_stand_in: bool = False

    @property
    def parts(self) -> list[Part]:
        pieces = re.split(f"({_ARGUMENT})", self.source)
        return [
            Part("word", _SHOWN_ARGUMENT, piece) if place % 2 else Part("text", piece)
            for place, piece in enumerate(pieces)
        ]

    @property
    def unit(self) -> Unit:
        return unit_of(self.parts, self.plural, "printf")


class _Catalog:
    def __init__(self, path: Path, encoding: str) -> None:
        self.file = Text(path, encoding)
        self.text = self.file.whole()
        self.cutter = Cutter(self.text, str(path))
        self.content = load(self.text, self.cutter)
        if (
            not _is_well_formed(self.content)
            or not {"strings", "sourceLanguage"} <= self.content.keys()
        ):
            raise PaecError(f'{path} is no string catalog, with "sourceLanguage" and "strings"')
        require_decoded(str(path), json.dumps(self.content, ensure_ascii=False))
        self.strings: dict[str, Tree] = self.content["strings"]
        self.source_language: str = self.content["sourceLanguage"]
        self.languages = sorted(
            {code for e in self.strings.values() for code in e.get("localizations", {})}
        )
        found = _KEY.finditer(self.text)
        self._lines = {json.loads(key[1]): self.cutter.lines.number(key.start()) for key in found}

    def line(self, key: str) -> int:
        return self._lines.get(key, 1)

    def source(self, key: str) -> Tree:
        """Where there is no text for the source language, the key is the text."""
        own = self.strings[key].get("localizations", {}).get(self.source_language)
        return own or {"stringUnit": {"value": key}}

    def written(self) -> bytes:
        """As Xcode writes it, unless the file is laid out otherwise."""
        if self.content == json.loads(self.text):
            return self.file.encoded(self.text)
        layout = re.match(r'\s*\{\s*?\n([ \t]+)"[^"]*"( ?: ?)', self.text)
        indentation, colon = layout.groups() if layout else ("  ", " : ")
        text = json.dumps(
            self.content, ensure_ascii=False, indent=indentation, separators=(",", colon)
        )
        if colon == " : ":
            text = re.sub(r"^(\s*)(.*) : \{\}(,?)$", r"\1\2 : {\n\n\1}\3", text, flags=re.MULTILINE)
        text += self.text[len(self.text.rstrip()) :]
        return self.file.encoded(LINE_BREAK.sub(self.cutter.lines.ending, text))


def read_xcstrings(
    path: Path, languages: tuple[str, str], encoding: str = "utf-8"
) -> Iterator[Segment]:
    catalog, tally = _Catalog(path, encoding), Tally(path, languages)
    codes = list(dict.fromkeys([catalog.source_language, *catalog.languages]))
    for key, entry in catalog.strings.items():
        if not (sides := tally.sides(codes)):
            continue
        source, target = (entry.get("localizations", {}).get(codes[side], {}) for side in sides)
        if entry.get("shouldTranslate") is False:
            tally.skip("not for translation")
            continue
        for slot in _slots(source if sides[0] else catalog.source(key), target, languages):
            found = _at(target, slot.path)
            if slot.is_stand_in:
                continue
            if not found.get("value"):
                tally.skip(UNTRANSLATED)
            elif found.get("state") != "translated":
                tally.skip(UNREVIEWED)
            else:
                text = found["value"].replace(_ARGUMENT, _SHOWN_ARGUMENT)
                yield tally.segment(catalog.line(key), slot.unit.text, text, plural=slot.plural)
    tally.report()


class XcstringsDocument:
    """`units` has each text that the target language lacks. Every language of `earlier` stays."""

    def __init__(
        self,
        path: Path,
        languages: tuple[str, str],
        encoding: str,
        earlier: Path | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self._catalog = catalog = _Catalog(path, encoding)
        require_language(path, (catalog.source_language, None), languages)
        self._ledger, old = ledger, _Catalog(earlier, encoding) if earlier else None
        tag = language_tag(languages[1])
        codes = catalog.languages + (old.languages if old else [])
        # Another region is another localization, and may not take this one's translations.
        self._code = match_language(tag, (c for c in codes if _is_spelling(tag, c))) or tag
        self.merged = self._merge(old) if old else Merged()
        self._gaps: list[tuple[str, _Slot]] = []
        for key, entry in catalog.strings.items():
            if entry.get("shouldTranslate") is False or entry.get("extractionState") == "stale":
                continue
            target = entry.get("localizations", {}).get(self._code, {})
            for slot in _slots(catalog.source(key), target, languages):
                found, line = _at(target, slot.path), catalog.line(key)
                value = found.get("value", "")
                if found.get("state") == "new" and value == slot.source:
                    value = ""
                if value and found.get("state") == "translated":
                    continue
                name = "/".join([key, *slot.path[:-1]])
                if ledger.is_due([slot.unit], [value], line, key=name) if ledger else not value:
                    require_segment(path, line, slot.source)
                    self._gaps.append((key, slot))
        self.units = [slot.unit for _, slot in self._gaps]
        self.lines = [catalog.line(key) for key, _ in self._gaps]

    def filled(self, translations: Sequence[Translation]) -> Filled:
        """A text that failed keeps its source, as new."""
        for (key, slot), translation in zip(self._gaps, translations, strict=True):
            value = "".join(part.native or part.shown for part in placed(slot.parts, translation))
            has_failed = translation.status == "failed"
            holder = _member(_member(self._catalog.strings[key], "localizations"), self._code)
            source = self._catalog.source(key)
            for name in slot.path:
                holder = _member(holder, name)
                source = _at(source, [name if name in source else "other"])
                for setting in {"argNum", "formatSpecifier"} & source.keys() - holder.keys():
                    _member(holder, setting, source[setting])
            holder.update(state="new" if has_failed else "needs_review")
            holder.update(value=slot.source if has_failed else value)
            if self._ledger:
                name = "/".join([key, *slot.path[:-1]])
                self._ledger.wrote([slot.unit], [] if has_failed else [value], name)
        return Filled(self._catalog.written(), translations)

    def _merge(self, old: _Catalog) -> Merged:
        catalog, kept, conflicts = self._catalog, 0, []
        for key, entry in old.strings.items():
            theirs = entry.get("localizations", {})
            others = {code: tree for code, tree in theirs.items() if code != old.source_language}
            if key not in catalog.strings:
                if others:
                    _member(
                        catalog.strings,
                        key,
                        dict(sorted((entry | {"extractionState": "stale"}).items())),
                    )
                continue
            for code, tree in others.items():
                ours = _member(catalog.strings[key], "localizations")
                if code == self._code:
                    kept += ours.get(code) != tree
                    conflicts += [catalog.line(key)] if ours.get(code, tree) != tree else []
                _member(ours, code)
                ours[code] = tree
        return Merged(kept, conflicts)


def _is_spelling(tag: str, code: str) -> bool:
    return is_language(tag, code) and region_of(tag) == region_of(code)


def _slots(
    source: Tree, target: Tree, languages: tuple[str, str], path: tuple[str, ...] = ()
) -> Iterator[_Slot]:
    """Where a translator has chosen to vary a text otherwise than the source does, none."""
    kinds = [
        {*each.get("variations", ()), *each.keys() & {"substitutions"}} for each in (source, target)
    ]
    if kinds[0] != kinds[1] and (kinds[1] or target.get("stringUnit", {}).get("value")):
        return
    if (value := source.get("stringUnit", {}).get("value", "")).strip():
        yield _Slot((*path, "stringUnit"), value)
    for name, tree in source.get("substitutions", {}).items():
        own = "substitutions", name
        yield from _slots(tree, _at(target, own), languages, (*path, *own))
    for kind, variants in source.get("variations", {}).items():
        forms = [Form(name, name) for name in variants]
        if kind == "plural" and variants:
            texts = {name: _at(t, ["stringUnit"]).get("value", "") for name, t in variants.items()}
            forms = target_forms(texts, languages, keeps_zero=True)
        for form in forms:
            inner = "variations", kind, form.category
            for slot in _slots(variants[form.source], _at(target, inner), languages, path + inner):
                is_plain = slot.plural is None
                yield (
                    slot._replace(plural=form.plural, is_stand_in=form.is_stand_in)
                    if is_plain
                    else slot
                )


def _at(tree: Tree, path: Sequence[str]) -> Tree:
    for name in path:
        tree = tree.get(name, {})
    return tree


def _member(tree: Tree, key: str, value: Any = None) -> Tree:
    """That under `key`. A new one goes to its place in the alphabet, as Xcode would put it."""
    if key not in tree:
        later = [name for name in tree if name.lower() > key.lower()]
        names = list(tree)[list(tree).index(later[0]) :] if later else []
        tree[key] = {} if value is None else value
        tree.update({name: tree.pop(name) for name in names})
    return tree[key]


def _is_well_formed(tree: Any, depth: int = 0, has_names: bool = False) -> bool:
    """Whether objects and strings are where they are expected. With `has_names`, the keys are
    the user's own, and each holds an object."""
    if not isinstance(tree, dict) or depth > DEEPEST:
        return False
    for key, value in tree.items():
        if has_names or key == "stringUnit":
            is_right = _is_well_formed(value, depth + 1)
        elif key == "variations":
            is_right = isinstance(value, dict) and all(
                _is_well_formed(v, depth + 2, True) for v in value.values()
            )
        elif key in ("strings", "localizations", "substitutions"):
            is_right = _is_well_formed(value, depth + 1, has_names=True)
        else:
            is_right = key not in ("value", "state", "sourceLanguage") or isinstance(value, str)
        if not is_right:
            return False
    return True
