"""What one job searches in a lazy store: the keys of the segments that it chose, and no others.

All that a controller can read here follows from that choice, and never from what earlier jobs left
in the store. Those only save work: a key that is there is not computed again.
"""

import bisect
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from paec_control.errors import PaecError
from paec_control.models.host import Host
from paec_control.progress import log, progress_bar
from paec_control.store.backfill import commit_keys
from paec_control.store.derived import Arrays, Extend
from paec_control.store.indexes import Index, check_index_name, job_layout
from paec_control.store.keys import CHUNK_SEGMENTS, KeyedChunk, key_chunk, pieces_of, unknowns_in
from paec_control.store.segments import LAST_ID, Numbered, SegmentDatabase
from paec_control.store.shard import BLOCK_ROWS, Shard
from paec_control.store.store import Store
from paec_control.text.oov.spellings import Spellings

_PATIENCE_SECONDS = 1.0  # for another writer; then the job goes on, and its keys are not kept
_SHOWN_CHARACTERS = 10_000
Rows = tuple[np.ndarray, np.ndarray]
"""Keys' bits, and their entries."""


class ChosenSegments(SegmentDatabase):
    """Listing, counting and sampling give only `chosen`. A look-up still sees the whole memory."""

    def __init__(
        self, whole: SegmentDatabase, chosen: list[Numbered], spellings: Spellings
    ) -> None:
        vars(self).update(vars(whole))  # one connection
        self._chosen, self._spellings = chosen, spellings

    def size(self) -> int:
        return len(self._chosen)

    def spellings(self) -> Spellings:
        return self._spellings

    def chunks(self, size: int, after: int = 0, last: int = LAST_ID) -> Iterator[list[Numbered]]:
        ids = [number for number, _ in self._chosen]
        wanted = self._chosen[bisect.bisect_right(ids, after) : bisect.bisect_right(ids, last)]
        return (wanted[start : start + size] for start in range(0, len(wanted), size))

    def sample(self, size: int) -> list[Numbered]:
        order = np.random.default_rng(0).permutation(len(self._chosen))
        return [self._chosen[place] for place in order[:size].tolist()]


