"""Placeholders that take their arguments in order, and numbering them so that they may move."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from paec_control.text.markup import icu, lightweight
from paec_control.text.markup.marks import Mark, find_marks
from paec_control.text.markup.patterns import ADDRESS, ENTITY, PRINTF, TAG
from paec_control.types import Numbering

# An unnumbered directive that takes exactly one argument, or a variable of Apple's plural files.
_PRINTF = re.compile(r"%[-+#0']*\d*(?:\.\d*)?(?:[hlLqjzt]{0,2}[diouxXeEfFgGaAcsp@]|<PRI\w+>|@\w+@)")
# {} and {:>8}
_BRACES = re.compile(r"\{(?::[^{}]*)?\}")
# A placeholder that names its argument, and so may be used any number of times.
_NAMED = re.compile(r"%\([\w. -]+\)\S+|\{\w+\}")
# In a tag or an address: a placeholder, though not an escape such as %20, or a tag's id.
_PLACEHOLDER_INSIDE = re.compile(r"%(?![0-9A-F]{2})[\w$()]{1,40}|\{[^{}]{0,80}\}|\$\w+|\bid=\S+")


def numbered(marks: Sequence[Mark], numbering: Numbering | None) -> dict[Mark, str]:
    """Each positional mark as %2$s or {1}. Empty unless the format lets them all be numbered."""
    positional = [mark for mark in marks if mark.positional]
    if any(mark.is_code for mark in positional):  # the file's writer copies these as they are
        return {}
    if all(_PRINTF.fullmatch(mark.text) for mark in positional):
        # Only Apple's formats have %@, and they all take numbers.
        if numbering == "printf" or any(mark.text.endswith("@") for mark in positional):
            return {mark: f"%{n}${mark.text[1:]}" for n, mark in enumerate(positional, 1)}
    elif numbering == "braces" and all(_BRACES.fullmatch(mark.text) for mark in positional):
        return {mark: f"{{{n}{mark.text[1:]}" for n, mark in enumerate(positional)}
    return {}


def same_arguments(source: str, translation: str, plural: bool) -> bool:
    """Whether the markup differs only as a translator may rightly change it: in entities,
    addresses and attributes, in lightweight markup, in numbering placeholders to reorder them, in
    how often it uses a named one, in the placeholders of a `plural` form, and in the branches of an
    ICU message."""
    if loses_all_words(source, translation):
        return False
    keeps_names = plural or _names(source) <= _names(translation)
    return keeps_names and _essentials(source, plural) == _essentials(translation, plural)


def loses_all_words(source: str, translation: str) -> bool:
    """Whether it has only the tags of its source, as editors prepare an untranslated segment."""
    return not TAG.sub("", translation).strip() and any(map(str.isalpha, TAG.sub("", source)))


def _names(text: str) -> set[str]:
    """Its :name placeholders. Their case only chooses that of the value."""
    return {mark.text.lower() for mark in find_marks(text) if lightweight.is_name(mark.text)}


def _essentials(text: str, plural: bool) -> Counter[str]:
    numbers, found = itertools.count(1), Counter[str]()
    for mark in find_marks(text, with_lightweight=False):
        if mark.kind == "break" and mark.text[0] in "{}":
            found.update("".join(head[0].split()) for head in icu.HEAD.finditer(mark.text))
        elif (
            mark.text in ("%%", icu.NUMBER)
            or ENTITY.fullmatch(mark.text)
            or (plural and mark.text[0] in "%{")
        ):
            continue
        elif ADDRESS.fullmatch(mark.text) or TAG.fullmatch(mark.text):
            name = re.match(r"[<\[]/?\w*|", mark.text)  # a tag's; an address has none
            found[f"{name and name[0]} {_PLACEHOLDER_INSIDE.findall(mark.text)} {mark.kind}"] += 1
        elif _BRACES.fullmatch(mark.text):
            found[f"{{{next(numbers) - 1}{mark.text[1:]} {mark.kind}"] += 1
        else:
            printf = PRINTF.match(mark.text)
            is_unnumbered = printf and not printf["argument"] and mark.positional
            number = f"%{next(numbers)}$" if is_unnumbered else mark.text[0]
            key = f"{number}{mark.text[1:]} {mark.kind}"
            found[key] = 1 if _NAMED.fullmatch(mark.text) else found[key] + 1
    return Counter(set(found)) if icu.HEAD.search(text) else found
