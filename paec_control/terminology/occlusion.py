"""Which source word a word of a translation comes from, by asking the model.

Source words are left out in turn. The words of the translation that then become less likely are
its own. This needs no attention weights, so it works with every host, and with any memory.
"""

import bisect
import itertools

import numpy as np

from paec_control.models.host import Host
from paec_control.terminology.phrases import Sentence

_ROWS_AT_ONCE = 512  # each holds a whole vocabulary's probabilities


def occlusion_scores(
    host: Host, source: Sentence, target: Sentence, hidden: list[int]
) -> np.ndarray:
    """[source words, target words]: the nats that each target word loses without each of the
    `hidden` words of the source."""
    tokenizer, scores = host.tokenizer, np.zeros((len(source.words), len(target.words)))
    pieces = tokenizer.split_target(target.text)
    cuts = (source.words[place] for place in hidden)
    texts = [source.text, *(source.text[: w.start] + source.text[w.end :] for w in cuts)]
    sources = [
        tokenizer.source_vocabulary.ids(tokenizer.split_source(" ".join(text.split())))
        for text in texts
    ]
    if max(map(len, sources)) > host.max_source_length or len(pieces) > host.max_target_length:
        return scores
    whole, *others = _log_probs(host, sources, tokenizer.target_vocabulary.ids(pieces))
    # A piece counts for each word that it has a character of, spaces aside.
    ends = [len("".join(target.text[: word.end].split())) for word in target.words]
    sizes = (len("".join(tokenizer.join(pieces[: n + 1]).split())) for n in range(len(pieces)))
    spans = itertools.pairwise([0, *itertools.accumulate(sizes, max)])
    for token, (start, end) in enumerate(spans):
        first, last = bisect.bisect_right(ends, start), bisect.bisect_left(ends, end)
        for place, without in zip(hidden, others, strict=True):
            scores[place, first : max(first, last) + 1] += whole[token] - without[token]
    return scores.clip(0)


def _log_probs(host: Host, sources: list[list[int]], tokens: list[int]) -> list[np.ndarray]:
    """Of `tokens`, given each source."""
    found, size = list[np.ndarray](), max(_ROWS_AT_ONCE // (len(tokens) + 1), 1)
    for start in range(0, len(sources), size):
        batch = sources[start : start + size]
        log_probs = host.teacher_force(batch, [tokens] * len(batch), score=True).log_probs
        assert log_probs is not None
        rows = log_probs.float().numpy().reshape(len(batch), len(tokens) + 1, -1)
        found.extend(rows[:, np.arange(len(tokens)), tokens])
    return found
