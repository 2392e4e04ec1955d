"""What is learned from the memory as a whole: the adapter, and the alignments of its tokens.

Some segments are left out, the *fold*. To the model they are new text, so `auto` can be fitted on
them, and the risk model too. They are still found as neighbours.
"""

import math
from typing import NamedTuple

import numpy as np

from paec_control.controllers.auto import model_kernels
from paec_control.controllers.auto.adapter import Adapter, fit_adapter
from paec_control.controllers.auto.alignment import strongest_links
from paec_control.controllers.auto.lexicon import Lexicon
from paec_control.store.derived import Arrays
from paec_control.store.fitted import LEARNED, fitted
from paec_control.store.holdout import USUAL_SEGMENTS
from paec_control.store.store import Store

FEWEST_ENTRIES = 8000
_MOST_CLASSES, _MOST_ALIGNED = 6144, 50_000
_FOLD_TOKENS = 5000, 24_000  # a tenth of the memory, within these, and never over a quarter


class Tables(NamedTuple):
    """As the kernels take them. Class 0 stands for all rare tokens, and has no links."""

    classes: np.ndarray
    """By token."""
    tokens: np.ndarray
    """By class."""
    link_forms: np.ndarray
    link_strengths: np.ndarray
    translated: np.ndarray
    """By source form: its strongest link, or 0."""
    learned: np.ndarray
    """By segment id."""
    witnesses: np.ndarray
    """By class: the newest entries that hold it and may be found, and −1 for none."""


class MemoryModel:
    def __init__(self, store: Store, lexicon: Lexicon, refit: bool = False) -> None:
        arrays = fitted(store, "memory-model", lambda: _fit(store, lexicon), refit)
        self.adapter = Adapter(arrays)
        self._entries = store.shard.entries.view(np.int32).reshape(-1, 3)
        tokens, forms, strengths = arrays["tokens"], arrays["forms"], arrays["strengths"]
        classes = np.zeros(len(lexicon.target_forms), np.int32)
        classes[tokens[1:]] = np.arange(1, len(tokens))
        translated = np.zeros(len(lexicon.rarity), np.float32)
        np.maximum.at(translated, forms[forms >= 0], strengths[forms >= 0])
        ids = np.arange(len(lexicon.starts))
        learned = np.isin(ids, arrays[LEARNED])
        self._tables = Tables(classes, tokens, forms, strengths, translated, learned, forms[:0])
        self.tables = self.among(np.setdiff1d(ids, store.segments.tombstones()))

    def among(self, segments: np.ndarray) -> Tables:
        """The tables, were these the only segments that can be found."""
        tables = self._tables
        visible = np.isin(np.arange(len(tables.learned)), segments)
        witnesses = model_kernels.witnesses(
            self._entries, tables.classes, len(tables.tokens), visible
        )
        return tables._replace(witnesses=witnesses)


def has_memory_model(store: Store) -> bool:
    return (
        not store.manifest.lazy and len(store.shard) - store.tombstoned_entries() >= FEWEST_ENTRIES
    )


def fold_size(store: Store) -> int:
    """The fold is the first so many of the store's `sample`, and so includes the usual hold-out."""
    entries, segments = len(store.shard), store.manifest.segments
    tokens = min(max(entries / 10, _FOLD_TOKENS[0]), _FOLD_TOKENS[1], entries / 4)
    return max(math.ceil(segments * tokens / entries), min(USUAL_SEGMENTS, segments // 10))


def _fit(store: Store, lexicon: Lexicon) -> Arrays:
    fold = [store.segments.duplicates_of(s) for _, s in store.segments.sample(fold_size(store))]
    owners, held = store.shard.entries["segment"], store.shard.entries["token"]
    is_live = ~np.isin(owners, store.segments.tombstones())
    rows = np.flatnonzero(is_live & ~np.isin(owners, np.concatenate(fold)))
    if len(rows) < FEWEST_ENTRIES // 8:  # nearly every segment is a duplicate of one in the fold
        rows = np.flatnonzero(is_live)
    counts = np.bincount(held[rows])
    commonest = np.argsort(-counts, kind="stable")[: _MOST_CLASSES - 1]
    tokens = np.array([-1, *commonest[counts[commonest] > 1]], np.int32)
    classes = np.zeros(len(counts), np.int32)
    classes[tokens[1:]] = np.arange(1, len(tokens))
    truth = classes[held[rows]]
    learned, starts, lengths = np.unique(owners[rows], return_index=True, return_counts=True)
    segments = (  # without their end marks
        (lexicon.source(learned[i]), truth[starts[i] : starts[i] + lengths[i] - 1])
        for i in np.random.default_rng(0).permutation(len(learned))[:_MOST_ALIGNED]
    )
    forms, strengths = strongest_links(segments, len(tokens))
    forms[0], strengths[0] = -1, 0
    arrays = {"tokens": tokens, "forms": forms, "strengths": strengths, LEARNED: learned}
    return arrays | fit_adapter(store.shard, rows, truth, store.device)
