"""BLEU and chrF by sacreBLEU, with their signatures and a paired bootstrap."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from paec_control.languages import base_language

RESAMPLES = 1000
# sacreBLEU's own choices for Japanese and Korean need MeCab.
_BLEU_TOKENISERS = {"zh": "zh", "yue": "zh"} | dict.fromkeys(
    ("ja", "km", "ko", "lo", "my", "th"), "char"
)


def score_systems(
    hypotheses: Mapping[str, Sequence[str]], references: Sequence[str], language: str
) -> dict[str, dict[str, Any]]:
    """For each system and metric: the score, half its 95% interval, a p-value and a signature.

    The p-values compare each system with the first, whose own are None.
    """
    tokeniser = _BLEU_TOKENISERS.get(base_language(language), "13a")
    metrics = {
        "bleu": BLEU(tokenize=tokeniser, force=True, references=[references]),
        "chrf": CHRF(references=[references]),
    }
    logger = logging.getLogger("sacrebleu")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        systems = list(hypotheses.items())
        test = PairedTest(systems, metrics, references=None, test_type="bs", n_samples=RESAMPLES)
        signatures, columns = test()
    finally:
        logger.setLevel(level)
    scores: dict[str, dict[str, Any]] = {name: {} for name in hypotheses}
    for metric, (title, signature) in zip(metrics, signatures.items(), strict=True):
        results: Any = columns[title]
        for name, result in zip(hypotheses, results, strict=True):
            p_value = None if result.p_value is None else float(result.p_value)
            if p_value and result.score == results[0].score:  # sacreBLEU calls a tie significant
                p_value = 1.0
            scores[name] |= {
                metric: float(result.score),
                f"{metric}_interval": float(result.ci),
                f"{metric}_p_value": p_value,
                f"{metric}_signature": f"{title}|{signature.format()}",
            }
    return scores
