"""Stored translations for sources that differ from the memory's only in numbers and names."""

import hashlib
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from paec_control.store.keying import CHUNK_SEGMENTS
from paec_control.store.store import Store
from paec_control.text.normalising import normalise

_RUN = re.compile(r"(\d+|[^\W\d_]+)")
_MOST_NAMES = 2
_FEWEST_KEPT_WORDS = 2  # or a short title would count as a name
_MOST_CANDIDATES = 64


class Adapted(NamedTuple):
    text: str
    names: dict[str, str]
    """Each old name that was replaced, and its new one."""

    def fits(self, translation: str) -> bool:
        """Whether that has each new name as it is."""
        return all(holds(translation, name) for name in self.names.values())


class Templates:
    def __init__(self, store: Store) -> None:
        self._segments = store.segments
        self._table = store.derived("templates", self._make)

    def adapted(self, source: str) -> Adapted | None:
        """Of the stored translations that can be adapted, the newest with the fewest new names."""
        keys, key = self._table["keys"], _key(source)
        numbers = self._table["segments"][keys.searchsorted(key) : keys.searchsorted(key, "right")]
        stored = map(self._segments.segment, numbers[::-1][:_MOST_CANDIDATES].tolist())
        # Binarised data may have lost pieces, and then the text is not whole.
        whole = (s for s in stored if "<unk>" not in f"{s.source_pieces} {s.target_pieces}".split())
        found = (
            adapt(source, normalise(s.source), " ".join(s.target.strip().splitlines()))
            for s in whole
        )
        return min(filter(None, found), key=lambda adapted: len(adapted.names), default=None)

    def _make(self) -> dict[str, np.ndarray]:
        chunks = self._segments.chunks(CHUNK_SEGMENTS)
        rows = [(_key(normalise(s.source)), number) for chunk in chunks for number, s in chunk]
        keys, segments = np.array(sorted(rows), np.int64).T.copy()
        return {"keys": keys, "segments": segments}


def adapt(source: str, old_source: str, old_target: str) -> Adapted | None:
    """`old_target` with the values of `source`; None unless each has one sure place in it."""
    if _shape(source) != _shape(old_source):
        return None
    pairs = list(zip(_RUN.findall(old_source), _RUN.findall(source), strict=True))
    parts = _RUN.split(old_target)  # runs at odd places
    changed = {old: new for old, new in pairs if old != new}
    names = {old: new for old, new in changed.items() if not old.isdecimal()}
    kept = sum(old == new and not old.isdecimal() for old, new in pairs)
    if len(names) > _MOST_NAMES or (names and kept < _FEWEST_KEPT_WORDS):
        return None
    numbers = [pair for pair in pairs if pair[0].isdecimal()]
    places = [place for place in range(1, len(parts), 2) if parts[place].isdecimal()]
    if [parts[place] for place in places] == [old for old, _ in numbers]:
        for place, (_, new) in zip(
            places, numbers, strict=True
        ):  # the same order tells twins apart
            parts[place] = new
        changed = names
    elif not {parts[place] for place in places} <= {old for old, _ in numbers}:
        return (
            None  # a number of the translation's own, such as a converted unit, may depend on them
        )
    counts = Counter(pairs)
    if any(parts[1::2].count(old) != counts[old, new] for old, new in changed.items()):
        return None
    if any(changed.get(old, new) != new for old, new in pairs):  # twins that part ways
        return None
    parts[1::2] = [changed.get(run, run) for run in parts[1::2]]
    return Adapted("".join(parts), names)


def holds(text: str, word: str) -> bool:
    return word in _RUN.findall(text)


def _shape(text: str) -> list[str]:
    return [
        "0" if part.isdecimal() else "A" if place % 2 and part[0].isupper() else part
        for place, part in enumerate(_RUN.split(text))
    ]


def _key(text: str) -> int:
    digest = hashlib.blake2b("".join(_shape(text)).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
