"""The white space around a node that moves from one file into another."""

import re

from paec_control.formats.positions import LINE_BREAK
from paec_control.formats.resources.tree import Node

# Up to the last blank line.
_DETACHED = re.compile(r".*\n[ \t]*\r?\n", re.DOTALL)


def indentation(node: Node) -> str | None:
    """None unless it begins a line."""
    _, newline, last = node.gap.rpartition("\n")
    if newline and not last.strip():
        return last
    return "" if not node.start else None


def later_gap(node: Node, is_first: bool = False) -> str:
    """That of a sibling after it."""
    if (own := indentation(node)) is not None:
        return ("\r\n" if "\r\n" in node.gap else "\n") + own
    return " " if is_first else node.gap[len(node.gap.rstrip()) :]


def moved_gap(node: Node, beside: Node | None, is_first: bool, has_commas: bool) -> str:
    """For `node` beside one of the other file: with the comments that stand right above it."""
    own, other = indentation(node), indentation(beside) if beside else None
    if own is None or (beside and other is None and has_commas):
        if beside is None:
            return node.gap
        return later_gap(beside, is_first=True) if other is not None or has_commas else "\n"
    detached = _DETACHED.match(node.gap)
    comments = node.gap[detached.end() if detached else 0 :].strip()
    is_spaced = bool(detached) and not is_first
    gap = "\n" * (1 + is_spaced) + own + (f"{comments}\n{own}" if comments else "")
    return shifted(gap, own, own if other is None else other)


def shift(node: Node, old: str, new: str, ending: str, bodies: bool) -> None:
    """From one indentation to another, and to the other file's line ending."""
    for _, each in node.walk():
        each.head, each.tail = (LINE_BREAK.sub(ending, text) for text in (each.head, each.tail))
        if each is not node:
            each.gap = LINE_BREAK.sub(ending, shifted(each.gap, old, new))
        if each.children is not None:
            each.tail = shifted(each.tail, old, new)
        each.body = LINE_BREAK.sub(ending, shifted(each.body, old, new) if bodies else each.body)


def shifted(text: str, old: str, new: str) -> str:
    return text if old == new else re.sub(rf"\n{old}(?![\r\n])", f"\n{new}", text)
