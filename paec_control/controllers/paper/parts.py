"""All that `paec train --controller paec` learns, and its stored form."""

import dataclasses
from typing import Any

import torch
from torch import Tensor, nn

from paec_control.controllers.paper.gain import GainModel
from paec_control.controllers.paper.networks import Dynamics, Student
from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.risk import RiskEnergy
from paec_control.controllers.paper.sensors.clues import CLUES, MORE_CLUES
from paec_control.controllers.paper.sensors.estimator import Estimator
from paec_control.controllers.paper.sensors.scaler import Scaler
from paec_control.store.tensor_files import Saved


class Parts(nn.Module):
    """`recipe.temperature` is the one in use, never 0."""

    costs: Tensor
    recalls: Tensor
    """These two are by place in `actions.CHOICES`."""

    def __init__(self, recipe: Recipe, auxiliary_width: int) -> None:
        super().__init__()
        self.recipe, self.auxiliary_width = recipe, auxiliary_width
        self.indexes: list[str] = []
        """Those that the student chose on held-out text, and which are loaded in advance."""
        self.scaler, self.estimator = Scaler(), Estimator()
        self.clues = CLUES + MORE_CLUES * recipe.has_more_clues
        self.gain = None if recipe.over_auto else GainModel(self.clues)
        self.risk = RiskEnergy(self.clues) if recipe.risk_energy else None
        self.dynamics = Dynamics(recipe, auxiliary_width)
        self.student = Student(recipe, auxiliary_width)
        self.register_buffer("costs", torch.zeros(4))
        self.register_buffer("recalls", torch.ones(4))

    def facts(self) -> dict[str, Any]:
        recipe = dataclasses.asdict(self.recipe)
        return {"recipe": recipe, "auxiliary_width": self.auxiliary_width, "indexes": self.indexes}

    @classmethod
    def from_saved(cls, saved: Saved) -> "Parts":
        recipe = {"over_auto": False, "risk_energy": False} | saved.facts["recipe"]  # format 1
        with torch.random.fork_rng():  # a caller's random numbers are not ours to use up
            parts = cls(Recipe(**recipe), saved.facts["auxiliary_width"])
        parts.indexes = list(saved.facts["indexes"])
        parts.load_state_dict(saved.tensors)
        return parts.eval().requires_grad_(False)
