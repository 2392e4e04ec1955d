"""The stages of `paec train --controller paec`."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from paec_control.controllers.auto.controller import Auto
from paec_control.controllers.examples import Example, first_tokens
from paec_control.controllers.paper import actions, strategies
from paec_control.controllers.paper.certificate import certify
from paec_control.controllers.paper.collector import Collector, Strategy
from paec_control.controllers.paper.gain import GainModel
from paec_control.controllers.paper.networks import Dynamics
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.risk import RiskEnergy
from paec_control.controllers.paper.sensors.clues import CLUES, MORE_CLUES
from paec_control.controllers.paper.sensors.meaning import MeaningSensors
from paec_control.controllers.paper.trainer import distil, learn_dynamics
from paec_control.controllers.paper.trajectories import Trajectories
from paec_control.controllers.vanilla import load_settings
from paec_control.decoding.gauges import Gauge, SimulatedGauge
from paec_control.models.batches import length_sorted_batches
from paec_control.models.host import Host
from paec_control.progress import progress_bar
from paec_control.store.store import Store
from paec_control.store.tensor_files import cached, digest

_BATCH = 48
_SENSING = (
    "seed",
    "over_auto",
    "risk_energy",
    "encoder",
    "mixed_surprisal",
    "published_pressure",
    "clues",
    "text_inputs",
    "temperature",
)
_ACTING = (
    "dagger_rounds",
    "dagger_tokens",
    "local_candidates",
    "forced_retrieval",
    "refinement_steps",
    "gain_weight",
    "cost_weight",
    "student_layers",
    "student_epochs",
    "student_learning_rate",
)
# Loads from a quiet machine to one that trips the valve. The published weights start at 0.5.
_LEVELS, _PUBLISHED_SCALE = (0.2, 0.55, 0.35, 0.7), 0.6


class Training:
    """`examples` are split between training and the certificate; `recipe.temperature` is not 0.

    What is done is kept in `staging`, so a stopped run goes on, and a changed one reuses it.
    """

    def __init__(
        self,
        store: Store,
        host: Host,
        examples: Sequence[Example],
        recipe: Recipe,
        staging: Path,
    ) -> None:
        self._store, self._host, self._recipe, self._workshop = store, host, recipe, staging
        total = sum(len(example.target) + 1 for example in examples)
        held = max(len(first_tokens(examples, min(recipe.certificate_tokens, total // 5))), 4)
        self._held_out = examples[:held]
        # A near twin of a held-out sentence may be trained on, as in real use, but not itself.
        sources = {tuple(example.source) for example in self._held_out}
        rest = [example for example in examples[held:] if tuple(example.source) not in sources]
        rest = rest or list(examples[held:])
        self._supply, self._supplied = itertools.cycle(rest), sum(len(x.target) + 1 for x in rest)
        torch.manual_seed(recipe.seed)
        self.parts = Parts(recipe, self._auxiliary_width()).eval()
        self.parts.costs.copy_(actions.index_costs(store.manifest.entries))
        self.parts.recalls[1:3] = torch.tensor([1.0, store.index("hnsw").recall])
        self.parts.recalls[3] = store.index("ivfpq").recall
        self._inputs: list[Any] = [store.manifest.key_space, store.shard.info.keys_crc32]
        if recipe.over_auto:
            self._inputs.append(Auto.load(store.path, load_settings(store.path)).weights_id)

    def run(self) -> dict[str, Any]:
        """Train `parts`, and return their certificate."""
        recipe, parts = self._recipe, self.parts
        data, varied = self.explore()
        parts.dynamics = self.dynamics(data)
        shuffled = self.dynamics(data, shuffle_actions=True)
        for round_ in range(recipe.dagger_rounds + 1):
            if round_:
                stage = self._decode(f"dagger-{round_}", self._next(recipe.dagger_tokens), None)
                data = Trajectories.join([data, stage])
            torch.manual_seed(recipe.seed + round_)
            if recipe.risk_energy:
                parts.risk = RiskEnergy(parts.clues)
                parts.risk.fit(parts.scaler(data.seen_state(recipe)), data.clues, data.chrf)
                parts.risk.requires_grad_(False)
            if recipe.gain_weight and not recipe.over_auto:
                parts.gain = GainModel(parts.clues)
                parts.gain.fit(data.clues, data.gains)
                parts.gain.requires_grad_(False)
            parts.student = distil(parts, data, self._host.device)
        steered = self._decode("held-out", self._held_out, None, measure=True, loaded=False)
        used = steered.action[:, actions.INDEX].sum(0)
        parts.indexes = [n for n, c in zip(actions.CHOICES[1:], used[1:], strict=True) if c]
        return certify(parts, shuffled, steered, varied)

    def explore(self) -> tuple[Trajectories, Trajectories]:
        """Training data and held-out data like it. Fits the scaler and the estimator."""
        recipe, parts = self._recipe, self.parts
        stages = [self._decode("strategies", self._next(recipe.strategy_tokens), strategies.mixed)]
        last: Strategy = strategies.mixed
        if recipe.probing_tokens:
            last = strategies.probing
            stages.append(self._decode("probing", self._next(recipe.probing_tokens), last))
        data = Trajectories.join(stages)
        half = self._held_out[: max(len(self._held_out) // 2, 4)]
        varied = self._decode("held-out-varied", half, last)
        torch.manual_seed(recipe.seed)
        parts.scaler.fit(data.true_state)
        parts.estimator.fit(data.cues, data.true_state[:, :2])
        data.state[:, :2] = parts.estimator.requires_grad_(False)(data.cues)
        self._inputs.append(zlib.crc32(data.true_state.numpy().data))
        return data, varied

    def dynamics(self, data: Trajectories, shuffle_actions: bool = False) -> Dynamics:
        settings = {n: v for n, v in dataclasses.asdict(self._recipe).items() if n not in _ACTING}
        model = Dynamics(self._recipe, self.parts.auxiliary_width)
        model.load_state_dict(
            self._kept(
                "dynamics-shuffled" if shuffle_actions else "dynamics",
                [self._inputs, settings],
                lambda: learn_dynamics(
                    self.parts, data, shuffle_actions, self._host.device
                ).state_dict(),
            )
        )
        return model.eval().requires_grad_(False)

    def _kept(
        self, name: str, inputs: object, make: Callable[[], dict[str, torch.Tensor]]
    ) -> dict[str, torch.Tensor]:
        return cached(self._workshop / f"{name}.safetensors", inputs, make)

    def _next(self, tokens: int) -> list[Example]:
        return first_tokens(self._supply, min(tokens, self._supplied))

    def _decode(
        self,
        stage: str,
        examples: Sequence[Example],
        strategy: Strategy | None,
        measure: bool = False,
        loaded: bool = True,
    ) -> Trajectories:
        """Batch by batch, each kept on disk as soon as it is done."""
        recipe = self._recipe
        collector = Collector(
            self._store, self._host, self.parts, strategy, measure or bool(strategy)
        )
        settings = dataclasses.asdict(recipe)
        if strategy:
            settings = {name: settings[name] for name in _SENSING} | {"by": strategy.__name__}

        def collect(batch: list[Example], number: int, seed: int) -> dict[str, torch.Tensor]:
            gauge = Gauge(recipe.published_pressure)
            if loaded and (
                strategy or number % 2
            ):  # most of the student's life is without a budget
                level = _LEVELS[number // (1 if strategy else 2) % len(_LEVELS)]
                level *= _PUBLISHED_SCALE if recipe.published_pressure else 1
                gauge = SimulatedGauge(seed, level, published=recipe.published_pressure)
            return collector.collect(batch, gauge, seed).columns()

        tables, lengths = [], [len(example.source) for example in examples]
        with progress_bar(f"Decoding, {stage}", len(examples), "sentences") as bar:
            for number, places in enumerate(length_sorted_batches(lengths, max_size=_BATCH)):
                batch, name = [examples[place] for place in places], f"{stage}.{number:03}"
                texts = [[x.source, x.target, x.hidden.tolist()] for x in batch]
                seed = int(digest([recipe.seed, name])[:8], 16)
                make = functools.partial(collect, batch, number, seed)
                tables.append(
                    Trajectories(**self._kept(name, [self._inputs, settings, texts], make))
                )
                bar.update(len(batch))
        return Trajectories.join(tables)

    def _auxiliary_width(self) -> int:
        recipe, manifest = self._recipe, self._store.manifest
        width = (CLUES + MORE_CLUES * recipe.has_more_clues) * recipe.clues
        if recipe.text_inputs:
            meaning = MeaningSensors(*manifest.model.languages, recipe.encoder, self._host.device)
            embedding = meaning.embed([""])
            width += 2 * embedding.shape[1] + manifest.key_width
        return width
