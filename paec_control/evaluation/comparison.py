"""Running several controllers on one test set."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from paec_control.decoding.controller import Controller
from paec_control.evaluation.scores import RESAMPLES, score_systems
from paec_control.models.host import Host
from paec_control.pipeline.pipeline import TextPipeline, line_units
from paec_control.pipeline.risk.labels import BAD_CHRF, auc, chrfs_of
from paec_control.progress import log, progress_bar
from paec_control.store.store import Store
from paec_control.types import Segment, TracedSentence


class Result(NamedTuple):
    hypotheses: list[str]
    statistics: dict[str, float]
    scores: dict[str, Any]
    traces: list[list[TracedSentence]]
    """For each line, if `trace` was asked for."""
    risks: np.ndarray
    bad: np.ndarray


def compare(
    store: Store,
    host: Host,
    controllers: Mapping[str, Controller],
    test: Sequence[Segment],
    trace: bool = False,
    **decoding: Any,
) -> dict[str, Result]:
    """`decoding` goes to `TextPipeline`. The first controller is the baseline."""
    sources = [segment.source for segment in test]
    if known := sum(store.segments.match(source) is not None for source in sources):
        log.warning(
            "%d of the %d sources are in the memory, which flatters it", known, len(sources)
        )
    references, found, statistics, bad_chrfs = [segment.target for segment in test], {}, {}, {}
    for controller in controllers.values():  # a warm-up, which also finds any that cannot run
        pipeline = TextPipeline(store, host, controller, **decoding)
        with pipeline.assessor.quiet():
            pipeline.translate(sources[:1])
    for name, controller in controllers.items():
        pipeline = TextPipeline(store, host, controller, **decoding)
        calibration = pipeline.assessor.calibration
        # A calibration is seldom for more than one of them, which the table shows.
        drift = nullcontext() if calibration else pipeline.assessor.quiet()
        with progress_bar(name, len(sources), "lines") as bar, drift:
            found[name] = pipeline.translate_units(line_units(sources), bar.update, trace)
        statistics[name] = pipeline.statistics.as_dict()
        bad_chrfs[name] = calibration.bad_chrf if calibration else BAD_CHRF
    hypotheses = {name: [each.text for each in own] for name, own in found.items()}
    scores = score_systems(hypotheses, references, store.manifest.model.target_language)
    results = {}
    for name, translations in found.items():
        risks = [each.risk for each in translations]
        bad = chrfs_of(translations, references) < bad_chrfs[name]
        ok = np.array([each.status == "ok" for each in translations])
        scores[name] |= {
            "ms_per_sentence": 1000 * statistics[name]["decode_seconds"] / len(sources),
            "retrieval_rate": statistics[name]["retrieval_rate"],
            "risk_auc": auc(risks, bad),
            "bad_rate": float(bad.mean()),
            "ok_rate": float(ok.mean()),
            "bad_among_ok": float(bad[ok].mean()) if ok.any() else None,
            "failed_rate": float(np.mean([each.status == "failed" for each in translations])),
        }
        results[name] = Result(
            hypotheses=hypotheses[name],
            statistics=statistics[name],
            scores=scores[name],
            traces=[[p.traced for p in each.passages if p.traced] for each in translations],
            risks=np.array(risks),
            bad=bad,
        )
    return results


def score_table(scores: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [["controller", "BLEU", "p", "chrF", "p", "ms/sentence"]]
    for name, score in scores.items():
        row = [name]
        for metric in ("bleu", "chrf"):
            p_value = score[f"{metric}_p_value"]
            row.append(f"{score[metric]:.2f} ± {score[f'{metric}_interval']:.2f}")
            row.append("" if p_value is None else f"{p_value:.3f}")
        rows.append([*row, f"{score['ms_per_sentence']:.1f}"])
    risk_rows = [["controller", "risk AUC", "bad", "failed", "ok", "bad among ok"]]
    for name, score in scores.items():
        shares = (score[key] for key in ("bad_rate", "failed_rate", "ok_rate", "bad_among_ok"))
        area = "" if score["risk_auc"] is None else f"{score['risk_auc']:.2f}"
        risk_rows.append([name, area, *("" if each is None else f"{each:.1%}" for each in shares)])
    baseline, score = next(iter(scores.items()))
    notes = [
        f"± is a 95% interval; p is against {baseline}, by a paired bootstrap of {RESAMPLES}.",
        f"Bad is a sentence chrF below {BAD_CHRF:g}, or below a calibration's own limit. "
        "Only paec calibrate lets a machine translation be ok.",
        score["bleu_signature"],
        score["chrf_signature"],
    ]
    return "\n".join([*_aligned(rows), "", *_aligned(risk_rows), "", *notes])


def _aligned(rows: list[list[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("   ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows)
    return [line.rstrip() for line in lines]
