import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from paec_control.controllers.paper.sensors.scaler import Scaler
from paec_control.controllers.paper.sensors.state import energy
from paec_control.decoding import signals
from paec_control.decoding.mixture import mix

seeds = st.integers(0, 999)


def test_surprisal_runs_from_certainty_to_uniform():
    probs = torch.tensor([[1.0, 0, 0, 0], [0.5, 0.5, 0, 0], [0.25] * 4])
    assert signals.surprisal(signals.entropy(probs.log()), 4).tolist() == pytest.approx([0, 0.5, 1])


@given(seeds, st.sampled_from([0.0, 0.4, 1.0]))
def test_mixed_entropy_is_that_of_the_mixture(seed, weight):
    torch.manual_seed(seed)
    log_probs, tokens = torch.randn(3, 9).log_softmax(1), torch.randint(9, (3, 6))
    shares = weight * torch.randn(3, 6).softmax(1)
    same = (tokens[:, :, None] == tokens[:, None, :]).float()
    probs = log_probs.gather(1, tokens).exp()
    found = signals.mixed_entropy(signals.entropy(log_probs), probs, same, shares)
    expected = signals.entropy(mix(log_probs, tokens, shares, 0, 0))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@given(seeds, st.integers(0, 30))
def test_repetition_is_the_mean_cosine_of_the_last_twenty(seed, length):
    torch.manual_seed(seed)
    table, tokens = torch.rand(7, 5), torch.randint(7, (1, length))
    pairs = itertools.combinations(table[tokens[0, -20:]], 2)
    cosines = [float(F.cosine_similarity(a, b, dim=0)) for a, b in pairs] or [0]
    expected = sum(cosines) / len(cosines)
    assert float(signals.repetition(tokens, table)) == pytest.approx(expected, abs=1e-5)


@given(seeds, st.sampled_from([4, 300, 1281, 3000]))
def test_best_scores_are_the_top_ten(seed, size):
    torch.manual_seed(seed)
    scores = torch.randn(2, size)
    scores[0, -3:] += 5
    assert torch.equal(signals.best_scores(scores), scores.topk(min(10, size)).values)


def test_context_signals_follow_definition_a7():
    assert float(signals.confidence(torch.tensor([[5.0, 2, 0]]))) == pytest.approx(
        1 / (1 + math.e**-2)
    )
    moments = torch.tensor([[0.2 + 0.8, 0.04 + 0.64]])
    assert float(signals.volatility(moments, 2)) == pytest.approx(math.sqrt(0.09 + 1e-6))
    query = torch.tensor([[1.0, 0]])
    assert float(signals.consistency(query, torch.tensor([[-3.0, 4]]))) == pytest.approx(0.2)
    assert float(signals.stability(query, torch.tensor([[1.0, 1]]), 2)) == 0.75
    assert float(signals.stability(query, torch.zeros(1, 2), 0)) == 0


def test_energy_weighs_the_four_errors_alone():
    state = torch.tensor([1.0, 2, 3, 4, *[9] * 7])
    assert energy(state) == 30
    assert energy(state, torch.tensor([2.0, 0, 1, 0])) == 11


@given(seeds)
def test_the_scaler_standardises_and_can_be_undone(seed):
    torch.manual_seed(seed)
    states = torch.rand(2000, 11) ** 3
    states[:, 1] = torch.randint(3, (2000,)) / 2  # coverage is mostly ties
    states[:, 5] = 0.1
    states[:, 4] = torch.rand(2000) ** 0.5
    scaler = Scaler()
    scaler.fit(states)
    scaled = scaler(states)
    assert scaled[:, 0].mean().abs() < 1e-3 and scaled[:, 0].std() == pytest.approx(1, abs=1e-2)
    assert float(scaled[:, 4].median()) == pytest.approx(0, abs=0.05)
    assert float(scaled[:, 4].quantile(0.8413)) == pytest.approx(1, abs=0.1)
    unseen = torch.rand(50, 11)
    torch.testing.assert_close(scaler.inverse(scaler(unseen)), unseen, atol=1e-3, rtol=0)
    slopes = (scaler(unseen + 1e-2) - scaler(unseen)) / 1e-2
    assert 0 < slopes.min() <= slopes.max() <= scaler.lipschitz_constant() * 1.01
