"""Finding the stored sources that differ from a new one only in numbers and names."""

import functools
import re

import numpy as np

from paec_control.store.derived import Arrays
from paec_control.store.keys import CHUNK_SEGMENTS
from paec_control.store.store import Store
from paec_control.text.normal_forms import match_form, normalise, one_line, text_hash
from paec_control.text.substitution import Adapted, adapt, template_of

_MOST_CANDIDATES = 64
_SPACED_NUMBER = re.compile("0(?: 0)+")  # as 1 000 is, word by word
_template_of_word = functools.lru_cache(1 << 16)(template_of)


class Templates:
    def __init__(self, store: Store) -> None:
        self._segments = store.segments
        self._languages = store.manifest.model.languages
        self._table = store.derived("value-templates-2", self._extend)

    def adapted(
        self, source: str, context: str | None = None, plural: int | None = None
    ) -> Adapted | None:
        """Of the stored translations that can be adapted, the newest with the fewest new names."""
        keys, key = self._table["keys"], _key(source)
        numbers = self._table["segments"][keys.searchsorted(key) : keys.searchsorted(key, "right")]
        stored = filter(None, map(self._segments.find, numbers[::-1][:_MOST_CANDIDATES].tolist()))
        found = (
            adapted._replace(segment=match[0])
            for old in dict.fromkeys(normalise(segment.source) for segment in stored)
            if (match := self._segments.match(old, context, plural))
            and (adapted := adapt(source, old, one_line(match[1].target), self._languages))
        )
        return min(found, key=lambda adapted: len(adapted.names), default=None)

    def _extend(self, known: Arrays | None, after: int, last: int) -> Arrays:
        chunks = self._segments.chunks(CHUNK_SEGMENTS, after, last)
        rows = ((_key(s.source), number) for chunk in chunks for number, s in chunk)
        keys, segments = np.fromiter(rows, np.dtype((np.int64, 2))).T
        if known:
            keys, segments = np.append(known["keys"], keys), np.append(known["segments"], segments)
        order = keys.argsort(kind="stable")
        return {"keys": keys[order], "segments": segments[order]}


def _key(text: str) -> int:
    """Equal for texts with one template. It is made word by word, since most words come again."""
    template = " ".join(map(_template_of_word, match_form(text).split()))
    return text_hash(_SPACED_NUMBER.sub("0", template))
