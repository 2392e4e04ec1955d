import os
import shutil
import sys
from functools import partialmethod
from pathlib import Path

import pytest
import torch
from torch import nn

from esm_sim.cli import main
from esm_sim.correction import Objective, Settings, Stream
from esm_sim.tasks.task import Task
from esm_sim.training import calibration, gate

FACTORY = """
import gymnasium, torch
from esm_sim.correction import Objective
from esm_sim.policies import PolicyTask, Recurrent

def task():
    torch.manual_seed(0)
    cell, head = torch.nn.GRUCell(3, 8), torch.nn.Linear(8, 1)
    step = lambda x, h: (head(h := cell(x, h)), h)
    model = Recurrent(step, lambda size: torch.zeros(size, 8), readout=head)
    brake = Objective.from_residuals(lambda torque, seen: torque + seen[:, 2:])
    return PolicyTask(model, brake, env="ShortPendulum-v0")

if "ShortPendulum-v0" not in gymnasium.registry:
    pendulum = gymnasium.spec("Pendulum-v1").entry_point
    gymnasium.register("ShortPendulum-v0", pendulum, max_episode_steps=4)
"""


@pytest.fixture(scope="session", autouse=True)
def compiler_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "ESM_CACHE", os.environ.get("ESM_CACHE") or str(tmp_path_factory.mktemp("built"))
        )
        yield


@pytest.fixture
def old_checkpoint(tmp_path):
    """A copy of a tiny navigation checkpoint in format version 1."""
    return Path(shutil.copytree(Path(__file__).parent / "fixtures" / "v1", tmp_path / "v1"))


@pytest.fixture
def tuned_checkpoint(tmp_path):
    """A copy of a tiny navigation checkpoint with every baseline, and its ablations."""
    return Path(shutil.copytree(Path(__file__).parent / "fixtures" / "v2", tmp_path / "v2"))


@pytest.fixture
def end_episodes_at(monkeypatch):
    def shorten(steps):
        make_envs = partialmethod(Task.make_envs, max_episode_steps=steps)
        monkeypatch.setattr(Task, "make_envs", make_envs)

    return shorten


@pytest.fixture
def short_episodes(end_episodes_at):
    end_episodes_at(6)


@pytest.fixture
def brief_search(monkeypatch):
    """Calibration with every stage, and few candidates in each."""
    monkeypatch.setattr(calibration, "_DAMPINGS", (1e-1, 1e-3))
    monkeypatch.setattr(calibration, "_COVERAGES", (0.99,))
    monkeypatch.setattr(calibration, "_variants", lambda *_: [])
    monkeypatch.setattr(gate, "_QUANTILES", (0.7, 0.0))


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    """The name of a user's module, in the current folder, whose `task` is a factory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_pendulum.py").write_text(FACTORY)
    yield "my_pendulum"
    sys.modules.pop("my_pendulum", None)


@pytest.fixture
def esm(capsys):
    """Runs the command line; gives its exit status, its output and its errors."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


class Toy(nn.Module):
    """A small recurrent model that contracts by 0.7 a step, with a state of two parts."""

    contraction = 0.7

    def __init__(self, seed=0, dtype=torch.float64):
        super().__init__()
        torch.manual_seed(seed)
        self.recur = nn.Parameter(self.contraction * torch.linalg.qr(torch.randn(12, 12))[0])
        self.embed = nn.Linear(3, 12)
        self.head = nn.Sequential(nn.Linear(12, 16), nn.Tanh(), nn.Linear(16, 4))
        self.to(dtype)

    def initial_state(self, batch_size):
        zeros = self.recur.new_zeros
        return {"latent": zeros(batch_size, 12), "age": zeros(batch_size)}

    def propose(self, state, observation):
        return (state["latent"] @ self.recur + self.embed(observation)).tanh(), state["age"] + 1

    def decode(self, latent, rest):
        return self.head(latent)

    def commit(self, latent, rest):
        return {"latent": latent, "age": rest}

    def data(self, steps, batch_size):
        """Pairs of an observation and a target."""
        values = torch.randn(steps, batch_size, 7, dtype=self.recur.dtype)
        return [step.split([3, 4], 1) for step in values]

    @staticmethod
    def residuals(output, target):
        """Badly scaled, with a hinge that a quadratic model does not foresee."""
        scaled = (output - target) * torch.tensor([10.0, 3.0, 1.0, 0.1])
        return torch.cat([scaled, 30 * (output - 0.5).relu()], 1)

    def stream(self, budget=3, batch_size=1, objective=None, **changes):
        usual = {"damping": 0.1, "step_radius": 20, "total_radius": 30, "euclidean_radius": 3}
        objective = objective or Objective.from_residuals(self.residuals)
        return Stream(self, objective, Settings(**usual | changes), budget, batch_size=batch_size)


@pytest.fixture(scope="session")
def toy():
    return Toy
