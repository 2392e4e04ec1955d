"""Memory sentences with one number or name changed, on both sides."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paec_control.text.boundaries import JOINING
from paec_control.text.numbers import canonical
from paec_control.types import Segment

# A whole number with up to two decimals, or a capitalised word of three letters or more.
_VALUE = re.compile(
    rf"(?<![.,])(?<!{JOINING})(?:\d+(?:[.,]\d\d?)?|[A-ZÀ-Þ]{JOINING}{{2,}})(?!{JOINING}|[.,]\d)"
)


class Variant(NamedTuple):
    segment: Segment
    old: str
    new: str


def variants_of(segments: Sequence[Segment], seed: int = 0) -> Iterator[Variant]:
    """One for each segment whose translation copies a value that its source has once."""
    generator = random.Random(seed)
    copied = [_copied(segment) for segment in segments]
    names = sorted({value for values in copied for value in values if not value[0].isdigit()})
    for segment, values in zip(segments, copied, strict=True):
        if not values:
            continue
        old = generator.choice(values)
        new = _other_number(old, generator) if old[0].isdigit() else generator.choice(names)
        if new not in segment.source and new not in segment.target:
            source, target = (_replaced(side, old, new) for side in segment[:2])
            yield Variant(Segment(source, target, segment.origin, segment.line), old, new)


def _copied(segment: Segment) -> list[str]:
    source, target = ([*map(canonical, _VALUE.findall(side))] for side in segment[:2])
    return [value for value in source if source.count(value) == target.count(value) == 1]


def _replaced(text: str, old: str, new: str) -> str:
    def replace(match: re.Match[str]) -> str:
        if canonical(match[0]) != old:
            return match[0]
        return new.replace(".", ",") if "," in match[0] else new

    return _VALUE.sub(replace, text)


def _other_number(old: str, generator: random.Random) -> str:
    """Often only a digit apart, which is the hardest to notice."""
    kind, digit = generator.random(), str(generator.randrange(10))
    if "." in old:
        return generator.choice(
            [old.replace(".", "").lstrip("0") or digit, old[:-1] + digit, digit + old[1:]]
        )
    if kind < 0.5 and len(old) > 1:
        return old[:-1] + digit
    if kind < 0.65:
        return old + digit
    digits = min(len(old), 9)
    return str(generator.randrange(10 ** (digits - 1), 10**digits))
