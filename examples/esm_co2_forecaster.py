"""Repair a forecaster after each reading, on a real series that drifts out of its training range.

A GRU learns to forecast next week's CO2 at Mauna Loa from the readings of 1958 to 1979, which
statsmodels bundles. The level keeps rising, and the frozen GRU falls behind. After each reading,
ESM moves the GRU's state to agree with it. The repair is calibrated on 1980 to 1987, and tested on
1988 to 2001.

python examples/esm_co2_forecaster.py [UPDATES [CALIBRATION_YEARS]]
esm bench examples.esm_co2_forecaster:task
"""

import sys
from dataclasses import replace

import numpy as np
import torch
from statsmodels.datasets import co2
from torch import nn

from esm_sim.correction import Objective, Settings, Stream
from esm_sim.policies import PolicyTask, Recurrent, calibrate

WIDTH, YEAR = 32, 52
SERIES = co2.load().data["co2"].ffill()  # gaps take the last reading, never a later one
MEAN, SCALE = SERIES[:"1979"].mean(), SERIES[:"1979"].std()


def weeks(first: str, last: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Each week's observation (its reading and the season), and the next week's reading."""
    part = (SERIES[first:last] - MEAN) / SCALE
    angle = 2 * np.pi * part.index.day_of_year / 365.25
    table = torch.tensor(np.stack([part, np.cos(angle), np.sin(angle)], 1), dtype=torch.float32)
    return table[:-1], table[1:, :1]


def trained_forecaster(updates: int) -> Recurrent:
    torch.manual_seed(0)
    gru, head = nn.GRU(3, WIDTH), nn.Linear(WIDTH, 1)
    observations, readings = weeks("1958", "1979")
    optimizer = torch.optim.Adam([*gru.parameters(), *head.parameters()], 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
    for _ in range(updates):
        rows = torch.arange(YEAR)[:, None] + torch.randint(len(readings) - YEAR, (32,))
        optimizer.zero_grad()
        (head(gru(observations[rows])[0]) - readings[rows])[4:].square().mean().backward()
        optimizer.step()
        schedule.step()

    def step(observation, state):
        output, state = gru(observation[None], state)
        return head(output[0]), state

    return Recurrent(step, lambda size: torch.zeros(1, size, WIDTH), readout=lambda h: head(h[0]))


def task(updates: int = 600, calibration_years: int = 8) -> PolicyTask:
    objective = Objective.from_residuals(lambda forecast, reading: SCALE * (forecast - reading))
    years = [weeks(str(year), str(year)) for year in range(1988 - calibration_years, 1988)]
    own = PolicyTask(trained_forecaster(updates), objective, episodes=years, post_observation=True)
    return replace(own, repair=calibrate(own, mean_budget=1.5))


def errors(stream: Stream, observations: torch.Tensor, readings: torch.Tensor) -> np.ndarray:
    forecasts = []
    for observation, reading in zip(observations[:, None], readings[:, None], strict=True):
        forecasts.append(stream.predict(observation))
        stream.observe(reading)
    return SCALE * (torch.cat(forecasts) - readings).abs().numpy()[:, 0]


if __name__ == "__main__":
    own, test = task(*map(int, sys.argv[1:])), weeks("1988", "2001")
    results = {
        "frozen": errors(Stream(own.model, own.objective, Settings.paper(), 0), *test),
        "repaired": errors(own.repair.stream(), *test),
        "last reading": SCALE * (test[0][:, 0] - test[1][:, 0]).abs().numpy(),
    }
    for name, values in results.items():
        print(f"{name}: mean absolute error {values.mean():.2f} ppm")
    gains = np.array(
        [year.mean() for year in np.array_split(results["frozen"] - results["repaired"], 14)]
    )
    low, high = np.quantile(
        np.random.default_rng(0).choice(gains, (2000, 14)).mean(1), [0.025, 0.975]
    )
    print(
        f"frozen minus repaired: {gains.mean():.2f} ({low:.2f} to {high:.2f}, 95%, over the years)"
    )
