"""Keep an sb3-contrib RecurrentPPO policy within a constraint that it was not trained for.

The policy learns stock CartPole-v1, where the cart may roam 2.4 m either way. It is then asked to
keep the cart in a lane of 0.3 m either way, with no retraining.

python examples/esm_recurrent_ppo.py [TRAINING_STEPS [EPISODES [FOLDER]]]

The policy and its repair are kept in FOLDER, so these then start at once:
esm evaluate examples.esm_recurrent_ppo:task --methods frozen,esm
esm bench examples.esm_recurrent_ppo:task
"""

import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
from safetensors.numpy import load_file, save_file
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from esm_sim.policies import PolicyTask, Repair, calibrate, evaluate
from esm_sim.policies.sb3 import RecurrentPPOModel, allowed_actions

LANE = 0.3


class Lane(gymnasium.Wrapper):
    """Only reports: a step outside the lane is a violation, and a whole episode in it success."""

    def reset(self, **options):
        self.strayed = False
        return super().reset(**options)

    def step(self, action):
        observation, reward, fell, timed_out, info = super().step(action)
        info["violation"] = abs(observation[0]) > LANE
        self.strayed |= info["violation"]
        info["is_success"] = timed_out and not (fell or self.strayed)
        return observation, reward, fell, timed_out, info


def allowed_pushes(env, observation):
    """Whether it may push left, and whether right.

    To come back, the cart must first run outwards to tip the pole inwards. So the barrier is on a
    blend of position, speed, tilt and spin, which a push to the right lowers.
    """
    outwards = observation @ np.array([0.15, 0.15, 1.0, 0.2])
    return np.array([outwards < 0.04, outwards > -0.04])


def trained_policy(steps: int, folder: Path) -> RecurrentPPOModel:
    envs = VecNormalize(make_vec_env("CartPole-v1", 16, seed=0))
    sizes = {"lstm_hidden_size": 64, "net_arch": [64], "enable_critic_lstm": False}
    agent = RecurrentPPO(
        "MlpLstmPolicy",
        envs,
        2e-3,
        32,
        256,
        8,
        0.98,
        0.9,
        policy_kwargs=sizes,
        seed=0,
        device="cpu",
    )
    weights = {name: part.numpy() for name, part in agent.policy.state_dict().items()}
    weights |= {"mean": envs.obs_rms.mean, "var": envs.obs_rms.var}
    if (path := folder / "policy.safetensors").exists():
        for name, values in load_file(path).items():
            weights[name][...] = values
    else:
        agent.learn(steps)
        folder.mkdir(parents=True, exist_ok=True)
        save_file(weights | {"mean": envs.obs_rms.mean, "var": envs.obs_rms.var}, path)
    return RecurrentPPOModel(agent)


def task(steps=40_000, episodes=8, folder=Path("esm-demo/recurrent-ppo")) -> PolicyTask:
    model, objective = trained_policy(steps, folder), allowed_actions()
    own = PolicyTask(
        model, objective, env=lambda: Lane(gymnasium.make("CartPole-v1")), context=allowed_pushes
    )
    if not (folder / "esm.json").exists():
        calibrate(own, episodes=episodes).save(folder)
    return replace(own, repair=Repair.load(folder, model, objective))


if __name__ == "__main__":
    arguments = [kind(text) for kind, text in zip((int, int, Path), sys.argv[1:], strict=False)]
    print(evaluate(task(*arguments), episodes=arguments[1] if arguments[1:] else 8))
