"""BLEU and chrF of t5-small without and with each memory. Stop it at any time: it resumes.

    python benchmarks/paec_quality.py CORPORA WORK [--split dev] [--only law,news]

CORPORA holds NAME/{memory,dev,test}.LANGUAGE. `news` has no memory, and uses the `law` store.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

RUNS = {  # text: (store, target language)
    "law": ("law", "de"),
    "medical": ("medical", "de"),
    "it": ("it", "de"),
    "koran": ("koran", "de"),
    "medical-ro": ("medical-ro", "ro"),
    "news": ("law", "de"),
}


def paec(*arguments: object) -> str:
    command = [sys.executable, "-m", "paec", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def row(text: str, corpora: Path, work: Path, split: str) -> str:
    memory, language = RUNS[text]
    store, result = work / memory, work / f"{text}.{split}.json"
    if not store.exists():
        files = [corpora / memory / f"memory.{side}" for side in ("en", language)]
        paec(
            "build",
            store,
            *files,
            "--model",
            "google-t5/t5-small",
            "--from",
            "en",
            "--to",
            language,
        )
    if not result.exists():
        files = [corpora / text / f"{split}.{side}" for side in ("en", language)]
        result.write_text(paec("evaluate", store, *files, "--json", "-o", work / f"{text}.{split}"))
    none, vanilla = json.loads(result.read_text()).values()
    facts = json.loads(paec("info", store, "--json"))
    cells = [
        text,
        f"{facts['entries']:,}",
        "{k}, {mix_weight}, {temperature:g}".format(**facts["vanilla"]),
    ]
    for metric in ("bleu", "chrf"):
        cells.append(f"{none[metric]:.1f} → {vanilla[metric]:.1f}")
        cells.append(f"{vanilla[f'{metric}_p_value']:.3f}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--only", default=",".join(RUNS))
    arguments = parser.parse_args()
    print("| Text | Entries | k, λ, T | BLEU | p | chrF | p |\n" + "|---" * 7 + "|")
    for text in arguments.only.split(","):
        print(row(text, arguments.corpora, arguments.work, arguments.split), flush=True)


if __name__ == "__main__":
    main()
