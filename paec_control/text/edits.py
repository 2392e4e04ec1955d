"""Replacing spans of a text."""

from collections.abc import Sequence

Edit = tuple[int, int, str]
"""A span's start and end, and what takes its place."""


def replaced(text: str, edits: Sequence[Edit]) -> str:
    """`text` with each edit made. They are in order."""
    parts, position = [], 0
    for start, end, replacement in edits:
        parts += [text[position:start], replacement]
        position = end
    return "".join([*parts, text[position:]])
