"""Recall at 8, search time and size of each index, on queries from real decoding.

python benchmarks/paec_indexes.py STORE SOURCE [--lines 64]
"""

import argparse
import time
from pathlib import Path

import torch

from paec import Controller, Translator
from paec_control.store.store import Store

K, BATCH = 8, 32


def queries_for(store: Path, lines: list[str]) -> torch.Tensor:
    seen = []

    class Recording(Controller):
        def decide(self, observation):
            seen.append(observation.keys.clone())
            return super().decide(observation)

    Translator(store, controller=Recording, exact_matches=False).translate(lines)
    return torch.cat(seen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--lines", type=int, default=64)
    arguments = parser.parse_args()
    lines = arguments.source.read_text("utf-8").splitlines()
    sample = lines[:: max(len(lines) // arguments.lines, 1)][: arguments.lines]
    queries, store = queries_for(arguments.store, sample), Store.open(arguments.store)
    radius = store.search(queries, K, index="exact").distances[:, -1:]

    print(f"{len(queries):,} queries, {store.manifest.entries:,} entries")
    print("| Index | Layout | Recall at 8 | ms a query, batch 1 | batch 32 | Bytes an entry |")
    print("|---" * 6 + "|")
    for name in ("ivfpq", "hnsw", "exact"):
        index = store.index(name)
        # By distance, so that a tie with the true 8th neighbour counts.
        recall = (store.search(queries, K, index=name).distances <= radius).float().mean()
        times = []
        for size in (1, BATCH):
            batches = queries.split(size)[: 5 if name == "exact" else 200]
            began = time.perf_counter()
            for batch in batches:
                store.search(batch, K, index=name)
            times.append(f"{1000 * (time.perf_counter() - began) / sum(map(len, batches)):.2f}")
        files = store.path.glob(f"indexes/{store.shard.name}.{name}.index")
        size = sum(file.stat().st_size for file in files) / store.manifest.entries
        print(f"| {name} | `{index.layout}` | {recall:.3f} | {' | '.join(times)} | {size:.0f} |")


if __name__ == "__main__":
    main()
