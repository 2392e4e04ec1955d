"""Steps a second of the batched simulators, through `gymnasium.make_vec`, on one thread.

Resets, observations and infos are included. Exits with 1 if a target is missed.

python benchmarks/esm_simulators.py [--envs N] [--repeats N]
"""

import argparse
import statistics
import time

import gymnasium
import numpy as np

TARGETS = {"esm_sim/Navigation-v0": 1_000_000, "esm_sim/TorsionChain-v0": 50_000}


def steps_per_second(env_id: str, count: int, repeats: int) -> list[float]:
    """Each repeat runs a whole horizon and its reset, under random actions."""
    envs = gymnasium.make_vec(f"esm_sim:{env_id}", count)
    steps = envs.spec.max_episode_steps + 1
    actions = np.random.default_rng(0).uniform(-1, 1, (16, *envs.action_space.shape))
    actions = actions.astype(np.float32)
    envs.reset(seed=0)
    envs.step(actions[0])  # compiles
    rates = []
    for _ in range(repeats):
        start = time.perf_counter()
        for step in range(steps):
            envs.step(actions[step % len(actions)])
        rates.append(count * steps / (time.perf_counter() - start))
    return rates


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=7)
    arguments, missed = parser.parse_args(), False
    for env_id, target in TARGETS.items():
        rates = steps_per_second(env_id, arguments.envs, arguments.repeats)
        median = statistics.median(rates)
        missed |= median < target
        print(
            f"{env_id}: median {median:,.0f} steps/s ({min(rates):,.0f} to {max(rates):,.0f}), "
            f"target {target:,}: {'met' if median >= target else 'MISSED'}"
        )
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
