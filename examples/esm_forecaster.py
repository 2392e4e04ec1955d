"""Repair a model of your own, in the post-observation mode.

A GRU sees only a daily clock, and learns to forecast a wave that follows it. Then the wave's level
starts to wander. Each reading arrives after its forecast, and repairs the state for the next one.

python examples/esm_forecaster.py [UPDATES]
"""

import math
import sys

import torch
from torch import Tensor, nn

from esm_sim.correction import Objective, Settings, Stream

WIDTH, BATCH_SIZE = 32, 16


class Forecaster(nn.Module):
    """These four methods are all that a `Stream` needs."""

    def __init__(self) -> None:
        super().__init__()
        self.cell, self.head = nn.GRUCell(2, WIDTH), nn.Linear(WIDTH, 1)

    def initial_state(self, batch_size: int) -> Tensor:
        return torch.zeros(batch_size, WIDTH)

    def propose(self, state: Tensor, observation: Tensor) -> tuple[Tensor, None]:
        return self.cell(observation, state), None

    def decode(self, latent: Tensor, rest: None) -> Tensor:
        return self.head(latent)

    def commit(self, latent: Tensor, rest: None) -> Tensor:
        return latent


def series(steps: int, drift: float) -> list[tuple[Tensor, Tensor]]:
    """The clock, shape (batch, 2), and the reading, shape (batch, 1), at each step."""
    hours = torch.arange(steps)[:, None, None] + torch.randint(24, (BATCH_SIZE, 1))
    angles = hours * 2 * math.pi / 24
    readings = (angles - 1).sin() + drift * torch.randn(angles.shape).cumsum(0)
    return list(zip(torch.cat([angles.cos(), angles.sin()], 2), readings, strict=True))


torch.manual_seed(0)
model = Forecaster()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 150):
    state, errors = model.initial_state(BATCH_SIZE), []
    for clock, reading in series(24, drift=0.0):
        state = model.cell(clock, state)
        errors.append(model.head(state) - reading)
    optimizer.zero_grad()
    torch.cat(errors).square().mean().backward()
    optimizer.step()

objective = Objective.from_residuals(lambda forecast, reading: forecast - reading)
settings = Settings(damping=0.01, step_radius=2.0, total_radius=3.0, euclidean_radius=2.0)
drifting = series(100, drift=0.05)
for name, budget in (("frozen", 0), ("repaired", 1)):
    stream, errors = Stream(model, objective, settings, budget, batch_size=BATCH_SIZE), []
    for clock, reading in drifting:
        errors.append(stream.predict(clock) - reading)
        stream.observe(reading)
    print(f"{name}: root mean square error {torch.cat(errors).square().mean().sqrt():.3f}")