class JobStore(Store):
    """It starts with no segments. Its extra pieces keep their numbers from job to job.

    Args:
        key_host: gives the model that computes keys. They are kept only if it runs in float32,
            since other keys would change what later jobs write.
    """

    def __init__(self, whole: Store, host: Host, key_host: Callable[[], Host]) -> None:
        self._whole, self._tokenizer, self._key_host = whole, host.tokenizer, key_host
        self.path, self.device, self.remote = whole.path, whole.device, None
        self._searchers, self._indexes, self._tombstoned = {}, {}, None
        self._of_no_segments: dict[str, Arrays] = {}
        self._database: SegmentDatabase | None = None
        self._has_warned = False
        self.extra_pieces = []
        self.chosen_segments = self.keyed_segments = 0
        """Totals over all jobs."""
        self._hold([], [])

    def choose(self, chosen: Iterable[Numbered]) -> bool:
        """Hold these from now on. Returns False if it held just these already."""
        chosen = sorted(chosen, key=lambda found: found[0])
        self.chosen_segments += len(chosen)
        if chosen == self._chosen and self._database is self._whole.segments:
            return False
        self._hold([], [])  # so that two jobs' keys are not in memory at once
        self._database = None  # and after a failure, no choice counts as the same
        parts = [self._stored([number for number, _ in chosen])]
        known = set(np.unique(parts[0][1]["segment"]).tolist())
        parts += self._computed([found for found in chosen if found[0] not in known])
        self._hold(chosen, parts)
        return True

    def refresh(self) -> bool:
        return False

    def close(self) -> None:
        self.release_indexes()

    def derived(self, name: str, extend: Extend) -> Arrays:
        """What does not depend on the segments, such as tables of the vocabulary, is made once."""
        if name not in self._arrays:
            if name not in self._of_no_segments:
                self._of_no_segments[name] = extend(None, 0, 0)
            start = {key: array.copy() for key, array in self._of_no_segments[name].items()}
            self._arrays[name] = extend(start, 0, self._chosen[-1][0] if self._chosen else 0)
        return self._arrays[name]

    def _make_index(self, name: str | None) -> Index:
        """The same for every name. It uses no k-means, which would let the rounding of one key,
        computed in another batch, change what many queries find."""
        from paec_control.store import exact  # a lazy build has no use for FAISS
        from paec_control.store.approximate import FaissIndex
        from paec_control.store.tuning import tune

        check_index_name(name or "exact")
        if index := next(iter(self._indexes.values()), None):
            return index
        if index := exact.on_device(self.shard, self.device):
            return index
        if (layout := job_layout(len(self.shard), self.shard.key_width)) == "Flat":
            return exact.Scan(self.shard)
        built = FaissIndex.build(layout, self.shard, k_means=False)
        tune(built, self.shard)
        return built

    def _hold(self, chosen: list[Numbered], parts: list[Rows]) -> None:
        whole = self._whole
        parts = parts or [(whole.shard.key_bits[:0], whole.shard.entries[:0])]
        self.shard = Shard.in_memory(self.path, *_in_order(parts))
        entries, spellings = self.shard.entries, Spellings(None, whole.segments.newest_targets())
        has_extra = set(
            entries["segment"][entries["token"] >= whole.manifest.vocabulary_size].tolist()
        )
        for segment in (segment for number, segment in chosen if number in has_extra):
            for _, oov in unknowns_in(pieces_of(segment, self._tokenizer)[1], self._tokenizer):
                spellings.add(oov)
        self._chosen, self._database = chosen, whole.segments
        self.segments = ChosenSegments(whole.segments, chosen, spellings)
        is_scanned = job_layout(len(entries), self.shard.key_width) == "Flat"
        self.manifest = dataclasses.replace(
            whole.manifest,
            segments=len(chosen),
            shard=self.shard.info,
            default_index="exact" if is_scanned else "ivfpq",
        )
        self._arrays: dict[str, Arrays] = {}
        self.release_indexes()

    def _stored(self, ids: list[int]) -> Rows:
        """The rows that the store has of those segments, with what any process has added since."""
        database, shard, pieces = self._whole.segments, self._whole.shard, self._whole.extra_pieces
        if not database.is_replaced():
            with database.transaction():
                manifest, pieces = database.manifest(), database.extra_pieces()
                shard = Shard(self.path, manifest.shard, manifest.key_width)
        is_wanted, rows = np.zeros(max(ids, default=0) + 2, bool), [np.empty(0, np.int64)]
        is_wanted[ids] = True
        for start in range(0, len(shard), 64 * BLOCK_ROWS):
            owners = shard.entries["segment"][start : start + 64 * BLOCK_ROWS]
            rows.append(start + np.flatnonzero(is_wanted.take(owners, mode="clip")))
        found = np.concatenate(rows)
        return shard.key_bits[found], self._renumbered(shard.entries[found], pieces)

    def _computed(self, missing: list[Numbered]) -> Iterator[Rows]:
        if not missing:
            return
        host, characters = self._key_host(), sum(len(segment.target) for _, segment in missing)
        keeps = host.precision == "float32"
        with progress_bar("Keys", characters, "characters", characters > _SHOWN_CHARACTERS) as bar:
            for start in range(0, len(missing), CHUNK_SEGMENTS):
                keyed = key_chunk(host, missing[start : start + CHUNK_SEGMENTS], bar.update)
                self.keyed_segments += len(keyed.segments) - len(keyed.too_long)
                keeps = keeps and self._keep(keyed)
                for key_bits, entries in zip(keyed.key_bits, keyed.entries, strict=True):
                    yield key_bits, self._renumbered(entries, list(keyed.extra_pieces))

    def _keep(self, keyed: KeyedChunk) -> bool:
        """A store that is read-only, full or busy still translates."""
        database = self._whole.segments
        usual, database.patience = database.patience, _PATIENCE_SECONDS
        try:
            if keyed.entries:
                commit_keys(database, keyed)
        except PaecError as error:
            if not self._has_warned:
                log.warning("This job's keys are not kept, and will be computed again: %s", error)
            self._has_warned = True
            return False
        finally:
            database.patience = usual
        return True

    def _renumbered(self, entries: np.ndarray, pieces: Sequence[str]) -> np.ndarray:
        """In place: tokens beyond the vocabulary, which count in `pieces`, get our own numbers."""
        size, tokens = self._whole.manifest.vocabulary_size, entries["token"]
        places = np.flatnonzero(tokens >= size)
        found, inverse = np.unique(tokens[places], return_inverse=True)
        numbers = {piece: number for number, piece in enumerate(self.extra_pieces, size)}
        ours = [numbers.setdefault(pieces[t - size], size + len(numbers)) for t in found.tolist()]
        tokens[places] = np.array(ours, np.int32)[inverse]
        if len(numbers) > len(self.extra_pieces):
            self.extra_pieces = list(numbers)
            self._of_no_segments.clear()
        return entries


def _in_order(parts: list[Rows]) -> Rows:
    """One table, by segment and position. It empties `parts` as it goes, to save memory."""
    entries = np.concatenate([own for _, own in parts])
    order = np.lexsort((entries["position"], entries["segment"]))
    places, end = np.argsort(order), len(order)
    key_bits = np.empty((len(order), parts[0][0].shape[1]), parts[0][0].dtype)
    while parts:
        own = parts.pop()[0]
        key_bits[places[end - len(own) : end]] = own
        end -= len(own)
    return key_bits, entries[order]
