import pytest
import torch
from torch import nn

from esm_sim.correction import Objective, Settings, Stream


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
