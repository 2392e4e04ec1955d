"""Memory sentences with one number or name changed, on both sides."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paec_control.formats.segment import Segment

_VALUE = re.compile(r"(?<![\w.,])(?:\d+|[A-ZÀ-Þ]\w{2,})(?![\w]|[.,]\d)")


class Variant(NamedTuple):
    segment: Segment
    old: str
    new: str


def variants_of(segments: Sequence[Segment], seed: int = 0) -> Iterator[Variant]:
    """One for each segment whose translation copies a value that its source has once."""
    generator = random.Random(seed)
    copied = [_copied(segment) for segment in segments]
    names = sorted({value for values in copied for value in values if not value.isdigit()})
    for segment, values in zip(segments, copied, strict=True):
        if not values:
            continue
        old = generator.choice(values)
        new = _other_number(old, generator) if old.isdigit() else generator.choice(names)
        if new not in segment.source and new not in segment.target:
            source, target = (_replaced(side, old, new) for side in segment[:2])
            yield Variant(Segment(source, target, segment.origin, segment.line), old, new)


def _copied(segment: Segment) -> list[str]:
    source, target = (_VALUE.findall(side) for side in segment[:2])
    return [value for value in source if source.count(value) == target.count(value) == 1]


def _replaced(text: str, old: str, new: str) -> str:
    return _VALUE.sub(lambda match: new if match[0] == old else match[0], text)


def _other_number(old: str, generator: random.Random) -> str:
    """Often only a digit apart, which is the hardest to notice."""
    kind, digit = generator.random(), str(generator.randrange(10))
    if kind < 0.5 and len(old) > 1:
        return old[:-1] + digit
    if kind < 0.65:
        return old + digit
    digits = min(len(old), 9)
    return str(generator.randrange(10 ** (digits - 1), 10**digits))
