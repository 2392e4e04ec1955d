"""Models side by side on one release: quality, risk and time.

    python benchmarks/paec_models.py RELEASE WORK [--models NAME ...] [--strings 250] [--lazy]

RELEASE holds memory.po and test.po, and its name ends with the target language. Times are CPU
seconds. With `--lazy`, that of `auto` includes keying the segments that the job needs.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import polib
from sacrebleu.metrics import CHRF
from scipy.stats import mannwhitneyu

import paec

MODELS = "google-t5/t5-small", "google-t5/t5-base"
BAD_CHRF = 40
COLUMNS = "Model", "Controller", "chrF", "Equal", "Bad, %", "Failed", "AUC of risk", "Seconds"


def row(store: Path, controller: str, sources: list[str], references: list[str]) -> list[object]:
    with paec.Translator(store, controller=controller) as translator:
        translator.translate(["One sentence to warm up, which is not timed."])
        start = time.process_time()
        records = translator.assess(sources)
        seconds = time.process_time() - start
    store.with_name(f"{store.name}.{controller}.json").write_text(json.dumps(records))
    texts, risks = [r["translation"] for r in records], np.array([r["risk"] for r in records])
    pairs = list(zip(texts, references, strict=True))
    bad = np.array([CHRF().sentence_score(a, [b]).score < BAD_CHRF for a, b in pairs])
    return [
        f"{CHRF().corpus_score(texts, [references]).score:.1f}",
        sum(a == b for a, b in pairs),
        f"{100 * bad.mean():.1f}",
        sum(record["status"] == "failed" for record in records),
        f"{mannwhitneyu(risks[bad], risks[~bad]).statistic / bad.sum() / (~bad).sum():.2f}",
        f"{seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--strings", type=int, help="so many, from all over test.po")
    parser.add_argument("--lazy", action="store_true")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    entries = [entry for entry in polib.pofile(str(given.release / "test.po")) if entry.msgstr]
    count = min(given.strings or len(entries), len(entries))
    entries = [entries[place * len(entries) // count] for place in range(count)]
    sources, references = [e.msgid for e in entries], [e.msgstr for e in entries]
    languages = {"source_language": "en", "target_language": given.release.name.split("-")[-1]}
    print(f"| {' | '.join(COLUMNS)} |")
    for model in given.models:
        if not (store := given.work / Path(model).name).exists():
            memory = given.release / "memory.po"
            paec.build_store(store, memory, model=model, lazy=given.lazy, **languages)
        for controller in ("none", "auto"):
            cells = store.name, f"`{controller}`", *row(store, controller, sources, references)
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
