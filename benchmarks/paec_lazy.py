"""From nothing to a translated job: a lazy store against a full build.

    python benchmarks/paec_lazy.py RELEASE WORK --to LANG [--split test] [--full]

RELEASE has memory.po, dev.po and test.po. Times are the processor seconds of whole commands.
Without --full, the full store is left out: on python-docs-fr it takes most of an hour.
"""

import argparse
import json
import shutil
from pathlib import Path

from paec_stores import MODEL, measured, paec
from sacrebleu.metrics import BLEU, CHRF

from paec_control.formats.inputs import read_memories
from paec_control.text.normal_forms import one_line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--to", required=True)
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument("--full", action="store_true", help="also build the whole store")
    arguments = parser.parse_args()
    work, languages = arguments.work, ("en", arguments.to)
    work.mkdir(parents=True, exist_ok=True)
    (test,) = map(list, read_memories([arguments.release / f"{arguments.split}.po"], languages))
    job, references = work / "job.txt", [[one_line(segment.target) for segment in test]]
    job.write_text("".join(f"{one_line(segment.source)}\n" for segment in test), "utf-8")

    def build(name: str, *flags: str) -> float:
        shutil.rmtree(work / name, ignore_errors=True)
        flags += "--model", MODEL, "--from", "en", "--to", arguments.to
        return measured("build", work / name, arguments.release / "memory.po", *flags).seconds

    def translate(name: str, store: str, built: float, *flags: str) -> tuple[float, float]:
        seconds = measured(
            "translate", work / store, job, "-o", work / f"{name}.txt", *flags
        ).seconds
        lines = (work / f"{name}.txt").read_text("utf-8").removesuffix("\n").split("\n")
        chrf, bleu = (metric.corpus_score(lines, references).score for metric in (CHRF(), BLEU()))
        facts = json.loads(paec("info", work / store, "--json"))
        keyed = facts["segments"] - facts["unkeyed_segments"]
        print(
            f"| {name} | {built:.0f} | {seconds:.0f} | {keyed:,} | {facts['entries']:,} "
            f"| {chrf:.2f} | {bleu:.2f} |",
            flush=True,
        )
        return built + seconds, chrf

    print("| Store | Build, s | Job, s | Keyed segments | Entries | chrF | BLEU |")
    built = build("lazy", "--lazy")
    _, alone = translate("none", "lazy", 0, "--controller", "none")
    seconds, chrf = translate("lazy", "lazy", built)
    if arguments.full:
        full_seconds, full_chrf = translate("full", "full", build("full"))
        print(
            f"Time: {seconds / full_seconds:.3f}; gain: {(chrf - alone) / (full_chrf - alone):.2f}"
        )


if __name__ == "__main__":
    main()
