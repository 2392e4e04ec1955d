"""BLEU of t5-small with each memory and controller. Stop it at any time: it resumes.

    python benchmarks/paec_quality.py CORPORA WORK [--split dev] [--only law,news:law]

CORPORA holds NAME/{memory,dev,test}.LANGUAGE. A run is TEXT, with its own store, or TEXT:STORE.
The store `all` holds the four German memories.
"""

import argparse
from pathlib import Path

from paec_stores import DOMAINS, built, language_of, lines_of, trained

from paec import Translator
from paec_control.evaluation.scores import score_systems

RUNS = [*DOMAINS, "medical-ro", *(f"news:{d}" for d in DOMAINS), *(f"{d}:all" for d in DOMAINS)]


def translations(corpora: Path, work: Path, text: str, split: str, store: str, name: str) -> list:
    saved = work / "hypotheses" / f"{text}.{split}.{'any' if name == 'none' else store}.{name}.txt"
    if not saved.exists():
        path = built(corpora, work, store)
        if name in ("adaptive", "auto"):
            trained(path, name)
        with Translator(path, controller=name, batch_size=64) as translator:
            outputs = translator.translate(lines_of(corpora / text / f"{split}.en"))
        saved.parent.mkdir(exist_ok=True)
        saved.write_text("".join(f"{line}\n" for line in outputs), "utf-8")
    return lines_of(saved)


def row(run: str, corpora: Path, work: Path, split: str, names: list[str]) -> str:
    """Each p is against `auto`."""
    text, _, store = run.partition(":")
    systems = {"auto": (store or text, "auto")}
    if store == "all":
        systems["its own store"] = text, "auto"
    else:
        for name in ["none"] if store else names:
            systems[name] = store or text, name
    outputs = {n: translations(corpora, work, text, split, *how) for n, how in systems.items()}
    references = lines_of(corpora / text / f"{split}.{language_of(text)}")
    cells = []
    for name, s in score_systems(outputs, references, language_of(text)).items():
        p_value = "" if name == "auto" else f", p {s['bleu_p_value']:.3f}"
        cells.append(f"{name} {s['bleu']:.2f} (chrF {s['chrf']:.1f}{p_value})")
    return f"| {run} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--only", default=",".join(RUNS))
    parser.add_argument("--rivals", default="none,vanilla,adaptive", help="on a store's own text")
    arguments = parser.parse_args()
    rivals = arguments.rivals.split(",")
    for run in arguments.only.split(","):
        print(row(run, arguments.corpora, arguments.work, arguments.split, rivals), flush=True)


if __name__ == "__main__":
    main()
