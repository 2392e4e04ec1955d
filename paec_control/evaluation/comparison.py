"""Running several controllers on one test set."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from paec_control.decoding.controller import Controller
from paec_control.evaluation.scores import RESAMPLES, score_systems
from paec_control.models.host import Host
from paec_control.pipeline.pipeline import TextPipeline, line_units
from paec_control.progress import log, progress_bar
from paec_control.store.store import Store
from paec_control.types import Segment, TracedSentence


class Result(NamedTuple):
    hypotheses: list[str]
    statistics: dict[str, float]
    scores: dict[str, Any]
    traces: list[list[TracedSentence]]
    """For each line, if `trace` was asked for."""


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
    hypotheses, statistics, traces = {}, {}, {}
    for controller in controllers.values():  # a warm-up, which also finds any that cannot run
        TextPipeline(store, host, controller, **decoding).translate(sources[:1])
    for name, controller in controllers.items():
        pipeline = TextPipeline(store, host, controller, **decoding)
        with progress_bar(name, len(sources), "lines") as bar:
            translations = pipeline.translate_units(line_units(sources), bar.update, trace)
        hypotheses[name] = [translation.text for translation in translations]
        traces[name] = [[p.traced for p in t.passages if p.traced] for t in translations]
        statistics[name] = pipeline.statistics.as_dict()
    references = [segment.target for segment in test]
    scores = score_systems(hypotheses, references, store.manifest.model.target_language)
    for name, counts in statistics.items():
        scores[name]["ms_per_sentence"] = 1000 * counts["decode_seconds"] / len(sources)
        scores[name]["retrieval_rate"] = counts["retrieval_rate"]
    return {n: Result(hypotheses[n], statistics[n], scores[n], traces[n]) for n in controllers}


def score_table(scores: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [["controller", "BLEU", "p", "chrF", "p", "ms/sentence"]]
    for name, score in scores.items():
        row = [name]
        for metric in ("bleu", "chrf"):
            p_value = score[f"{metric}_p_value"]
            row.append(f"{score[metric]:.2f} ± {score[f'{metric}_interval']:.2f}")
            row.append("" if p_value is None else f"{p_value:.3f}")
        rows.append([*row, f"{score['ms_per_sentence']:.1f}"])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["   ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
    baseline, score = next(iter(scores.items()))
    note = f"± is a 95% interval; p is against {baseline}, by a paired bootstrap of {RESAMPLES}."
    return "\n".join([*lines, "", note, score["bleu_signature"], score["chrf_signature"]])
