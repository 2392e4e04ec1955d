"""Giving the plurals of a resource file the target language's forms, with the source's texts."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from paec_control.formats.parts import placed, untranslated
from paec_control.formats.resources.layout import later_gap
from paec_control.formats.resources.tree import Node
from paec_control.text.markup.plural_branches import with_repeated_codes
from paec_control.text.plurals import CATEGORIES, target_forms, usual_forms

# i18next's key of one form: files_one, place_ordinal_few.
_SUFFIXED = re.compile(rf"(?P<stem>.+_)(?P<category>{'|'.join(CATEGORIES)})")
_COUNT = re.compile(r"\{\s*count\b|%<count>|%count%")
_OLD_SUFFIX = "_plural"  # i18next before version 21

Group = dict[str, Node]
"""A message's forms, by category."""


def give_forms(parent: Node, languages: tuple[str, str], is_nested: bool) -> None:
    """Of its children. `is_nested` formats mark a plural only by the names of its keys."""
    children, taken = parent.children or [], dict[Node, list[Node]]()
    groups = [("", _texts(parent))] if parent.is_plural else _groups(parent) if is_nested else []
    for stem, group in groups:
        if group:
            forms = _forms(stem, group, languages, keeps_zero=is_nested)
            taken |= _in_place(group, forms, children[0])
    for key, plural in _texts(parent).items() if is_nested else ():
        stem = key.removesuffix(_OLD_SUFFIX)
        if stem != key and (singular := next((c for c in children if c.key == stem), None)):
            group = {"one": singular, "other": plural}
            if singular.text and singular not in taken:
                taken |= _in_place(group, _numbered(group, languages[1]), children[0])
    for child in children:
        if child.message and any(part.kind != "text" for part in child.message.parts):
            unit, origins = with_repeated_codes(child.unit, languages)
            markup = [part for part in child.message.parts if part.kind != "text"]
            parts = placed((markup[n] for n in origins), untranslated(unit))
            child.message = child.message._replace(parts=parts)
    if taken:
        parent.children = [new for child in children for new in taken.get(child, [child])]


def _texts(parent: Node) -> Group:
    return {child.key: child for child in parent.children or () if child.text}


def _groups(parent: Node) -> Iterator[tuple[str, Group]]:
    """Each with what its keys have before the category."""
    texts, groups = _texts(parent), defaultdict[str, Group](dict)
    if len(texts) == len(parent.children or ()) and texts.keys() <= set(CATEGORIES):
        groups[""] = texts
    for key, child in texts.items():
        if found := _SUFFIXED.fullmatch(key):
            groups[found["stem"]][found["category"]] = child
    for stem, group in groups.items():
        if "other" in group and (len(group) > 1 or _COUNT.search(group["other"].text)):
            yield stem, group


def _forms(stem: str, group: Group, languages: tuple[str, str], keeps_zero: bool) -> list[Node]:
    texts = {category: node.text for category, node in group.items()}
    nodes = []
    for form in target_forms(texts, languages, stem.endswith("_ordinal_"), keeps_zero):
        node = group[form.source]
        node = node.renamed(node.head[slice(*node.name)].removesuffix(form.source) + form.category)
        node.key, node.plural, node.is_stand_in = (
            stem + form.category,
            form.plural,
            form.is_stand_in,
        )
        nodes.append(node)
    return nodes


def _numbered(group: Group, language: str) -> list[Node]:
    """`key` and `key_plural` for two forms, and else `key_0`, `key_1` and so on."""
    forms, (singular, plural) = usual_forms(language), group.values()
    if forms.number == 2:
        return [replace(singular, plural=0), replace(plural, plural=1)]
    nodes = []
    for index in range(forms.number):
        node = (
            singular if forms.source(index, singular.text, plural.text) == singular.text else plural
        )
        name = f"{singular.head[slice(*singular.name)]}_{index}"
        nodes.append(replace(node.renamed(name), key=f"{singular.key}_{index}", plural=index))
    return nodes


def _in_place(group: Group, forms: list[Node], first: Node) -> dict[Node, list[Node]]:
    """What takes the place of each old form. `first` is their parent's first child."""
    old = list(group.values())
    if [node.key for node in old] == [node.key for node in forms]:
        return {node: [form] for node, form in zip(old, forms, strict=True)}
    gap = later_gap(old[-1], is_first=old[-1] is first)
    for place, form in enumerate(forms):
        form.gap = gap if place else old[0].gap
    return {node: [] for node in old} | {old[0]: forms}
