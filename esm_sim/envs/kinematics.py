"""Differentiable forward kinematics of the torsion chain."""

import math

import torch
from torch import Tensor

from esm_sim.envs.chain import BASE, BEND, JOINTS

__all__ = ["forward_kinematics"]


def forward_kinematics(torsions: Tensor) -> Tensor:
    """Map torsions (..., 48), in radians, to bead positions (..., 51, 3)."""
    if torsions.shape[-1:] != (JOINTS,):
        raise ValueError(f"torsions must have shape (..., {JOINTS}), got {tuple(torsions.shape)}")
    base = torsions.new_tensor(BASE).expand(*torsions.shape[:-1], 3, 3)
    bond, bend, normal = torch.eye(3).to(torsions).expand_as(base).unbind(-2)
    beads = list(base.unbind(-2))
    turns = torsions[..., None]
    for cos, sin in zip(turns.cos().unbind(-2), turns.sin().unbind(-2), strict=True):
        bend, normal = cos * bend + sin * normal, cos * normal - sin * bend
        bond, bend = (
            math.cos(BEND) * bond + math.sin(BEND) * bend,
            math.cos(BEND) * bend - math.sin(BEND) * bond,
        )
        beads.append(beads[-1] + bond)
    return torch.stack(beads, -2)
