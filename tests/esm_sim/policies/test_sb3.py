import cloudpickle
import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from esm_sim.correction import Objective, Settings, Stream
from esm_sim.policies.sb3 import RecurrentPPOModel, allowed_actions

SETTINGS = Settings(
    metric="gauss-newton", damping=1e-3, step_radius=99, total_radius=99, euclidean_radius=99
)


def two_pushes():
    space = gymnasium.spaces.MultiDiscrete([2, 3])
    return gymnasium.wrappers.TransformAction(gymnasium.make("CartPole-v1"), lambda a: a[0], space)


def agent_for(env, use_sde=False, gain=300, **options):
    envs = VecNormalize(make_vec_env(env, 3, seed=0), clip_obs=1.5)
    options |= {"lstm_hidden_size": 8, "n_lstm_layers": 2, "net_arch": [8]}
    agent = RecurrentPPO("MlpLstmPolicy", envs, use_sde=use_sde, policy_kwargs=options, seed=0)
    agent.policy.action_net.weight.data *= gain * 20
    for name, weight in agent.policy.lstm_actor.named_parameters():
        weight.data *= "bias" not in name  # so that the actions follow the observations
    envs.reset()
    for _ in range(5):
        envs.step(np.array([envs.action_space.sample()] * 3))
    envs.training = False
    return agent, envs


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Pendulum-v1", {}),
        ("Pendulum-v1", {"use_sde": True, "squash_output": True, "gain": 30}),
        ("CartPole-v1", {"share_features_extractor": False}),
        (two_pushes, {}),
    ],
)
def test_frozen_it_acts_as_predict_does(env, options):
    agent, envs = agent_for(env, **options)
    model, state, seen = RecurrentPPOModel(agent), None, []
    stream, observation = Stream(model, allowed_actions(), SETTINGS, 0, batch_size=3), envs.reset()
    for _ in range(6):
        expected, state = agent.predict(observation, state, deterministic=True)
        seen.append(model.action(stream.step(envs.get_original_obs())))
        np.testing.assert_allclose(seen[-1], expected, atol=1e-4)
        observation = envs.step(expected)[0]
    assert len(np.unique(seen)) > 1


def test_a_clipped_action_can_still_be_repaired():
    agent, envs = agent_for("Pendulum-v1")
    agent.policy.action_net.bias.data += 20
    model, gentle = RecurrentPPOModel(agent), Objective.from_residuals(lambda torque, _: torque)
    stream = Stream(model, gentle, SETTINGS, 3, batch_size=3)
    assert (model.action(stream.predict(envs.get_original_obs())) == 2).all()
    stream.observe(None)
    assert (stream.report.decrease > 0).all()


def test_a_forbidden_discrete_action_is_repaired_away():
    agent, envs = agent_for("CartPole-v1", gain=10)
    model, allowed = (
        RecurrentPPOModel(agent),
        np.array([[True, False], [False, True], [False, False]]),
    )
    stream = Stream(model, allowed_actions(), SETTINGS, 3, batch_size=3)
    assert model.action(stream.step(envs.get_original_obs(), allowed))[:2].tolist() == [0, 1]
    assert stream.report.loss[2] == 0


def test_it_can_be_sent_to_a_worker():
    agent, envs = agent_for("Pendulum-v1", gain=1)
    model = RecurrentPPOModel(agent)
    here, there = (
        Stream(each, allowed_actions(), SETTINGS, 0, batch_size=3).step(envs.get_original_obs())
        for each in (model, cloudpickle.loads(cloudpickle.dumps(model)))
    )
    assert torch.equal(here, there)


def test_a_missing_normalizer_is_not_guessed():
    agent, _ = agent_for("CartPole-v1")
    agent.env = None
    with pytest.raises(ValueError, match="VecNormalize"):
        RecurrentPPOModel(agent)
    assert RecurrentPPOModel(agent, normalizer=False).initial_state(1)[0].shape == (1, 2, 8)
    with pytest.raises(ValueError, match="must be a RecurrentPPO"):
        RecurrentPPOModel(torch.nn.LSTM(1, 1))
