"""Trajectories from real decoding, in which no sentence can retrieve itself."""

import dataclasses
import random
from collections.abc import Callable, Sequence

import torch
from sacrebleu.metrics import CHRF
from torch import Tensor

from paec_control.controllers.examples import Example
from paec_control.controllers.paper import actions
from paec_control.controllers.paper.controller import Paec, auxiliary_of
from paec_control.controllers.paper.gain import observed_gains
from paec_control.controllers.paper.networks import Situation
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.sensors.sensor import Sensed
from paec_control.controllers.paper.sensors.state import State
from paec_control.controllers.paper.trajectories import Trajectories
from paec_control.decoding.controller import Observation, RetrievalSettings
from paec_control.decoding.gauges import Gauge
from paec_control.decoding.retrieval import Retrieval
from paec_control.models.host import Host
from paec_control.store.store import Store
from paec_control.text.vocabulary import speller

Strategy = Callable[[State, random.Random], actions.Action]


class Collector(Paec):
    """Acts by `strategy`, or without one by the student, and records every step.

    Args:
        measure: whether the true state is measured too. A strategy needs it.
    """

    def __init__(
        self, store: Store, host: Host, parts: Parts, strategy: Strategy | None, measure: bool
    ) -> None:
        super().__init__(RetrievalSettings(1, 0, parts.recipe.temperature), parts)
        self._store, self._host, self._strategy = store, host, strategy
        self._measures |= measure
        self._vocabulary = host.tokenizer.target_vocabulary
        self._text = speller(host.tokenizer, self._vocabulary.printable(store.extra_pieces))

    @torch.no_grad()
    def collect(self, examples: Sequence[Example], gauge: Gauge, seed: int) -> Trajectories:
        """Decode the examples greedily, as one batch."""
        self._examples, self._random = examples, random.Random(seed)
        self._steps: list[Trajectories] = []
        self._sentences: list[Tensor] = []
        sources, targets, hidden = zip(*examples, strict=True)
        step = Retrieval(self._store, self, self._host, gauge).step(sources, hidden=hidden)
        outputs = self._host.decode(sources, step, 1)
        chrf = CHRF()
        scores = [
            chrf.sentence_score(self._text(output), [self._text(target)]).score
            for output, target in zip(outputs, targets, strict=True)
        ]
        sentences = torch.cat(self._sentences)
        table = dataclasses.replace(
            Trajectories.join(self._steps), chrf=torch.tensor(scores)[sentences]
        )
        return table.take(sentences.argsort(stable=True))

    def choose(self, situation: Situation, sensed: Sensed) -> Tensor:
        if self._strategy is None:
            return super().choose(situation, sensed)
        assert sensed.true_state is not None
        states = sensed.true_state.tolist()
        return actions.encode(self._strategy(State(*state), self._random) for state in states)

    def observe(self, observation: Observation, sensed: Sensed, chosen: Tensor) -> None:
        gains = chosen[:, :0] if self.recipe.over_auto else self._gains(observation)
        self._sentences.append(observation.sentences)
        self._steps.append(
            Trajectories(
                position=torch.full((len(chosen),), observation.tokens.shape[1]),
                state=sensed.state,
                true_state=sensed.state if sensed.true_state is None else sensed.true_state,
                cues=sensed.cues,
                auxiliary=auxiliary_of(sensed, self.recipe),
                clues=sensed.clues,
                action=chosen,
                gains=gains,
                chrf=torch.zeros(len(chosen)),
            )
        )

    def _gains(self, observation: Observation) -> Tensor:
        examples = [self._examples[sentence] for sentence in observation.sentences.tolist()]
        hidden = [example.hidden for example in examples]
        unk, size = self._vocabulary.unk, len(self._vocabulary)
        return observed_gains(
            observation.tokens.where(observation.tokens < size, unk).tolist(),
            [[*example.target, self._vocabulary.eos] for example in examples],
            observation.log_probs.cpu(),
            self._store.search(observation.keys, actions.MOST_NEIGHBOURS, hidden),
            temperature=self.recipe.temperature,
            unk=unk,
        )
