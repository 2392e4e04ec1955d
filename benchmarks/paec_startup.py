"""The time from the start of a process to its first answer, against loading the model alone.

    python benchmarks/paec_startup.py STORE [--repeats 3]

Times are processor seconds, and the programs take turns. They find what an installation and an
earlier run leave: Python's bytecode, Numba's kernels and the model's cache.
"""

import argparse
import compileall
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from paec_stores import MODEL, cost_of

import paec
import paec_control
from paec_control.store.segments import SegmentDatabase

LOADING = (
    "from transformers import AutoModelForSeq2SeqLM as M, AutoTokenizer as T;"
    f"M.from_pretrained({MODEL!r}, local_files_only=True);"
    f"T.from_pretrained({MODEL!r}, local_files_only=True); import os; os._exit(0)"
)
NEW_SENTENCE = "This Decision shall apply to all imports."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with closing(SegmentDatabase.open(arguments.store)) as database:
        stored = next(s.source for _, s in database.sample(20) if "\n" not in s.source)
    with tempfile.TemporaryDirectory() as folder:
        exact, new = Path(folder, "exact.txt"), Path(folder, "new.txt")
        exact.write_text(f"{stored}\n", "utf-8")
        new.write_text(f"{NEW_SENTENCE}\n", "utf-8")
        commands = {
            "transformers imports and loads the model": ["-c", LOADING],
            "an exact match": ["-m", "paec", "translate", arguments.store, exact, "-q"],
            "a first translation": ["-m", "paec", "translate", arguments.store, new, "-q"],
            "info": ["-m", "paec", "info", arguments.store],
            "history": ["-m", "paec", "history", arguments.store],
        }
        for package in (paec, paec_control):
            compileall.compile_dir(package.__path__[0], quiet=1)
        cost_of(sys.executable, *commands["a first translation"])
        rounds = [
            [cost_of(sys.executable, *command).seconds for command in commands.values()]
            for _ in range(arguments.repeats)
        ]
    seconds = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, own in zip(commands, seconds, strict=True):
        print(f"| {name} | {own:.2f} s | {own / seconds[0]:.2f} |")


if __name__ == "__main__":
    main()
