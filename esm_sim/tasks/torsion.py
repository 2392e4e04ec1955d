"""Torsion chain: the energy of equation B.15, at the torsions that the policy commands."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from esm_sim.correction import Objective
from esm_sim.envs.chain import JOINT_LIMIT, LIMIT_MARGIN, energies
from esm_sim.envs.kinematics import forward_kinematics
from esm_sim.envs.torsion_expert import TorsionExpert
from esm_sim.models.miscalibrated import Miscalibrated
from esm_sim.tasks.scenes import Chain
from esm_sim.tasks.task import Column, Imitation, Scenario, ShippedTask, as_array, shared_columns


def _energy(index: int, order: int, action: Tensor, context: Mapping[str, Tensor]) -> Tensor:
    """One result of `energies`, a derivative of that order, in the action's units."""
    (target,) = Chain.read(context, len(action))
    results = energies(math.pi * as_array(action), target, order > 0)
    return torch.from_numpy(results[index]).mul_(math.pi**order).to(action.device)


def _imitation_loss(outputs: Tensor, labels: Tensor) -> Tensor:
    """The distance from the expert in beads and torsions; erring towards a limit costs more."""
    outputs, labels = math.pi * outputs, math.pi * labels
    bead_errors = (forward_kinematics(outputs) - forward_kinematics(labels)).square().sum(-1)
    overshoot = (outputs.abs() - labels.abs().clamp(min=JOINT_LIMIT - LIMIT_MARGIN)).relu()
    joint_errors = (10 * (outputs - labels)).square() + (100 * overshoot).square()
    errors = 0.2 * bead_errors.mean(-1) + joint_errors.mean(-1)
    return (errors + 0.3**2).sqrt().mean()  # linear in large errors, which collisions make


TASK = ShippedTask(
    name="torsion",
    env_id="esm_sim/TorsionChain-v0",
    objective=Objective(
        partial(_energy, 0, 0),
        risk=partial(_energy, 1, 0),
        gradient=partial(_energy, 2, 1),
        weight=partial(_energy, 3, 2),
        latent_prior=0.01,
        knows_bounds=True,  # its barrier at the joint limits lies within them
    ),
    policy="torsion",
    read_scene=Chain.read,
    imitation=Imitation(
        make_expert=TorsionExpert,
        loss=_imitation_loss,
        updates=2500,
        batch_size=512,
        window=2,
        least_observation_scale=0.02,
        least_expert_share=0.3,
        feedthrough=True,
    ),
    scenarios=(
        Scenario(
            "rough",
            "targets with jagged torsions and higher bumps",
            {"roughness": 0.3, "perturbation": 1.0},
        ),
        Scenario("knot", "the target curls through itself", {"knot": True}),
        Scenario("miscalibrated", "the decoder's derivatives are wrong", distort=Miscalibrated),
    ),
    test_seeds=(2, 5, 13, 19, 29),
    columns=shared_columns(
        "Violations",
        Column("shape_error", "Shape", lambda e: e["shape_error"], digits=3),
        Column(
            "energy_decrease",
            "Energy dec. %",
            lambda e: 100 * (e["initial_energy"] - e["energy"]),
            lambda e: e["initial_energy"],
            digits=2,
        ),
    ),
)
MUJOCO_TASK = replace(
    TASK, name="torsion-mujoco", env_id="esm_sim/TorsionChainMujoco-v0", scenarios=()
)
