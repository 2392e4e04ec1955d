from functools import partial

import pytest

from esm_sim.methods.source import CheckpointSource
from esm_sim.rollout import roll_out
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks import TASK_NAMES, get_task


def run(task, method, count):
    seeds = episode_seeds(Split.VALIDATION, 99, range(count))
    return roll_out(task, partial(CheckpointSource(task).controller, method), seeds)


@pytest.mark.parametrize(
    ("name", "scenario"),
    [("navigation", "closed-door"), ("torsion", "knot"), ("torsion", "miscalibrated")],
)
def test_escalation_fires_in_each_failure_and_does_no_harm(name, scenario, end_episodes_at):
    if scenario == "miscalibrated":  # it runs eagerly
        end_episodes_at(45)
    task = get_task(name).under(scenario)
    alone, guarded = (run(task, method, 8) for method in ("esm", "esm-escalating"))
    assert (guarded["escalated"] > 0).sum() >= 6
    assert guarded["is_success"].sum() >= alone["is_success"].sum()
    if scenario == "closed-door":
        assert guarded["reached"].sum() >= alone["reached"].sum() + 3


@pytest.mark.parametrize("name", TASK_NAMES)
def test_escalation_spares_ordinary_episodes(name):
    episodes = run(get_task(name), "esm-escalating", 60)
    assert (episodes["escalated"] > 0).mean() <= 0.1


@pytest.mark.parametrize(
    ("name", "scenario"),
    [("navigation", "crowded"), ("navigation", "noisy-rays"), ("torsion", "rough")],
)
def test_the_repair_keeps_its_lead_under_a_shift(name, scenario):
    frozen, repaired = (run(get_task(name).under(scenario), m, 40) for m in ("frozen", "esm"))
    assert repaired["is_success"].sum() > frozen["is_success"].sum()
    assert repaired["violations"].sum() < 0.6 * frozen["violations"].sum()
