"""Strategies, candidates, gains and the planner."""

import collections
import dataclasses
import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from paec_control.controllers.paper import actions, gain, strategies
from paec_control.controllers.paper.actions import SKIP, Action
from paec_control.controllers.paper.networks import Situation
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.planner import Planner
from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.risk import RiskEnergy
from paec_control.controllers.paper.sensors.clues import CLUES, ODDS, ODDS_SCALE
from paec_control.controllers.paper.sensors.state import State
from paec_control.store.neighbours import Neighbours

# Its effective confidence is 0.7 × 0.5 + 0.3 × 0.5, which halves λ.
CALM = State(0.1, 0, 0.1, 0.1, 0.5, 0.5, 0.3, 0, 0.5, 0.5, 0.5)
ALONE = Recipe(layers=1, over_auto=False, risk_energy=False)


@pytest.mark.parametrize(
    ("strategy", "changes", "expected"),
    [
        ("balanced", {}, ("hnsw", 4, 0.1)),
        ("balanced", {"memory": 0.9}, ("none", 0, 0)),
        ("balanced", {"memory": 0.8, "drift": 0.9}, ("ivfpq", 16, 0.25)),
        ("balanced", {"latency": 0.3, "repetition": 0.8}, ("exact", 12, 0.2)),
        ("balanced", {"surprisal": 0.9}, ("hnsw", 8, 0.15)),
        ("balanced", {"drift": 0.7, "uncovered": 0.8}, ("hnsw", 8, 0.165)),
        ("quality_first", {}, ("ivfpq", 4, 0.1)),
        ("quality_first", {"drift": 0.5}, ("hnsw", 8, 0.175)),
        ("quality_first", {"drift": 1, "uncovered": 1}, ("exact", 16, 0.35)),
        ("quality_first", {"drift": 1, "memory": 0.85}, ("ivfpq", 4, 0.25)),
        ("quality_first", {"memory": 0.96}, ("none", 0, 0)),
        ("resource_guardian", {}, ("none", 0, 0)),
        ("resource_guardian", {"drift": 1, "uncovered": 1}, ("ivfpq", 2, 0.25)),
        ("resource_guardian", {"drift": 1, "uncovered": 1, "latency": 0.7}, ("none", 0, 0)),
        ("resource_guardian", {"drift": 1, "uncovered": 1, "consistency": 0.2}, ("none", 0, 0)),
        ("stability_averse", {"stability": 1, "volatility": 0}, ("none", 0, 0)),
        ("stability_averse", {"drift": 0.8, "uncovered": 1}, ("hnsw", 12, 0.275)),
        ("stability_averse", {"drift": 1.8, "uncovered": 1, "memory": 0.8}, ("ivfpq", 8, 0.25)),
        ("dangerous", {}, ("exact", 16, 0.9)),
        ("dangerous", {"memory": 0.8, "drift": 1}, ("exact", 16, 0.8)),
        ("dangerous", {"drift": 1}, ("none", 0, 0)),
        ("dangerous", {"stability": 0.1, "consistency": 0.9}, ("none", 0, 0)),
        ("dangerous", {"latency": 0.8}, ("exact", 16, 0.8)),
    ],
)
def test_strategies_follow_appendix_e(strategy, changes, expected):
    action = getattr(strategies, strategy)(CALM._replace(**changes))
    assert dataclasses.astuple(action) == pytest.approx(expected)


def test_strategies_are_drawn_in_the_papers_mix():
    generator = random.Random(0)
    counts = collections.Counter(strategies.mixed(CALM, generator) for _ in range(20_000))
    shares = [counts[strategy(CALM)] / 20_000 for strategy in strategies.MIX]
    assert shares == pytest.approx([0.4, 0.3, 0.2, 0.07, 0.03], abs=0.01)


@given(st.lists(st.floats(0, 1), min_size=11, max_size=11), st.integers(0, 99))
def test_any_action_survives_its_encoding(values, seed):
    chosen = [
        f(State(*values), random.Random(seed)) for f in (strategies.mixed, strategies.probing)
    ]
    decision = actions.decision_of(actions.encode(chosen))
    assert decision.k.tolist() == [action.k for action in chosen]
    assert decision.index == [action.index for action in chosen]
    assert all((action.k == 0) == (action == SKIP) and action.k <= 16 for action in chosen)


def test_algorithm_2_keeps_the_index_and_clips():
    (candidates,) = actions.local_candidates(actions.encode([Action("hnsw", 16, 0.125)]))
    assert candidates[:, :4].tolist() == [[0, 0, 1, 0]] * 5
    assert candidates[:, 4:].tolist() == [[1, 0.125], [1, 0.125], [0.75, 0.125], [1, 0.375], [1, 0]]


