"""Whether time and memory for a step stay flat over a million steps of one stream, never reset.

It replays recorded inputs, and compares each tenth of the run with the first. A frozen stream takes
a step in every ten, so that a change in the machine's load cancels. Exits with 1 if they grow.

python benchmarks/esm_endurance.py [TASK] [--steps N]
"""

import argparse
import resource
import time

import gymnasium
import numpy as np

from esm_sim.checkpoint import Checkpoint

ENV_IDS = {"navigation": "esm_sim/Navigation-v0", "torsion": "esm_sim/TorsionChain-v0"}
RECORDED = 2000


def record(task: str, stream, steps: int) -> list:
    envs, inputs = gymnasium.make_vec(ENV_IDS[task], 1), []
    observation, _ = envs.reset(seed=0)
    for _ in range(steps):
        inputs.append((observation, envs.context()))
        observation = envs.step(stream.step(*inputs[-1]).numpy())[0]
    return inputs


def endure(task: str, steps: int) -> list[tuple[float, float, float]]:
    """For each tenth: the mean milliseconds, their ratio to frozen, and the peak megabytes."""
    checkpoint, tenths = Checkpoint(task), []
    # A deadline that any machine can keep, so that its bookkeeping runs too.
    stream, frozen = checkpoint.stream("esm", deadline_ms=100.0), checkpoint.stream("frozen")
    inputs = record(task, stream, min(RECORDED, steps))
    own, control = np.ones(steps // 10), np.ones((steps // 10 + 9) // 10)
    for _ in range(10):
        for index in range(len(own)):
            step, start = inputs[index % len(inputs)], time.thread_time()
            stream.step(*step)
            own[index] = (middle := time.thread_time()) - start
            if index % 10 == 0:
                frozen.step(step[0])
                control[index // 10] = time.thread_time() - middle
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        tenths.append((1000 * own.mean(), own.mean() / control.mean(), peak))
    return tenths


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", choices=ENV_IDS, default="navigation")
    parser.add_argument("--steps", type=int, default=1_000_000)
    arguments = parser.parse_args()
    tenths = endure(arguments.task, max(arguments.steps, 10))
    for number, tenth in enumerate(tenths, 1):
        print("Tenth {}: {:.3f} ms a step, {:.3f} of frozen, peak {:.1f} MB".format(number, *tenth))
    return int(tenths[-1][1] > 1.1 * tenths[0][1] or tenths[-1][2] > 1.01 * tenths[0][2])


if __name__ == "__main__":
    raise SystemExit(main())
