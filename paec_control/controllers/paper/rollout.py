"""The stability loss: the model unrolled on its own predictions (Definitions B.12 and B.13)."""

import torch
from torch import Tensor

from paec_control.controllers.paper import losses
from paec_control.controllers.paper.actions import cost_of, local_candidates
from paec_control.controllers.paper.networks import Dynamics, Situation
from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.schedule import Schedule
from paec_control.controllers.paper.sensors.scaler import Scaler
from paec_control.controllers.paper.sensors.state import ERRORS, PRESSURES, energy

_SEARCH_PRESSURE = 0.05  # of the room left, for a search that costs 1


def stability_loss(
    model: Dynamics,
    scaler: Scaler,
    situation: Situation,
    action: Tensor,
    costs: Tensor,
    recipe: Recipe,
    schedule: Schedule,
) -> Tensor:
    """B.34; with a horizon of 1, B.25. V is taken of unscaled errors, as everywhere else."""
    total, choices = torch.zeros(()), []
    pressures = scaler.inverse(situation.state)[:, PRESSURES]
    for step in range(recipe.horizon):
        if step % recipe.backpropagation_steps == 0:
            situation, action = Situation(*(part.detach() for part in situation)), action.detach()
        candidates = local_candidates(action)
        outcomes = model.outcomes(model.encoder(situation), situation.state, candidates)
        now, then = (
            energy(scaler.inverse(scaled[..., ERRORS]), model.weights)
            for scaled in (situation.state[:, None], outcomes)
        )
        excesses = losses.excess(then, now, schedule.rate)
        weights = losses.softmin(excesses)
        if recipe.gumbel:
            weights = losses.gumbel(excesses, schedule.gumbel_temperature)
        violations = losses.violations(excesses, weights)
        risk = (
            violations.mean() if recipe.horizon == 1 else losses.cvar(violations, recipe.cvar_level)
        )
        loss = recipe.clf_weight * risk

        choices.append(losses.hard_choice(weights, recipe.differentiable_terms))
        if step:
            loss = loss + recipe.adt_weight * losses.switching(choices[-1], choices[-2])
        followed = losses.explored(weights, schedule.exploration)[:, :, None]
        action, state = (followed * candidates).sum(1), (followed * outcomes).sum(1)
        next_pressures = pressures
        if recipe.differentiable_terms:  # under the paper's inertia no action could move them
            rise = 1 - (-_SEARCH_PRESSURE * cost_of(action, costs)).exp()
            next_pressures = pressures + rise[:, None] * (1 - pressures)
        loss = loss + recipe.cbf_weight * losses.barrier(pressures, next_pressures)
        total = total + recipe.discount**step * loss
        situation, pressures = situation.followed_by(action, state), next_pressures
    return total - recipe.entropy_weight * losses.choice_entropy(torch.cat(choices))
