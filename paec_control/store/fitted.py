"""Caches that are fitted on a store's segments, and so hold traces of their text.

They lie beside the indexes, and go with their shard: what compaction erases, they forget.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from paec_control.errors import PaecError
from paec_control.files import share
from paec_control.progress import log
from paec_control.store.derived import Arrays
from paec_control.store.store import Store
from paec_control.store.tensor_files import UNREADABLE, load_arrays, save_arrays

LEARNED = "learned"
"""Among a cache's arrays: the ids of the segments that it was fitted on."""
_MOST_GROWTH, _MOST_REMOVED = 2.0, 0.1


def fitted(store: Store, name: str, fit: Callable[[], Arrays], again: bool = False) -> Arrays:
    """What `fit` gave before, unless the store has since doubled, or lost a tenth of that text."""
    shard = store.shard
    path = store.path / "indexes" / f"{shard.name}.{name}.fitted.safetensors"
    with suppress(*UNREADABLE, PaecError):
        arrays, facts = load_arrays(path)
        if (
            not again
            and facts["signature"] == shard.signature(facts["rows"])
            and len(shard) <= _MOST_GROWTH * facts["rows"]
            and np.isin(arrays[LEARNED], store.segments.tombstones()).mean() <= _MOST_REMOVED
        ):
            return arrays
    arrays = fit()
    try:
        save_arrays(path, arrays, {"rows": len(shard), "signature": shard.signature(len(shard))})
    except (OSError, PaecError) as error:
        log.warning("%s could not be saved, and will be made again: %s", path.name, error)
    return arrays


def share_fitted(store: Path, view: Path, hidden: Collection[int]) -> None:
    """Give a view of the store those that know nothing of the `hidden` segments."""
    for file in store.glob("indexes/*.fitted.safetensors"):
        with suppress(*UNREADABLE, PaecError):
            if not np.isin(load_arrays(file)[0][LEARNED], list(hidden)).any():
                (view / "indexes").mkdir(exist_ok=True)
                share(file, view / "indexes" / file.name)
