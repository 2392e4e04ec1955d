"""Computing a build's keys in a lower precision, where that is quicker and finds the same
neighbours."""

from collections.abc import Callable

import numpy as np

from paec_control.errors import PaecError
from paec_control.linear import has_bfloat16, has_quick_int8
from paec_control.models.host import Host
from paec_control.progress import log
from paec_control.store.backfill import unkeyed_size
from paec_control.store.keys import key_chunk
from paec_control.store.segments import Numbered, SegmentDatabase
from paec_control.store.shard import floats_of

LEAST_RECALL = 0.9
_K = 8
_FEWEST_CHARACTERS = 200_000  # fewer do not repay a second load of the model, and the check
_SAMPLE_CHARACTERS, _SAMPLE_SEGMENTS, _FEWEST_SEGMENTS = 5000, 200, 10


def quick_precision() -> str | None:
    """The one that this processor has instructions for. Without them, neither gains enough."""
    if has_bfloat16():
        return "bfloat16"
    return "int8" if has_quick_int8() else None


def quickest_host(database: SegmentDatabase, host: Host, load: Callable[[str], Host]) -> Host:
    """`host`, or its model as `load` gives it in a lower precision."""
    precision = quick_precision() if host.device.type == "cpu" else None
    if not precision or unkeyed_size(database)[1] < _FEWEST_CHARACTERS:
        return host
    sample, characters = list[Numbered](), 0
    for found in database.sample(_SAMPLE_SEGMENTS):
        if characters < _SAMPLE_CHARACTERS or len(sample) < _FEWEST_SEGMENTS:
            sample.append(found)
            characters += len(found[1].target)
    quick = load(precision)
    recall = key_recall(host, quick, sample)
    used = quick if recall >= LEAST_RECALL else host
    log.info(
        "Keying in %s: on a sample, %s keys have a recall at %d of %.2f",
        used.precision,
        precision,
        _K,
        recall,
    )
    return used


def key_recall(exact: Host, quick: Host, sample: list[Numbered]) -> float:
    """The share of an exact key's nearest neighbours in other segments that it also finds among
    the quick keys. It is 0 if that cannot be told."""
    try:
        chunks = [key_chunk(host, sample) for host in (exact, quick)]
    except PaecError:  # an overflow
        return 0.0
    if len(chunks[0].segments) - len(chunks[0].too_long) < _FEWEST_SEGMENTS:
        return 0.0
    queries, rough = (floats_of(np.concatenate(chunk.key_bits)) for chunk in chunks)
    owners, centre = np.concatenate(chunks[0].entries)["segment"], queries.mean(0)

    def nearest(keys: np.ndarray) -> np.ndarray:
        distances = (
            np.vecdot(keys - centre, keys - centre) - 2 * (queries - centre) @ (keys - centre).T
        )
        distances[owners[:, None] == owners] = np.inf
        return distances.argpartition(_K, axis=1)[:, :_K]

    return float((nearest(queries)[:, :, None] == nearest(rough)[:, None]).any(2).mean())
