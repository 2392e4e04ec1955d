"""A lazy store's build and first job, as the memory grows.

    python benchmarks/paec_lazy_scale.py CORPORA WORK [--sizes 50000,500000] [--lines 32]

The memory is synthetic: each segment joins the first half of one pair of law, medical, it or koran
to the second half of another, and one in four gets a made-up name, so that the vocabulary grows.
The job is the first lines of law's test set. Times are the processor seconds of whole commands.
"""

import argparse
import random
import shutil
import string
from pathlib import Path

from paec_stores import DOMAINS, MODEL, first_lines, lines_of, measured


def write_memory(corpora: Path, size: int, stem: Path) -> list[Path]:
    domains = [
        list(
            zip(
                *(lines_of(corpora / name / f"memory.{side}") for side in ("en", "de")), strict=True
            )
        )
        for name in DOMAINS
    ]
    chance, files = random.Random(0), [stem.with_suffix(".en"), stem.with_suffix(".de")]
    with (
        files[0].open("w", encoding="utf-8") as ours,
        files[1].open("w", encoding="utf-8") as theirs,
    ):
        for _ in range(size):
            first, second = chance.sample(chance.choice(domains), 2)
            name = ["".join(chance.choices(string.ascii_lowercase, k=7)).title()]
            name *= chance.random() < 0.25
            for file, *texts in zip((ours, theirs), first, second, strict=True):
                head, tail = (text.split() for text in texts)
                print(*head[: -(-len(head) // 2)], *name, *tail[len(tail) // 2 :], file=file)
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sizes", default="50000,500000")
    parser.add_argument("--lines", type=int, default=32)
    arguments = parser.parse_args()
    job = first_lines(arguments.corpora / "law/test.en", arguments.lines, arguments.work)
    print("| Segments | Text, MB | Build, s | Its peak memory, MB | Disk, MB | Job, s | Its peak |")
    for size in map(int, arguments.sizes.split(",")):
        store = arguments.work / f"lazy-{size}"
        shutil.rmtree(store, ignore_errors=True)
        files = write_memory(arguments.corpora, size, arguments.work / f"memory-{size}")
        flags = "--lazy", "--model", MODEL, "--from", "en", "--to", "de"
        build = measured("build", store, *files, *flags)
        text, disk = (sum(f.stat().st_size for f in own) / 1e6 for own in (files, store.rglob("*")))
        first = measured("translate", store, job)
        print(
            f"| {size:,} | {text:.0f} | {build.seconds:.0f} | {build.megabytes:.0f} | {disk:.0f} "
            f"| {first.seconds:.1f} | {first.megabytes:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
