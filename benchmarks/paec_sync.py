"""A sync of a large file in which ten rows have changed: how many are keyed, and its cost.

    python benchmarks/paec_sync.py STORE [--segments 50000]

STORE lends its model, and is not changed. The rows are its segments, each with a number.
"""

import argparse
import itertools
import random
import shutil
import tempfile
import time
from pathlib import Path

import paec
import paec._engine
from paec_control.store.keys import key_chunk

CHANGED = 10


def timed_add(translator: paec.Translator, file: Path, rows: list[tuple[str, str]]) -> float:
    """Seconds of processor time."""
    file.write_text("".join(f"{source}\t{target}\n" for source, target in rows), "utf-8")
    keyed = []

    def counting(host, chunk):
        keyed.extend(chunk)
        return key_chunk(host, chunk)

    paec._engine.key_chunk = counting
    began = time.process_time()
    report = translator.add(file)
    seconds = time.process_time() - began
    counts = ", ".join(f"{report[name]:,} {name}" for name in ("added", "replaced", "unchanged"))
    print(f"{counts}; {len(keyed):,} keyed; {seconds:.1f} s")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--segments", type=int, default=50_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        store, file = shutil.copytree(arguments.store, Path(name, "store")), Path(name, "big.tsv")
        with paec.Translator(store) as translator:
            pairs = [(s["source"], s["target"]) for s in translator.search("", limit=10_000)]
            plain = [pair for pair in pairs if "".join(pair).replace(" ", "").isalpha()]
            numbered = zip(range(arguments.segments), itertools.cycle(plain))
            rows = [(f"{source} {n}", f"{target} {n}") for n, (source, target) in numbered]
            first = timed_add(translator, file, rows)
            for place in random.Random(0).sample(range(len(rows)), CHANGED):
                rows[place] = rows[place][0], f"{rows[place][1]} neu"
            print(
                f"The sync takes {timed_add(translator, file, rows) / first:.1%} of the first add"
            )


if __name__ == "__main__":
    main()
