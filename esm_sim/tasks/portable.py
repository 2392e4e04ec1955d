"""The two tasks' losses in PyTorch operations, which can be exported. Their kernels cannot."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from esm_sim.correction import Objective
from esm_sim.envs import chain
from esm_sim.envs.kinematics import forward_kinematics
from esm_sim.envs.maze_dynamics import AGENT_RADIUS, DT, MAX_SPEED
from esm_sim.tasks.navigation_loss import Terms

Context = Mapping[str, Tensor]
_TERMS = Terms()
_NEAR, _FAR = torch.triu_indices(chain.BEADS, chain.BEADS, chain.CONTACT_GAP)
_LIMIT_SLOPE = math.sqrt(5 * 4) / chain.LIMIT_MARGIN
_CONTACT_SLOPE = math.sqrt(2 * 4) / chain.CONTACT_MARGIN
_SMOOTHNESS = math.sqrt(0.05)
_SHAPE_TERMS, _SMOOTHNESS_TERMS = 3 * chain.BEADS, chain.JOINTS - 1


def maze_residuals(action: Tensor, context: Context) -> Tensor:
    """Each shape's lack of clearance at each step ahead, and last the lack of speed."""
    action = action.clamp(-1, 1).lerp(action, _TERMS.overdrive)
    point, velocity, parts = context["position"], context["velocity"], []
    for step in range(1, _TERMS.horizon + 1):
        velocity = velocity + DT * action
        velocity = velocity / (velocity.norm(dim=1, keepdim=True) / MAX_SPEED).clamp(min=1)
        point = point + DT * velocity
        for name, margin in (("walls", _TERMS.wall_margin), ("obstacles", _TERMS.obstacle_margin)):
            centre, half, radius, pace = context[name].split([2, 2, 1, 2], 2)
            offset = point[:, None] - centre - DT * step * pace
            along = ((offset * half).sum(2) / (half.square().sum(2) + 1e-12)).clamp(-1, 1)
            gap = (offset - along[..., None] * half).norm(dim=2) - radius[..., 0] - AGENT_RADIUS
            parts.append(_TERMS.clearance_weight**0.5 * (margin - gap).relu())
    lack = _TERMS.least_speed - (velocity * context["heading"]).sum(1, keepdim=True)
    return torch.cat([*parts, _TERMS.progress_weight**0.5 * lack.relu()], 1)


def chain_residuals(action: Tensor, context: Context) -> Tensor:
    """The beads' errors, the roughness, and then the barriers at the limits and the contacts."""
    beads = forward_kinematics(torsions := math.pi * action)
    distances = (beads[:, _FAR] - beads[:, _NEAR]).norm(dim=2)
    parts = [
        (beads - context["target"]).flatten(1),
        _SMOOTHNESS * torsions.diff(),
        _LIMIT_SLOPE * (torsions.abs() - chain.JOINT_LIMIT + chain.LIMIT_MARGIN).relu(),
        _CONTACT_SLOPE * (chain.CONTACT_DISTANCE + chain.CONTACT_MARGIN - distances).relu(),
    ]
    return torch.cat(parts, 1)


def _chain_jacobian(action: Tensor, context: Context) -> Tensor:
    """Torsion i moves bead b, from b = i + 3 on, at (p[i+2] - p[i+1]) × (p[b] - p[i+2])."""
    beads = forward_kinematics(math.pi * action)
    pivots, axes = beads[:, None, 2:-1], beads[:, None, 2:-1] - beads[:, None, 1:-2]
    moved = torch.ones(chain.BEADS, chain.JOINTS).tril(-3)[..., None].to(beads)
    motions = (moved * torch.linalg.cross(axes, beads[:, :, None] - pivots)).mT.contiguous()
    gaps = torch.nn.functional.normalize(beads[:, _FAR] - beads[:, _NEAR], dim=2)
    parting = (gaps[:, :, None] @ (motions[:, _FAR] - motions[:, _NEAR]))[:, :, 0]
    active = chain_residuals(action, context)[:, _SHAPE_TERMS + _SMOOTHNESS_TERMS :] > 0
    parts = [
        motions.flatten(1, 2),
        _SMOOTHNESS * torch.eye(chain.JOINTS).to(beads).diff(dim=0).expand(len(beads), -1, -1),
        _LIMIT_SLOPE * (action.sign() * active[:, : chain.JOINTS]).diag_embed(),
        -_CONTACT_SLOPE * active[:, chain.JOINTS :, None] * parting,
    ]
    return math.pi * torch.cat(parts, 1)


OBJECTIVES = {
    "navigation": Objective.from_residuals(
        maze_residuals, risk=lambda *point: maze_residuals(*point)[:, :-1].square().sum(1)
    ),
    "torsion": Objective.from_residuals(
        chain_residuals,
        jacobian=_chain_jacobian,
        risk=lambda *point: (
            chain_residuals(*point)[:, _SHAPE_TERMS + _SMOOTHNESS_TERMS :].square().sum(1)
        ),
    ),
}
READ = {
    "navigation": ("position", "velocity", "heading", "walls", "obstacles"),
    "torsion": ("target",),
}
