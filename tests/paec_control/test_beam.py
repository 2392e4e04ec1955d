import itertools
import math

import torch
from hypothesis import given
from hypothesis import strategies as st

from paec_control.models.search import search

EOS = 0


class Table:
    """A model that looks up the next token's probabilities by sentence, position and last token."""

    def __init__(self, log_probs, beam):
        self.log_probs = log_probs
        self.sentences = torch.arange(len(log_probs)).repeat_interleave(beam)

    def next_log_probs(self, tokens):
        last = tokens[:, -1] if tokens.shape[1] else 0
        return self.log_probs[self.sentences, tokens.shape[1], last].clone()

    def reorder(self, order):
        self.sentences = self.sentences[order]


def mean_score(log_probs, tokens):
    steps = enumerate(zip([0, *tokens], [*tokens, EOS], strict=True))
    return sum(log_probs[position, last, token] for position, (last, token) in steps) / (
        len(tokens) + 1
    )


@given(st.integers(0, 999))
def test_a_beam_wide_enough_for_everything_finds_the_best(seed):
    torch.manual_seed(seed)
    limits, log_probs = [3, 1, 2], torch.randn(3, 4, 3, 3).log_softmax(3)
    found = search(Table(log_probs, 16), limits, 16, EOS)
    for sentence, limit in enumerate(limits):
        every = [list(t) for n in range(limit) for t in itertools.product([1, 2], repeat=n + 1)]
        assert found[sentence] == max(every, key=lambda t: mean_score(log_probs[sentence], t))


def test_poor_hypotheses_that_end_early_do_not_cut_off_a_sure_one():
    log_probs = torch.tensor([-9, 0, -20, -20.0]).repeat(1, 12, 4, 1)
    log_probs[0, 8] = torch.tensor([0, -math.inf, -20, -20])
    assert search(Table(log_probs, 2), [11], 2, EOS) == [[1] * 8]
