"""The time of keys in each precision, and of a whole build against an earlier release's.

    python benchmarks/paec_build_time.py SOURCE TARGET [--pairs 100] [--against CHECKOUT]

SOURCE and TARGET are an English and a German file. CHECKOUT is a folder with the earlier release.
Times are processor seconds, so run it on one thread.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

from paec_stores import MODEL, cost_of

from paec_control.formats.pairs import read_pair
from paec_control.linear import has_bfloat16
from paec_control.models.huggingface import TransformersHost
from paec_control.store.keys import key_chunk
from paec_control.store.precision import key_recall, quick_precision
from paec_control.types import ModelSpec


def time_keys(files: list[Path], pairs: int) -> None:
    segments = list(enumerate(read_pair(*files)))
    sample = random.Random(0).sample(segments, min(pairs, len(segments)))
    names = ["float32", "int8", *["bfloat16"] * has_bfloat16()]
    hosts = [TransformersHost(ModelSpec(MODEL, "transformers", "en", "de"), name) for name in names]
    print(f"On this processor, a build tries {quick_precision() or 'no lower precision'}")
    print("| Precision | ms an entry | Recall at 8 on 25 segments |")
    for host in hosts:
        recall = key_recall(hosts[0], host, sample[:25])  # which also warms it up
        began = time.process_time()
        entries = sum(map(len, key_chunk(host, sample).entries))
        each = 1e3 * (time.process_time() - began) / entries
        print(f"| {host.precision} | {each:.2f} | {recall:.2f} |")


def time_builds(files: list[Path], against: Path) -> None:
    seconds = []
    for checkout in (against, Path(__file__).parents[1]):  # python -m finds the package there
        with tempfile.TemporaryDirectory() as folder:
            command = ["build", Path(folder, "store"), *(file.resolve() for file in files), "-q"]
            command += ["--model", MODEL, "--from", "en", "--to", "de", "--device", "cpu"]
            seconds.append(cost_of(sys.executable, "-m", "paec", *command, folder=checkout).seconds)
    print(f"A build: {seconds[1]:.0f} s against {seconds[0]:.0f} s, {seconds[1] / seconds[0]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs=2, type=Path, metavar="FILE")
    parser.add_argument("--pairs", type=int, default=100, help="how many to key in each precision")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    arguments = parser.parse_args()
    time_keys(arguments.files, arguments.pairs)
    if arguments.against:
        time_builds(arguments.files, arguments.against)


if __name__ == "__main__":
    main()
