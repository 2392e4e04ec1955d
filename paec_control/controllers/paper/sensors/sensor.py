"""Assembling each hypothesis's state, step by step."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from paec_control.controllers.paper.sensors import clues, estimator
from paec_control.controllers.paper.sensors.entities import find_by_rules, pieces_of
from paec_control.controllers.paper.sensors.meaning import MeaningSensors
from paec_control.controllers.paper.sensors.state import State
from paec_control.decoding import signals
from paec_control.decoding.controller import Observation
from paec_control.models.batches import padded
from paec_control.models.host import ModelView, Sequences
from paec_control.store.neighbours import Neighbours
from paec_control.store.store import Store
from paec_control.text.vocabulary import speller

COSTLY = [State._fields.index(name) for name in ("drift", "uncovered", "focus")]
"""The components that need `MeaningSensors`, or else an estimate."""


class Sensed(NamedTuple):
    state: Tensor
    """[rows, 11], with the costly components estimated."""
    true_state: Tensor | None
    cues: Tensor
    """What they were estimated from."""
    clues: Tensor
    text: Tensor | None
    """The source's and the output's embeddings and the decoder's state, each at unit length."""


class StateSensor:
    """What belongs to a hypothesis is kept in `Observation.state`, so each beam has its own.

    Args:
        meaning: if given, the true state is measured too.
        mixed_surprisal: the surprisal is that of the last mixed distribution, which the last
            action shaped, and not of the model's present one.
    """

    def __init__(
        self,
        store: Store,
        model: ModelView,
        estimate: estimator.Estimator,
        meaning: MeaningSensors | None,
        temperature: float,
        mixed_surprisal: bool,
    ) -> None:
        self._tokenizer, self._embeddings = model.tokenizer, model.target_embeddings
        self._estimate, self._meaning = estimate, meaning
        self._temperature, self._mixed_surprisal = temperature, mixed_surprisal
        self._language = store.manifest.model.source_language
        self._target = self._tokenizer.target_vocabulary
        self._written = speller(model.tokenizer, self._target.printable(store.extra_pieces))
        self._source_pieces = self._tokenizer.source_vocabulary.printable()
        self._pieces: list[list[str]] = []
        self._texts: list[str] = []

    def start(self, sources: Sequences) -> dict[str, Tensor]:
        self._pieces = [[self._source_pieces[token] for token in source] for source in sources]
        self._texts = [self._tokenizer.join([p for p in pieces if p]) for pieces in self._pieces]
        awaited = []
        for text, pieces in zip(self._texts, self._pieces, strict=True):
            named = pieces_of(find_by_rules(text, self._language), text, pieces)
            awaited.append([*np.where(named, self._target.ids(pieces), -1).tolist(), -1])
        tokens, _ = padded(awaited, -1)
        count = len(sources)
        return {
            "awaited": tokens,  # the pieces of names and numbers, until they have been written
            "entities": (tokens >= 0).sum(1).float(),
            "length": torch.tensor([len(source) + 1.0 for source in sources]),
            "queries": torch.zeros(count, 1),
            "confidences": torch.zeros(count, 2),
            "findings": torch.zeros(count, clues.REMEMBERED),
            "sureness": torch.zeros(count, 2),
            "best": torch.zeros(count),  # the last step's highest log-probability, after mixing
        }

    def sense(self, observation: Observation) -> Sensed:
        own, position = observation.state, observation.tokens.shape[1]
        assert observation.attention is not None and observation.context is not None
        size = len(self._target)
        tokens = observation.tokens.where(observation.tokens < size, self._target.unk)
        repetition = signals.repetition(tokens, self._embeddings).cpu()
        log_probs = observation.log_probs.float()
        nats, best = signals.entropy(log_probs).cpu(), signals.best_scores(log_probs).cpu()
        surprisal = signals.surprisal(nats, size)
        last = surprisal
        if self._mixed_surprisal and position:
            last = signals.surprisal(own["entropy"], size)
        own["entropy"] = nats
        total, least = own["sureness"].unbind(1)
        own["sureness"] = torch.stack([total + own["best"], least.minimum(own["best"])], 1)
        own["best"] = best[:, 0]

        if position:
            own["awaited"] = own["awaited"].masked_fill(own["awaited"] == tokens[:, -1:].cpu(), -1)
        missing = own["awaited"] >= 0
        cues = estimator.cues(position, own["length"], own["entities"], missing.sum(1))
        attention = observation.attention.float().cpu()
        width = min(attention.shape[1], missing.shape[1])
        focus = (attention[:, :width] * missing[:, :width]).sum(1)

        directions = F.normalize(observation.keys, dim=1).cpu()
        consistency = signals.consistency(directions, observation.context.float().cpu())
        stability = signals.stability(directions, own["queries"], position)
        own["queries"] = own["queries"] + directions
        confidence = signals.confidence(best)
        own["confidences"] = own["confidences"] + torch.stack([confidence, confidence**2], 1)
        volatility = signals.volatility(own["confidences"], position + 1)

        rest = torch.stack([last, repetition, focus, consistency, stability, volatility], 1)
        pressure = torch.tensor(observation.pressure).expand(len(rest), -1)
        state = torch.cat([self._estimate(cues), rest[:, :2], pressure, rest[:, 2:]], 1)
        hints = clues.clues(own["findings"], surprisal, best, cues)
        own["findings"] = F.pad(own["findings"][:, :-1], (0, 1))
        if self._meaning is None:
            return Sensed(state, None, cues, hints, None)
        true_state = state.clone()
        true_state[:, COSTLY], embeddings = self._measure(self._meaning, observation, attention)
        return Sensed(state, true_state, cues, hints, torch.cat([embeddings, directions], 1))

    def note_search(self, observation: Observation, neighbours: Neighbours, shares: Tensor) -> None:
        own, size = observation.state, len(self._target)
        tokens = neighbours.tokens.to(observation.log_probs.device)
        probs = observation.log_probs.gather(1, tokens.clamp(max=size - 1)).exp() * (tokens < size)
        probs, neighbours = probs.float().cpu(), neighbours.to(own["entropy"].device)
        same = (neighbours.tokens[:, :, None] == neighbours.tokens[:, None, :]).float()
        own["findings"] = clues.remember(
            own["findings"], neighbours, probs, same, self._temperature
        )
        shares = shares.cpu() * neighbours.found
        kept = (1 - shares.sum(1)).clamp(min=1e-6)
        voted = (kept[:, None] * probs + (same @ shares[:, :, None])[:, :, 0]).amax(1)
        own["best"] = voted.maximum(kept * own["best"].exp()).log()
        if self._mixed_surprisal:
            own["entropy"] = signals.mixed_entropy(own["entropy"], probs, same, shares)

    def _measure(
        self, meaning: MeaningSensors, observation: Observation, attention: Tensor
    ) -> tuple[Tensor, Tensor]:
        sentences = observation.sentences.tolist()
        sources = [self._texts[sentence] for sentence in sentences]
        outputs = [self._written(row) for row in observation.tokens.tolist()]
        rows = []
        for sentence, reading, weights in zip(
            sentences, meaning.read(sources, outputs), attention.numpy(), strict=True
        ):
            absent = [
                e for e, done in zip(reading.entities, reading.covered, strict=True) if not done
            ]
            places = pieces_of(absent, self._texts[sentence], self._pieces[sentence])
            rows.append((reading.drift, reading.uncovered, weights[: len(places)] @ places))
        embeddings = np.concatenate([meaning.embed(sources), meaning.embed(outputs)], 1)
        return torch.tensor(rows, dtype=torch.float32), torch.from_numpy(embeddings)
