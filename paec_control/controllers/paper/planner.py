"""The planner: equation 3.12, with every candidate of every hypothesis in one batch."""

import torch
from torch import Tensor

from paec_control.controllers.paper import actions
from paec_control.controllers.paper.actions import AMOUNTS, INDEX
from paec_control.controllers.paper.gain import gain_over_auto
from paec_control.controllers.paper.networks import Situation
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.sensors.state import ERRORS, PRESSURES, energy

_REFINEMENT_STEP = 0.05
_IDLE_PRICE = 0.4  # at which a search needs about the chance that `auto` asks of one
_ROWS = 1024


class Planner:
    """Minimises the predicted energy, plus the search's cost at the price that the pressure sets,
    less the expected gain. The published preset's energy is V, and the other two have no weight."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._recipe = recipe = parts.recipe
        self._grid = actions.grid_candidates(not recipe.forced_retrieval, recipe.over_auto)[None]
        self._first = actions.encode([actions.FIRST])

    @torch.no_grad()
    def plan(self, situation: Situation, clues: Tensor) -> Tensor:
        """The best action for each row."""
        blocks = (slice(start, start + _ROWS) for start in range(0, len(clues), _ROWS))
        return torch.cat([self._plan(situation.take(rows), clues[rows]) for rows in blocks])

    def candidates(self, situation: Situation) -> Tensor:
        if not self._recipe.local_candidates:
            return self._grid
        last = situation.history[:, -1, -actions.SIZE :]
        searched = last[:, 1:4].sum(1, keepdim=True) > 0
        return actions.local_candidates(last.where(searched, self._first))

    def predicted_energy(self, context: Tensor, state: Tensor, candidates: Tensor) -> Tensor:
        dynamics = self._parts.dynamics
        errors = dynamics.outcomes(context, state, candidates)[..., ERRORS]
        return energy(self._parts.scaler.inverse(errors), dynamics.weights)

    def objective(
        self, context: Tensor, state: Tensor, clues: Tensor, candidates: Tensor
    ) -> Tensor:
        """[rows, candidates]"""
        parts, recipe = self._parts, self._recipe
        if parts.risk is None:
            total = self.predicted_energy(context, state, candidates)
        else:
            total = parts.risk.of(parts.dynamics.outcomes(context, state, candidates), clues)
        if recipe.gain_weight:
            gain = (parts.gain or gain_over_auto)(clues, candidates[..., AMOUNTS])
            total = total - recipe.gain_weight * gain * (candidates[..., INDEX] @ parts.recalls)
        if recipe.cost_weight:
            pressure = (
                parts.scaler.inverse(state)[:, PRESSURES].amax(1, keepdim=True).clamp(0, 0.99)
            )
            price = (pressure / (1 - pressure)).square() + _IDLE_PRICE * recipe.over_auto
            costs = actions.cost_of(candidates, parts.costs, recipe.over_auto)
            total = total + recipe.cost_weight * price * costs
        return total

    def _plan(self, situation: Situation, clues: Tensor) -> Tensor:
        context, state = self._parts.dynamics.encoder(situation), situation.state
        best = self._best(context, state, clues, self.candidates(situation))
        if self._recipe.refinement_steps:
            refined = self._refined(context, state, clues, best)
            best = self._best(context, state, clues, torch.stack([best, refined], 1))
        return actions.compose(best[:, INDEX].argmax(1), best[:, AMOUNTS])

    def _best(self, context: Tensor, state: Tensor, clues: Tensor, candidates: Tensor) -> Tensor:
        places = self.objective(context, state, clues, candidates).argmin(1)
        return candidates.expand(len(state), -1, -1)[torch.arange(len(state)), places]

    def _refined(self, *inputs: Tensor) -> Tensor:
        """Signed gradient steps on k and λ."""
        with torch.inference_mode(False), torch.enable_grad():
            context, state, clues, action = (tensor.clone() for tensor in inputs)
            index, amounts, searching = action[:, INDEX], action[:, AMOUNTS], 1 - action[:, :1]
            for _ in range(self._recipe.refinement_steps):
                amounts = amounts.detach().requires_grad_()
                candidate = torch.cat([index, amounts], 1)[:, None]
                total = self.objective(context, state, clues, candidate).sum()
                (slope,) = torch.autograd.grad(total, amounts)
                amounts = (amounts - _REFINEMENT_STEP * slope.sign() * searching).clamp(0, 1)
            return torch.cat([index, amounts.detach()], 1)
