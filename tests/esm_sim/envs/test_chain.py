import math

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from esm_sim.envs import chain
from esm_sim.envs.kinematics import forward_kinematics
from esm_sim.envs.torsion_expert import TorsionExpert

ENV_ID = "esm_sim/TorsionChain-v0"


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_kinematics_keep_bonds_and_angles_and_realise_the_torsions(seed):
    torsions, compiled = np.random.default_rng(seed).uniform(-3, 3, 48), np.empty((51, 3))
    beads = forward_kinematics(torch.from_numpy(torsions)).numpy()
    chain.place_beads(torsions, compiled)
    np.testing.assert_allclose(compiled, beads, atol=1e-10)
    bonds = np.diff(beads, axis=0)
    np.testing.assert_allclose(np.linalg.norm(bonds, axis=1), 1)
    np.testing.assert_allclose((bonds[1:] * bonds[:-1]).sum(1), math.cos(math.pi / 6))
    normals = np.cross(bonds[:-1], bonds[1:])
    sines = (np.cross(normals[:-1], normals[1:]) * bonds[1:-1]).sum(1)
    dihedrals = np.arctan2(sines, (normals[:-1] * normals[1:]).sum(1))
    np.testing.assert_allclose(dihedrals, torsions, atol=1e-9)


def test_kinematics_are_differentiable_and_name_a_wrong_shape():
    torsions = torch.linspace(-1, 1, 48, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(forward_kinematics, torsions, fast_mode=True)
    with pytest.raises(ValueError, match="torsions must have shape"):
        forward_kinematics(torch.zeros(47))


@pytest.mark.parametrize(("torsion", "violation"), [(1.5, False), (2.3, True), (0.0, True)])
def test_a_joint_past_its_limit_and_a_closed_ring_are_violations(torsion, violation):
    env = gymnasium.make(ENV_ID)
    env.reset(seed=0)
    for _ in range(15):
        before = env.unwrapped.context()["torsions"]
        info = env.step(np.full(48, torsion / math.pi))[4]
        assert np.abs(env.unwrapped.context()["torsions"] - before).max() <= 0.4 + 1e-6
    assert info["violation"] == violation


def test_the_expert_avoids_what_copying_the_reference_runs_into():
    def success(policy):
        envs = gymnasium.make_vec(ENV_ID, 60)
        assert not envs.reset(seed=0)[1]["violation"].any()
        infos = [envs.step(policy(envs.context()))[4] for _ in range(80)]
        return infos[-1]["is_success"].mean()

    assert success(TorsionExpert()) > 0.9
    assert success(lambda context: context["reference"] / math.pi) < 0.8
