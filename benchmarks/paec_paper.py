"""The paper's Table 1 and its own setting of a weak store. Stop it at any time: it resumes.

    python benchmarks/paec_paper.py CORPORA WORK [--only law,news] [--multi30k DIR]

CORPORA holds NAME/{memory,test}.LANGUAGE. DIR is where examples/fairseq_from_scratch.sh worked.
Each run leaves its report as WORK/paper/RUN.html.
"""

import argparse
import json
import os
import shutil
from pathlib import Path

from paec_stores import built, first_lines, paec, trained

SYSTEMS = "none,vanilla,adaptive,paec-online,paec"
WEAK_PAIRS = 1000  # about the paper's 50,000 entries
PUBLISHED_LINES = 100  # it embeds every prefix, which takes long


def published_copy(store: Path) -> Path:
    """The same keys, with the published preset in the place of the default."""
    copy = store.with_name(f"{store.name}-published")
    if not copy.exists():
        ignore = shutil.ignore_patterns("paec.safetensors", "training")
        shutil.copytree(store, copy, copy_function=os.link, ignore=ignore)
    return trained(copy, "paec", "--preset", "published")


def set_up(run: str, corpora: Path, work: Path, multi30k: Path) -> tuple[Path, list[Path], list]:
    """The store, the test set and any flags."""

    def test(text: str, lines: int, languages: tuple[str, str] = ("en", "de")) -> list[Path]:
        return [first_lines(corpora / text / f"test.{side}", lines, work) for side in languages]

    if run == "multi30k":
        store = trained(trained(multi30k / "store", "adaptive"), "paec")
        return store, test("multi30k", 1000, ("de", "en")), []
    law = trained(built(corpora, work, "law"), "adaptive")
    if run in ("law", "news"):
        return trained(law, "paec"), test(run, 1000 if run == "law" else 500), []
    if run == "published":
        return published_copy(law), test("law", PUBLISHED_LINES), []
    # As in the paper, vanilla is not tuned, and retrieval is forced.
    weak = trained(built(corpora, work, "law", pairs=WEAK_PAIRS), "adaptive")
    shutil.copy(published_copy(law) / "controllers/paec.safetensors", weak / "controllers")
    return weak, test("law", PUBLISHED_LINES), ["-k", 8, "--lambda", 0.5, "--temperature", 50]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", default="law,news,multi30k,published,weak")
    parser.add_argument("--multi30k", type=Path, help="(default: WORK/multi30k)")
    arguments = parser.parse_args()
    work = arguments.work
    (work / "paper").mkdir(parents=True, exist_ok=True)
    print("| Run | Controller | BLEU | chrF | Mean V | Failures, % | Searched, % | V ~ chrF |")
    print("|---" * 8 + "|")
    for run in arguments.only.split(","):
        result = work / "paper" / f"{run}.json"
        if not result.exists():
            multi30k = arguments.multi30k or work / "multi30k"
            store, test, flags = set_up(run, arguments.corpora, work, multi30k)
            flags += ["--report", result.with_suffix(".html"), "-o", result.with_suffix("")]
            result.write_text(
                paec("evaluate", store, *test, "--controllers", SYSTEMS, "--json", *flags)
            )
        for name, s in json.loads(result.read_text()).items():
            print(
                f"| {run} | `{name}` | {s['bleu']:.2f} | {s['chrf']:.2f} | {s['mean_energy']:.3f} "
                f"| {s['failure_rate']:.1f} | {100 * s['retrieval_rate']:.0f} "
                f"| {s['energy_chrf_correlation']:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
