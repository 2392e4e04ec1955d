"""Build time, disk, memory, recall and search time at several times the size of a real store.

    python benchmarks/paec_scale.py STORE SOURCE WORK [--scales 1,10,40]

The first copy of each segment has its real keys. The others' are SYNTHETIC: drawn around the real
ones, so that two copies of a key lie as far apart as real neighbours do. The model is not run for
them, so a build's time is all but the model's. Queries come from really decoding SOURCE.
Stop it at any time: a finished store is kept. Linux only.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from paec_indexes import BATCH, K, queries_for
from paec_stores import lines_of

from paec._hosts import host_of
from paec_control.building import begin_store
from paec_control.controllers.auto.lexicon import lexicon_of
from paec_control.pipeline.templates import Templates
from paec_control.store.additions import add_to_build
from paec_control.store.backfill import fill_keys
from paec_control.store.intake import Delivery, Intake
from paec_control.store.keys import KeyedChunk
from paec_control.store.segments import SegmentDatabase
from paec_control.store.shard import bits_of
from paec_control.store.store import Store
from paec_control.store.tuning import kth_distance

TRANSLATING = """import sys, paec
translator = paec.Translator(sys.argv[1], controller=sys.argv[2], batch_size=1)
translator.translate(sys.argv[3:])
print(open("/proc/self/status").read())"""


class SyntheticKeyer:
    """Of segments whose `line` is the id of a real one, and whose `origin` is the copy's number."""

    def __init__(self, real: Store) -> None:
        self.real, self.seconds, self.random = real, 0.0, torch.Generator().manual_seed(0)
        owners, rows = real.shard.entries["segment"], real.shard.sample_rows(20_000)
        edges = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        self.rows = dict(
            zip(owners[edges[:-1]].tolist(), map(np.arange, edges, edges[1:]), strict=True)
        )
        keys = real.shard.keys(rows)
        _, nearest = real.searcher().nearest(keys, 1, list(owners[rows, None]))
        self.steps = (keys - real.shard.keys(nearest[:, 0])) / 2

    def __call__(self, chunks, advance):
        size = self.real.manifest.vocabulary_size
        extra = {piece: number for number, piece in enumerate(self.real.extra_pieces, size)}
        for chunk in chunks:
            began = time.process_time()
            runs = [self.rows.get(segment.line, np.empty(0, int)) for _, segment in chunk]
            rows, lengths = np.concatenate(runs), list(map(len, runs))
            entries, keys = self.real.shard.entries[rows], self.real.shard.keys(rows)
            entries["segment"] = np.repeat([number for number, _ in chunk], lengths)
            copies = torch.from_numpy(np.repeat([s.origin != "0" for _, s in chunk], lengths))
            first, second = torch.randint(len(self.steps), (2, len(rows)), generator=self.random)
            keys += (self.steps[first] - self.steps[second]) * copies[:, None]
            keyed = KeyedChunk([number for number, _ in chunk], [bits_of(keys)], [entries], extra)
            self.seconds += time.process_time() - began
            yield keyed


def build(real: Store, host, path: Path, scale: int) -> dict[str, float]:
    """Seconds of processor time."""
    if not (record := path.with_suffix(".json")).exists():
        shutil.rmtree(path, ignore_errors=True)
        shutil.copytree(real.path / "controllers", path / "controllers")
        keyer, originals = SyntheticKeyer(real), real.segments.select("1")
        copies = (
            s._replace(source=f"{copy} " * bool(copy) + s.source, origin=str(copy), line=number)
            for copy in range(scale)
            for number, s in originals
        )
        began, database = time.process_time(), SegmentDatabase.create(path)
        intake = Intake(database, [Delivery(copies)], "the copies")
        add_to_build(intake, database.folder)
        begin_store(database, host, real.manifest.model)
        fill_keys(database, host, keyer)
        store = Store(database)
        lexicon_of(store, host.tokenizer), Templates(store)
        indexing = time.process_time()
        store.index()
        rest, index = indexing - began - keyer.seconds, time.process_time() - indexing
        record.write_text(json.dumps({"rest": rest, "index": index}))
    return json.loads(record.read_text())


def private_bytes(store: Path, controller: str, lines: list[str]) -> int:
    command = [sys.executable, "-c", TRANSLATING, store, controller, *lines]
    return 1024 * int(
        re.search(r"RssAnon:\s*(\d+)", subprocess.check_output(command, text=True))[1]
    )


def search_times(stores: list[Store], queries: torch.Tensor, size: int) -> list[float]:
    """Milliseconds a query. The stores take turns, and the first round is a warm-up."""
    rounds = []
    for _ in range(4):
        seconds = [0.0] * len(stores)
        for batch in queries.split(size):
            for place, store in enumerate(stores):
                began = time.perf_counter()
                store.search(batch, K)
                seconds[place] += time.perf_counter() - began
        rounds.append(seconds)
    return [1000 * statistics.median(each) / len(queries) for each in zip(*rounds[1:], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scales", default="1,10,40")
    parser.add_argument(
        "--only-build", action="store_true", help="and time on a quiet machine later"
    )
    arguments = parser.parse_args()
    real, scales = Store.open(arguments.store), list(map(int, arguments.scales.split(",")))
    host, paths = host_of(real), [arguments.work / f"times-{scale}" for scale in scales]
    seconds = [build(real, host, *each) for each in zip(paths, scales, strict=True)]
    if arguments.only_build:
        return
    lines = lines_of(arguments.source)
    lines = lines[:: max(len(lines) // 40, 1)][:40]
    queries, stores = queries_for(arguments.store, lines), list(map(Store.open, paths))
    single, batched = (search_times(stores, queries, size) for size in (1, BATCH))
    sample, alone = queries[::4], private_bytes(paths[0], "none", lines[:4])
    for place, store in enumerate(stores):
        entries, index = len(store.shard), store.index()
        radius = torch.from_numpy(
            kth_distance(store.shard, sample.numpy(), np.full(len(sample), -1))
        )
        sizes = {file: file.stat().st_size for file in store.path.rglob("*.*")}
        mapped = sum(n for f, n in sizes.items() if f.name.endswith((".index", "entries.npy")))
        private = private_bytes(store.path, "auto", lines[:4]) - alone
        row = {
            "times": scales[place],
            "entries": entries,
            "layout": f"{index.layout}, effort {index.effort}, surplus {index.surplus}",
            **{
                f"{part} µs an entry": round(1e6 * s / entries, 1)
                for part, s in seconds[place].items()
            },
            "disk bytes an entry": round(sum(sizes.values()) / entries),
            "mapped bytes an entry": round(mapped / entries, 1),
            "private MB beyond none's": round(private / 1e6),
            "recall at 8": round(
                float((store.search(sample, K).distances <= radius[:, None]).float().mean()), 3
            ),
            "ms a query, batch 1 and 32": [round(single[place], 3), round(batched[place], 3)],
        }
        print(json.dumps(row, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main()
