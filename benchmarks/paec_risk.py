"""How well risk finds the bad lines of a release, and whether a calibration's bound holds.

    python benchmarks/paec_risk.py STORE RELEASE [--save FILE.jsonl]

STORE is built from RELEASE/memory.po. It is calibrated on dev.po, and judged on test.po.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polib
from sacrebleu.metrics import CHRF
from scipy.stats import mannwhitneyu

import paec
from paec_control.pipeline.risk.bound import threshold_for

MAX_ERROR, BAD_CHRF, SPLITS = 0.05, 40, 200


def broken_bounds(risks, bad):
    """Calibrate on a random half. In how many splits does the error pass the bound: in the other
    half, which is a noisy estimate, and in the whole set; and what share passes on average?"""
    generator, outcomes = np.random.default_rng(0), []
    for _ in range(SPLITS):
        first, second = np.array_split(generator.permutation(len(risks)), 2)
        ok = risks < threshold_for(risks[first], bad[first], MAX_ERROR)
        other, whole = bad[second][ok[second]], bad[ok]
        broken = (each.sum() > MAX_ERROR * len(each) for each in (other, whole))
        outcomes.append([*broken, ok[second].mean()])
    return np.mean(outcomes, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("release", type=Path)
    parser.add_argument("--save", type=Path, help="each test line, for reading")
    arguments = parser.parse_args()
    entries = [e for e in polib.pofile(str(arguments.release / "test.po")) if e.msgstr]
    with paec.Translator(arguments.store) as translator:
        print("dev:", translator.calibrate(arguments.release / "dev.po", max_error=MAX_ERROR))
        records = translator.assess([entry.msgid for entry in entries])
    chrf = CHRF()
    for record, entry in zip(records, entries, strict=True):
        record["reference"] = entry.msgstr
        record["chrf"] = chrf.sentence_score(record["translation"], [entry.msgstr]).score
    if arguments.save:
        lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        arguments.save.write_text("".join(lines), "utf-8")
    risks, scores, status = (
        np.array([r[key] for r in records]) for key in ("risk", "chrf", "status")
    )
    bad, ok = scores < BAD_CHRF, status == "ok"
    area = mannwhitneyu(risks[bad], risks[~bad]).statistic / bad.sum() / (~bad).sum()
    total = chrf.corpus_score([r["translation"] for r in records], [[e.msgstr for e in entries]])
    print(f"test: {len(records)} lines, chrF {total.score:.2f}, {bad.mean():.1%} bad")
    print(f"failed {np.mean(status == 'failed'):.1%}; AUC {area:.3f}")
    print(f"ok {ok.mean():.1%}, of which {bad[ok].sum()} of {ok.sum()} bad")
    machine = (risks > 0) & (status != "failed")
    other, whole, passing = broken_bounds(risks[machine], bad[machine])
    print(
        f"{SPLITS} splits of test: {passing:.1%} pass; the bound breaks on the other half in",
        end=" ",
    )
    print(f"{other:.1%}, and on the whole set in {whole:.1%}")


if __name__ == "__main__":
    main()
