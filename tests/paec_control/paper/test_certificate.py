import math

import numpy as np
import pytest
import torch

from paec_control.controllers.paper import actions
from paec_control.controllers.paper.certificate import certify, stability_metrics, ultimate_bound
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.sensors.clues import CLUES, MORE_CLUES
from paec_control.controllers.paper.sensors.scaler import Scaler
from paec_control.controllers.paper.trajectories import Trajectories
from paec_control.controllers.paper.verdict import findings, verdict
from paec_control.evaluation import energy_statistics
from paec_control.evaluation.energies import Start


def trajectories(real_factor, sentences=12, steps=10):
    """Errors that change by that factor at each step."""
    torch.manual_seed(0)
    position = torch.arange(steps).repeat(sentences)
    states = torch.full((len(position), 11), 0.3)
    states[:, :4] = (0.4 + 0.1 * torch.rand(sentences, 4)).repeat_interleave(steps, 0)
    states[:, :4] *= real_factor ** position[:, None]
    action = actions.encode([actions.FIRST] * len(position))
    clues, chrf = torch.rand(len(position), CLUES + MORE_CLUES), torch.rand(len(position))
    return Trajectories(
        position, states, states, states, states[:, :0], clues, action, states, chrf
    )


def certificate_of(real_factor):
    """The model always predicts that errors halve."""
    parts = Parts(Recipe(layers=1), 0).eval().requires_grad_(False)
    halving = torch.tensor([0.5] * 4 + [1] * 7)
    parts.dynamics.outcomes = lambda context, state, candidates: (
        (state * halving)[:, None].expand(-1, candidates.shape[1], -1) + 1e-3
    )
    data = trajectories(real_factor)
    return certify(parts, parts.dynamics, data, data)


def test_a_system_that_contracts_is_certified():
    certificate = certificate_of(0.5)
    assert certificate["certified"] and verdict(certificate).startswith("CERTIFIED")
    assert certificate["stability"]["clf_rate"] == certificate["stability"]["monotonic"] == 1
    assert certificate["lipschitz"]["max"] == pytest.approx(1)
    assert certificate["prediction"]["no_change"]["p_value"] < 0.01
    assert certificate["prediction"]["shuffled_actions"]["p_value"] == 1


def test_the_models_own_predictions_certify_nothing():
    certificate = certificate_of(1.05)
    assert (certificate["predicted_clf_rate"], certificate["stability"]["clf_rate"]) == (1, 0)
    assert not certificate["certified"] and verdict(certificate).startswith("NOT CERTIFIED")
    assert "VACUOUS" in findings(certificate)["Equation 3.6"]
    assert certificate["bounds"]["theorem_d_5"]["inside"] == 0


def test_the_five_metrics_of_f32():
    values = torch.tensor([1, 0.7, 0.5, 1, 0.9, 1.2, 0.3, 5])
    metrics = stability_metrics(values, torch.tensor([0, 0, 0, 1, 1, 1, 1, 2]), rate=0.2)
    assert list(metrics.values()) == pytest.approx([3 / 5, 1 / 5, 4 / 5, 1 / 2, 0])


def test_the_bound_of_equation_36():
    residuals = torch.tensor([[0.1, 0, 0, 0], [-0.1, 0, 0, 0]])
    disturbance = 0.1 + math.sqrt(0.01 / 0.05)
    expected = 2 * 2 * disturbance**2 / 0.2 * (1 + 2 * 2 * 0.8 / (0.2 * 0.5))
    assert ultimate_bound(residuals, torch.tensor([2, 1, 1, 0.5]), 0.2) == pytest.approx(expected)


def test_histories_and_failures_stay_within_their_sentence():
    data = trajectories(0.5, sentences=2, steps=3)
    history = data.situations(data.state, Scaler(), 2).history
    assert history.any(2).tolist() == [[False, False], [False, True], [True, True]] * 2
    torch.testing.assert_close(history[5, :, :11], data.state[3:5])
    times, failed = data.time_to(torch.tensor([0, 0, 0, 0, 1, 0], dtype=bool))
    assert (times.tolist(), failed.tolist()) == ([2, 1, 0, 1, 0, 0], [0, 0, 0, 1, 1, 0])


def test_mcnemar_is_exact():
    first, second = np.array([1] * 6 + [0, 1, 0], bool), np.array([0] * 6 + [1, 1, 0], bool)
    assert energy_statistics.mcnemar(first, second) == pytest.approx((6, 1, 2 * 8 / 2**7))
    assert energy_statistics.mcnemar(first, first).p_value == 1


def test_ties_share_their_ranks():
    shares = energy_statistics.rank_shares(np.array([[0.1, 0.5], [0.1, 0.2], [0.3, 0.4]]))
    assert shares.tolist() == [[0.25, 0.25, 0.5], [0.75, 0.25, 0], [0, 0.5, 0.5]]


def test_strata_follow_table_9():
    strata = energy_statistics.strata(Start(np.array([0.5, 1.0, 1.3, 1.1]), np.array([0, 0, 0, 1])))
    assert [np.flatnonzero(each).tolist() for each in strata.values()] == [[2, 3], [0]]
