import pytest
import torch

from esm_sim import storage
from esm_sim.models import Backbone, BackboneConfig
from esm_sim.models.files import load_backbone
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks import get_task
from esm_sim.training import imitation, trials
from esm_sim.training.imitation import PROGRESS_FILE, Plan, train_backbone
from esm_sim.training.optimizer import Optimizer

TORSION = get_task("torsion")
TINY = {"batch_size": 8, "width": 8, "validation_episodes": 2, "validate_every": 2}


def history(folder):
    return storage.load_tensors(folder / PROGRESS_FILE, "training state")[1]["progress"]["history"]


def test_imitation_teaches_a_policy_to_reach_goals(tmp_path):
    plan = Plan(120, 256, width=32, validation_episodes=40, validate_every=60)
    train_backbone(get_task("navigation"), tmp_path, plan)
    assert load_backbone(tmp_path)[1]["validation"]["success"] >= 10


def test_an_interrupted_run_resumes_and_never_meets_a_test_episode(tmp_path, monkeypatch):
    step, updates, splits = Optimizer.step, [], set()

    def interrupted_once(optimizer, rate, update):
        updates.append(update)
        if updates == [1, 2, 3]:
            raise KeyboardInterrupt
        assert optimizer.state or update == 1
        step(optimizer, rate, update)

    def noted_seeds(split, *others):
        splits.add(split)
        return episode_seeds(split, *others)

    monkeypatch.setattr(Optimizer, "step", interrupted_once)
    for module in (imitation, trials):
        monkeypatch.setattr(module, "episode_seeds", noted_seeds)
    with pytest.raises(KeyboardInterrupt):
        train_backbone(TORSION, tmp_path, Plan(4, **TINY))
    train_backbone(TORSION, tmp_path, Plan(4, **TINY))
    train_backbone(TORSION, tmp_path, Plan(4, **TINY))
    assert updates == [1, 2, 3, 3, 4]
    assert [result["update"] for result in history(tmp_path)] == [2, 4]
    assert splits == {Split.TRAINING, Split.VALIDATION}


def test_training_stops_when_validation_stalls_and_keeps_the_best(tmp_path, monkeypatch):
    scores = iter([1, 5, 4, 3, 9])
    result = {"success": 0, "violations": 0}
    monkeypatch.setattr(trials.Trials, "score", lambda *_: result | {"score": next(scores)})
    train_backbone(TORSION, tmp_path, Plan(100, **TINY, patience=2))
    assert len(history(tmp_path)) == 4
    assert load_backbone(tmp_path)[1]["validation"]["update"] == 4


def test_the_optimizer_finds_the_stiff_direction_of_a_regression_and_solves_it():
    torch.manual_seed(0)
    inputs = torch.randn(256, 8) * torch.logspace(0, -2, 8) @ torch.linalg.qr(torch.randn(8, 8))[0]
    targets, model = inputs @ torch.randn(8, 16), torch.nn.Linear(8, 16)
    optimizer = Optimizer(model)
    for update in range(1, 301):
        (loss := (model(inputs) - targets).square().mean()).backward()
        optimizer.step(0.02 * (1 - update / 301), update)
    assert loss < 0.002 * targets.square().mean()
    stiffest = torch.linalg.svd(inputs)[2][0]
    assert (stiffest @ optimizer.state["weight.basis"]).abs().max() > 0.95


def test_the_backbone_names_a_wrong_observation():
    backbone = Backbone(BackboneConfig(24, 2, width=8, memory_size=8, decoder_size=8))
    with pytest.raises(ValueError, match=r"observation must have shape \(1, 24\), got \(1, 23\)"):
        backbone.propose(backbone.initial_state(1), torch.zeros(1, 23))
