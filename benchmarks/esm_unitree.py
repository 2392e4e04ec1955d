"""A Unitree robot under each fault of `examples/esm_unitree.py`: frozen, ESM and the tuned rivals.

$UNITREE_RL_GYM and $UNITREE_ROBOT are as for the example. CHECKPOINT is from
`esm train examples/esm_unitree.py:task -o CHECKPOINT`.

python benchmarks/esm_unitree.py faults CHECKPOINT [--episodes N] [--methods A,B]
python benchmarks/esm_unitree.py torque-limit [--episodes N] [--steps N] [--sites A,B]
"""

import argparse
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import torch

from esm_sim.correction import Objective
from esm_sim.evaluation.results import summarise
from esm_sim.evaluation.table import align, difference
from esm_sim.policies import CalibrationError, calibrate
from esm_sim.policies.source import open_source
from esm_sim.rollout import joined, roll_out
from esm_sim.seeds import starts_of

TASK = f"{Path(__file__).parents[1] / 'examples' / 'esm_unitree.py'}:task"
TORQUE_LIMIT = 25.0  # newton metres, on every joint


def faults(checkpoint: Path, episodes: int, methods: list[str] | None) -> str:
    """Tracking error (stride error), with the falls; then the three faults together."""
    source = open_source(TASK, checkpoint)
    task, methods = source.task, methods or source.default_methods()
    seeds, runs, rows = task.test_seeds, {}, [["", *methods]]

    def add_row(name, own_runs, groups):
        results = summarise(task, source.fingerprint, own_runs, groups)
        cell = "{tracking_error:.3f} ({stride_error:.3f}) {falls:.1f}%"
        rows.append([name, *(cell.format(**results[method]) for method in methods)])
        logging.getLogger("esm_sim").info("%s", "  ".join(rows[-1]))
        return results

    for name in [*task.given.scenarios, None]:
        own, starts = task.under(name) if name else task, starts_of(seeds, episodes)
        runs[name] = {m: roll_out(own, partial(source.controller, m), starts) for m in methods}
        add_row(name or "no fault", runs[name], seeds)
    # The three runs of one start share its command and pushes, so they are resampled by seed.
    order = np.arange(3 * len(starts)).reshape(3, -1).T.ravel()
    pooled = {m: joined([runs[name][m] for name in task.given.scenarios]) for m in methods}
    pooled = {m: {key: each[order] for key, each in run.items()} for m, run in pooled.items()}
    leads = add_row("three faults", pooled, seeds).get("esm", {}).get("minus", {})
    lines = [
        f"Three faults, esm minus {method}: {difference(lead['tracking_error'], task.columns[0])}"
        for method, lead in leads.items()
    ]
    return "\n".join([*align(rows), *lines])


def torque_limit(episodes: int, steps: int, sites: list[str] | None) -> str:
    """A loss that caps the torque of the present action, and knows nothing of balance."""
    given = open_source(TASK).task.given
    config = given.env().config
    kp, kd, joints = torch.tensor(config["kps"]), torch.tensor(config["kds"]), config["num_actions"]

    def excess(action, observation):
        angle = observation[..., 9 : 9 + joints] / config["dof_pos_scale"]
        speed = observation[..., 9 + joints : 9 + 2 * joints] / config["dof_vel_scale"]
        torque = kp * (config["action_scale"] * action - angle) - kd * speed
        return (torque.abs() - TORQUE_LIMIT).relu()

    class Limited(gymnasium.Wrapper):
        def reset(self, **options):
            self.seen, info = super().reset(**options)
            return self.seen, info

        def step(self, action):
            over = excess(torch.from_numpy(action), torch.from_numpy(self.seen)).numpy() > 1
            self.seen, reward, fell, timed_out, info = super().step(action)
            return self.seen, reward, fell, timed_out, info | {"violation": over}

    task = replace(
        given,
        objective=Objective.from_residuals(excess),
        env=lambda: gymnasium.wrappers.TimeLimit(Limited(given.env()), steps),
        score=None,
        command=None,
    )
    try:
        return f"Accepted, at {calibrate(task, episodes=episodes, sites=sites).record['site']}."
    except CalibrationError as error:
        return str(error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("study", choices=("faults", "torque-limit"))
    parser.add_argument("checkpoint", type=Path, nargs="?")
    parser.add_argument(
        "--episodes", type=int, default=7, help="for each of five seeds, or a trial"
    )
    parser.add_argument("--methods", type=lambda text: text.split(","))
    parser.add_argument("--steps", type=int, default=500, help="of a torque-limit episode")
    parser.add_argument("--sites", type=lambda text: text.split(","))
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("esm_sim").setLevel(logging.INFO)
    if arguments.study == "faults":
        print(faults(arguments.checkpoint, arguments.episodes, arguments.methods))
    else:
        print(torque_limit(arguments.episodes, arguments.steps, arguments.sites))
