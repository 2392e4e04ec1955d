"""`paec` and `paec-online`: the paper's distilled student, and its planner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from paec_control.controllers.auto.controller import Auto
from paec_control.controllers.paper import actions
from paec_control.controllers.paper.networks import Situation, extended
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.planner import Planner
from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.sensors.clues import with_more
from paec_control.controllers.paper.sensors.meaning import MeaningSensors
from paec_control.controllers.paper.sensors.sensor import Sensed, StateSensor
from paec_control.controllers.paper.sensors.state import SIZE
from paec_control.controllers.trained import TrainedController
from paec_control.decoding.controller import Decision, Observation, RetrievalSettings
from paec_control.models.host import ModelView
from paec_control.store.neighbours import Neighbours
from paec_control.store.searcher import Hidden
from paec_control.store.store import Store
from paec_control.store.tensor_files import Saved


def auxiliary_of(sensed: Sensed, recipe: Recipe) -> Tensor:
    text = [sensed.text] if recipe.text_inputs and sensed.text is not None else []
    return torch.cat([sensed.clues if recipe.clues else sensed.clues[:, :0], *text], 1)


class Paec(TrainedController):
    """Senses the state, lets `choose` pick an action, and carries it out.

    With `over_auto`, an action says whether to search, where and how hard, and the store's `auto`
    weighs what is found.
    """

    trained_as = "paec"
    needs_attention = True
    certificate: dict[str, Any] | None = None
    _auto: Auto | None = None

    def __init__(self, settings: RetrievalSettings, parts: Parts) -> None:
        super().__init__(settings)
        self.parts, self.recipe = parts, parts.recipe
        self.published_pressure = parts.recipe.published_pressure
        self.repairs_fuzzy_matches = parts.recipe.over_auto
        self._measures = parts.recipe.true_sensors
        self._skip = actions.encode([actions.SKIP])

    @classmethod
    def from_saved(cls, settings: RetrievalSettings, saved: Saved) -> Self:
        controller = cls(settings, Parts.from_saved(saved))
        controller.certificate = saved.facts["certificate"]
        return controller

    @classmethod
    def load(cls, store: Path, settings: RetrievalSettings) -> Self:
        controller = super().load(store, settings)
        if controller.recipe.over_auto:
            controller._auto = Auto.load(store, settings)
            controller.weights_id += f" {controller._auto.weights_id}"
        return controller

    def attach_store(self, store: Store, model: ModelView) -> None:
        super().attach_store(store, model)
        if self.recipe.over_auto:
            self._auto = self._auto or Auto.load(store.path, self.settings)
            self._auto.attach_store(store, model)
        recipe, spec, meaning = self.recipe, store.manifest.model, None
        if self._measures:
            meaning = MeaningSensors(*spec.languages, recipe.encoder, store.device)
        self._sensor = StateSensor(
            store, model, self.parts.estimator, meaning, recipe.temperature, recipe.mixed_surprisal
        )
        for name in [self.settings.index] if self.settings.index else self.parts.indexes:
            store.index(name)

    def start(self, sources: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        history = torch.zeros(len(sources), self.recipe.window, SIZE + actions.SIZE)
        beneath = self._auto.start(sources) if self._auto else {}
        return {"history": history, **self._sensor.start(sources), **beneath}

    def decide(self, observation: Observation) -> Decision:
        sensed, own = self._sensor.sense(observation), observation.state
        if self.recipe.has_more_clues:
            odds = torch.zeros(len(sensed.clues))
            if self._auto:
                odds = torch.from_numpy(self._auto.odds_of_change(observation))
            more = with_more(sensed.clues, odds, own["sureness"], observation.tokens.shape[1])
            sensed = sensed._replace(clues=more)
        measured = sensed.true_state if self.recipe.true_sensors else None
        state = self.parts.scaler(sensed.state if measured is None else measured)
        situation = Situation(state, own["history"], auxiliary_of(sensed, self.recipe))
        if observation.overloaded:
            chosen = self._skip.expand(len(state), -1)
        else:
            chosen = self.choose(situation, sensed)
        chosen = actions.with_full_weight(chosen) if self._auto else chosen
        self.observe(observation, sensed, chosen)
        own["history"] = extended(own["history"], state, chosen)
        return actions.decision_of(chosen, self.settings.index)

    def weigh(self, observation: Observation, neighbours: Neighbours) -> Tensor:
        mix_weights = observation.state["history"][:, -1, -1:].to(neighbours.distances)
        shares = mix_weights * neighbours.softmax(self.recipe.temperature)
        self._sensor.note_search(observation, neighbours, shares)
        return shares

    def search_and_weigh(
        self, observation: Observation, rows: list[int], hidden: Hidden
    ) -> tuple[Neighbours, Tensor] | None:
        if self._auto is None:
            return None
        chosen = observation.state["history"][rows, -1, -actions.SIZE :]
        searches = actions.searches_of(chosen, self.settings.index)
        weighed = self._auto.weighed(observation, rows, hidden, searches)
        self._sensor.note_search(observation, *weighed)
        return weighed

    def fuzzy_matches(self) -> dict[int, int]:
        return self._auto.fuzzy_matches() if self._auto else {}

    def choose(self, situation: Situation, sensed: Sensed) -> Tensor:
        return self.parts.student.act(situation)

    def observe(self, observation: Observation, sensed: Sensed, chosen: Tensor) -> None:
        """For a subclass that keeps a record."""


class PaecOnline(Paec):
    def __init__(self, settings: RetrievalSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self._planner = Planner(parts)

    def choose(self, situation: Situation, sensed: Sensed) -> Tensor:
        return self._planner.plan(situation, sensed.clues)
