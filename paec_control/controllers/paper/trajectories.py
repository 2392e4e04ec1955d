"""Decoded sentences as one table, and the views of it that the networks learn from."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from paec_control.controllers.paper.networks import Situation
from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.sensors.scaler import Scaler


@dataclass(frozen=True)
class Trajectories:
    """A row is a step. A sentence's steps are adjacent and in order."""

    position: Tensor
    state: Tensor
    """With the costly components estimated."""
    true_state: Tensor
    """The same as `state` where they were not measured."""
    cues: Tensor
    auxiliary: Tensor
    clues: Tensor
    action: Tensor
    """As carried out, after the safety valve."""
    gains: Tensor
    """See `gain.observed_gains`."""
    chrf: Tensor
    """Of the whole sentence."""

    def __len__(self) -> int:
        return len(self.position)

    def columns(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def take(self, rows: Tensor) -> "Trajectories":
        return Trajectories(**{name: column[rows] for name, column in self.columns().items()})

    def to(self, device: torch.device) -> "Trajectories":
        return Trajectories(**{name: column.to(device) for name, column in self.columns().items()})

    @staticmethod
    def join(parts: Sequence["Trajectories"]) -> "Trajectories":
        tables = [part.columns() for part in parts]
        return Trajectories(**{name: torch.cat([t[name] for t in tables]) for name in tables[0]})

    @property
    def sentence(self) -> Tensor:
        return (self.position == 0).cumsum(0) - 1

    @property
    def continues(self) -> Tensor:
        """True on each step that has a next one."""
        return self.position.roll(-1) > 0

    def seen_state(self, recipe: Recipe) -> Tensor:
        """What a controller of that recipe acts on."""
        return self.true_state if recipe.true_sensors else self.state

    def situations(self, states: Tensor, scaler: Scaler, window: int) -> Situation:
        """Of every step, with `states` as either of the two columns."""
        scaled = scaler(states)
        ages = torch.arange(window, 0, -1)
        earlier = (torch.arange(len(self))[:, None] - ages).clamp(min=0)
        history = torch.cat([scaled, self.action], 1)[earlier]
        history *= (self.position[:, None] >= ages)[:, :, None]
        return Situation(scaled, history, self.auxiliary)

    def time_to(self, events: Tensor) -> tuple[Tensor, Tensor]:
        """For each step, the steps until the next event or the sentence's end, and which it is."""
        rows = torch.arange(len(self))
        stops = rows[events | ~self.continues]
        following = stops[torch.searchsorted(stops, rows)]
        return following - rows, events[following]
