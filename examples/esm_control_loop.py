"""Drive a Gymnasium environment with the shipped policy, frozen and then with repair.

python examples/esm_control_loop.py [EPISODES]
"""

import sys

import gymnasium

from esm_sim.checkpoint import Checkpoint

episodes = int(sys.argv[1]) if len(sys.argv) > 1 else 20
checkpoint = Checkpoint("navigation")
envs = gymnasium.make_vec("esm_sim/Navigation-v0", num_envs=1)

for method in ("frozen", "esm"):
    stream = checkpoint.stream(method)
    successes = contacts = repairs = 0
    for seed in range(episodes):
        observation, info = envs.reset(seed=seed)
        stream.reset()
        finished = False
        while not finished:
            action = stream.step(observation, envs.context())
            observation, _, terminated, truncated, info = envs.step(action.numpy())
            repairs += int(stream.report.accepted[0] > 0)
            finished = terminated[0] or truncated[0]
        successes += info["is_success"][0]
        contacts += info["violations"][0]
    print(f"{method}: {successes} of {episodes} succeeded, {contacts} contacts, {repairs} repairs")
