"""Refusing, before the long work of a build, a model that cannot translate the memory.

Each test compares the sample with itself, so none depends on how good the model is, or on how hard
the language.
"""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from paec_control.errors import PaecError
from paec_control.models.host import Attended, Host, PromptedHost, Sequences
from paec_control.store.keys import pieces_of
from paec_control.store.segments import SegmentDatabase
from paec_control.text.identification import language_instead
from paec_control.text.markup.masking import keyed_texts
from paec_control.types import ModelSpec, Segment

SKIP_VARIABLE = "PAEC_SKIP_MODEL_CHECK"
_READ_SEGMENTS, _SCORED_PAIRS, _FEWEST_PAIRS = 200, 20, 8
_USUAL_LENGTH, _LONGEST = 60, 400  # characters
_PAIRS_AT_ONCE = 4  # each token brings a whole distribution with it
_GUESSING = 0.85  # of the surprise of a uniform guess
_LEAST_GAIN = 0.2
_LEAST_RECALL = 0.06
_GRAM, _FEWEST_GRAMS = 5, 100  # of bytes, so that it is a syllable or two in any script


class Scores(NamedTuple):
    surprise: float
    """Nats for each token of the targets."""
    gain: float
    """By how much that is lower than with other segments' sources."""
    recall: float | None
    """Of what the targets do not copy from their sources, the share that the model writes too."""


def require_fit(database: SegmentDatabase, spec: ModelSpec, host: Host | None = None) -> None:
    """With no `host`, only the memory's languages are checked."""
    if os.environ.get(SKIP_VARIABLE, "0") not in ("", "0"):
        return
    sample = [segment for _, segment in database.sample(_READ_SEGMENTS)]
    if reason := _wrong_languages(sample, spec) or (host and _failure(sample, spec, host)):
        raise PaecError(f"{reason} (--skip-model-check overrides)")


def scores_of(host: Host, pairs: Sequence[tuple[list[int], list[int]]]) -> Scores:
    sources, targets = [source for source, _ in pairs], [target for _, target in pairs]
    surprise = _surprise(host, sources, targets)
    gain = _surprise(host, [*sources[1:], sources[0]], targets) - surprise
    # With no examples, a small chat model says little of what it can do with them.
    recall = None if isinstance(host, PromptedHost) else _recall(host, sources, targets)
    return Scores(surprise, gain, recall)


def scored_pairs(host: Host, sample: Sequence[Segment]) -> list[tuple[list[int], list[int]]]:
    """The tokens of those that are nearest to a short sentence in length."""
    tokenizer, pairs = host.tokenizer, dict[tuple[int, ...], list[int]]()
    for segment in sorted(sample, key=lambda each: abs(len(each.source) - _USUAL_LENGTH)):
        if segment.source == segment.target or len(segment.source + segment.target) > 2 * _LONGEST:
            continue
        source, target = pieces_of(segment, tokenizer)
        if 0 < len(source) <= host.max_source_length and 0 < len(target) <= host.max_target_length:
            key = tuple(tokenizer.source_vocabulary.ids(source))
            pairs[key] = tokenizer.target_vocabulary.ids(target)
        if len(pairs) == _SCORED_PAIRS:
            break
    return [(list(source), target) for source, target in pairs.items()]


def _wrong_languages(sample: Sequence[Segment], spec: ModelSpec) -> str | None:
    pairs, (source, target) = list(map(keyed_texts, sample)), spec.languages
    ours = language_instead(pairs, source, target)
    theirs = language_instead([pair[::-1] for pair in pairs], target, source)
    if (ours, theirs) == (target, source):
        return (
            f"the direction seems to be wrong: the memory's sources look like {target}, and its "
            f"translations like {source}; swap its files or columns, or --from and --to"
        )
    sides = ("sources", ours, "--from", source), ("translations", theirs, "--to", target)
    for side, found, flag, named in sides:
        if found:
            return (
                f"the language seems to be wrong: the memory's {side} look like {found}, "
                f"and {flag} is {named}"
            )
    return None


def _failure(sample: Sequence[Segment], spec: ModelSpec, host: Host) -> str | None:
    if len(pairs := scored_pairs(host, sample)) < _FEWEST_PAIRS:
        return None
    scores, cannot = scores_of(host, pairs), f"{spec.name} cannot translate this memory"
    if _translates(scores):
        return None
    if not scores.surprise < _GUESSING * math.log(len(host.tokenizer.target_vocabulary)):
        return (
            f"{cannot}: it predicts the translations no better than by chance, so its weights "
            "are likely damaged or untrained, or its tokenizer is another model's"
        )
    swapped = scored_pairs(host, [Segment(each.target, each.source) for each in sample])
    if len(swapped) >= _FEWEST_PAIRS and _translates(scores_of(host, swapped)):
        return (
            f"{cannot}: the direction seems to be wrong, as it translates the memory's "
            "translations into its sources"
        )
    if scores.gain < _LEAST_GAIN:
        return (
            f"{cannot}: a source tells it nothing of its translation, so it likely lacks the "
            "language, the memory's lines are out of step, or its weights are damaged"
        )
    return (
        f"{cannot}: what it writes has {scores.recall:.0%} in common with the translations, so it "
        f"likely writes another language than theirs ({spec.target_language}), or its weights are "
        "damaged"
    )


def _translates(scores: Scores) -> bool:
    return scores.gain >= _LEAST_GAIN and (scores.recall is None or scores.recall >= _LEAST_RECALL)


def _surprise(host: Host, sources: Sequences, targets: Sequences) -> float:
    total, eos = 0.0, host.tokenizer.target_vocabulary.eos
    for start in range(0, len(sources), _PAIRS_AT_ONCE):
        batch = slice(start, start + _PAIRS_AT_ONCE)
        log_probs = host.teacher_force(sources[batch], targets[batch], score=True).log_probs
        assert log_probs is not None
        truth = [token for target in targets[batch] for token in (*target, eos)]
        most = 2 * math.log(log_probs.shape[1])  # a banned token counts as a rare one
        total += float(log_probs[range(len(truth)), truth].neg().clamp(max=most).sum())
    return total / sum(len(target) + 1 for target in targets)


def _recall(host: Host, sources: Sequences, targets: Sequences) -> float | None:
    tokenizer = host.tokenizer
    pieces = tokenizer.source_vocabulary.printable(), tokenizer.target_vocabulary.printable()

    def grams(tokens: Sequence[int], side: int) -> set[bytes]:
        data = tokenizer.join([p for t in tokens if (p := pieces[side][t])]).casefold().encode()
        return {data[start : start + _GRAM] for start in range(len(data) - _GRAM + 1)}

    wanted = [grams(t, 1) - grams(s, 0) for s, t in zip(sources, targets, strict=True)]
    if (total := sum(map(len, wanted))) < _FEWEST_GRAMS:
        return None
    outputs = host.decode(sources, _ModelAlone(), 1)
    return sum(len(own & grams(o, 1)) for own, o in zip(wanted, outputs, strict=True)) / total


class _ModelAlone:
    """A step that needs no store."""

    uses_memory, extra_pieces, needs_attention = False, 0, False

    def mix(
        self, tokens: Tensor, keys: Tensor, log_probs: Tensor, attended: Attended | None = None
    ) -> Tensor:
        return log_probs

    def draft(self, tokens: Tensor) -> list[int]:
        return []

    def reorder(self, order: Tensor) -> None:
        pass