def test_matches_count_the_ngrams_that_are_left():
    reference = [5, 6, 7, 8, 9, 1]
    assert gain.matches([5, 6, 7], 8, reference) == 1
    assert gain.matches([9, 7], 8, reference) == 0.5
    assert gain.matches([8, 5], 8, reference) == 0
    assert gain.matches([5], 1, reference) == 0
    assert gain.matches([5, 6, 7, 8, 9], 1, reference) == 1


def test_one_search_shows_the_gain_of_every_action():
    log_probs = torch.tensor([[0.0, 0, 0, 0.9, 0.1]] * 2).log()
    tokens = torch.full((2, 16), 4)
    neighbours = Neighbours(torch.zeros(2, 16), tokens, tokens, tokens)
    gains = gain.observed_gains([[], []], [[4, 1], [3, 1]], log_probs, neighbours, 1.0, 2)
    assert gains.tolist() == [[0, 0, 0.25, 0.25, 0.25] * 3, [0, 0, -0.25, -0.25, -0.25] * 3]


def planner_with(**changes):
    """V does not depend on the action, and the gain peaks at λ = 0.5 where clue 0 is 1."""
    torch.manual_seed(0)
    parts = Parts(dataclasses.replace(ALONE, **changes), 0).eval().requires_grad_(False)
    parts.costs.copy_(actions.index_costs(300_000))
    parts.dynamics.embed_action.weight.zero_()
    parts.gain.forward = lambda clues, amounts: (
        0.2 * amounts[..., 1] * (clues[:, :1] - amounts[..., 1])
    )
    return Planner(parts)


def plan(planner, pressure, clue):
    state, clues = torch.full((1, 11), 0.2), torch.full((1, CLUES), clue)
    state[0, 4] = pressure
    with torch.inference_mode():
        (action,) = planner.plan(Situation(state, torch.zeros(1, 4, 17), torch.zeros(1, 0)), clues)
    return actions.CHOICES[action[:4].argmax()], round(float(action[5]), 2)


def test_the_planner_weighs_gain_against_cost_and_pressure():
    planner = planner_with()
    assert plan(planner, 0.1, 1.0) == ("ivfpq", 0.5)
    assert plan(planner, 0.1, 0.0) == ("none", 0)
    assert plan(planner, 0.88, 1.0) == ("none", 0)
    assert plan(planner_with(forced_retrieval=True), 0.88, 0.0) == ("ivfpq", 0.2)


def test_refinement_finds_what_lies_between_the_candidates():
    local = {"local_candidates": True, "cost_weight": 0}
    assert plan(planner_with(**local), 0.1, 1.2) == ("hnsw", 0.5)
    assert plan(planner_with(**local, refinement_steps=2), 0.1, 1.2) == ("hnsw", 0.6)


def test_the_published_planner_picks_the_lowest_predicted_v():
    torch.manual_seed(0)
    recipe = dataclasses.replace(ALONE, local_candidates=True, gain_weight=0, cost_weight=0)
    parts = Parts(recipe, 0).eval()
    situation = Situation(torch.rand(8, 11), torch.zeros(8, 4, 17), torch.zeros(8, 0))
    candidates = actions.local_candidates(actions.encode([actions.FIRST]))[0]
    outcomes = [parts.dynamics(situation, action.expand(8, -1)) for action in candidates]
    best = torch.stack(outcomes, 1)[..., :4].square().sum(2).argmin(1)
    assert torch.equal(Planner(parts).plan(situation, torch.zeros(8, CLUES)), candidates[best])


def test_over_auto_the_planner_spends_less_as_pressure_rises_and_a_change_gets_unlikely():
    parts = Parts(Recipe(layers=1), 0).eval().requires_grad_(False)
    parts.costs.copy_(actions.index_costs(300_000))
    chances = torch.tensor([0.002, 0.05, 0.3, 0.9])
    state, clues = torch.full((4, 11), 0.1), torch.zeros(4, parts.clues)
    clues[:, ODDS] = chances.logit() / ODDS_SCALE
    efforts = []
    for pressure in (0.1, 0.7, 0.88):
        state[:, 4] = pressure
        situation = Situation(state, torch.zeros(4, 4, 17), torch.zeros(4, 0))
        efforts.append(Planner(parts).plan(situation, clues)[:, 4].tolist())
    assert efforts == [[0, 0.5, 1, 1], [0, 0, 0.25, 1], [0, 0, 0, 0]]


def test_the_risk_energy_learns_what_goes_with_a_low_chrf():
    torch.manual_seed(0)
    states, clues = torch.randn(400, 11), torch.randn(400, 3)
    chrf = 50 + 20 * clues[:, 1] - 10 * states[:, 2] + 5 * torch.randn(400)
    risk = RiskEnergy(3)
    risk.fit(states[:200], clues[:200], chrf[:200])
    found = risk.of(states[200:, None], clues[200:])[:, 0]
    assert torch.corrcoef(torch.stack([found, chrf[200:]]))[0, 1] < -0.9
