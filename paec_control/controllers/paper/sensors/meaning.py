"""The two costly sensors, which read text: semantic drift (A.2) and entity coverage (A.3)."""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch

from paec_control.controllers.paper.sensors.entities import Entity, covered, finder_for
from paec_control.devices import CPU
from paec_control.errors import PaecError, first_line
from paec_control.linear import bfloat16, has_bfloat16, linear

_REMEMBERED = 20_000
_BATCH = 32
Value = TypeVar("Value")


class Reading(NamedTuple):
    drift: float
    entities: list[Entity]
    """Of the source."""
    covered: list[bool]

    @property
    def uncovered(self) -> float:
        return 1 - sum(self.covered) / len(self.covered) if self.covered else 0.0


class _Remembered(Generic[Value]):
    """A batched function of texts that works each text out once. Beams share many prefixes."""

    def __init__(self, function: Callable[[list[str]], Sequence[Value]]) -> None:
        self._function = function
        self._known: dict[str, Value] = {}

    def __call__(self, texts: Sequence[str]) -> list[Value]:
        values = {text: self._known.pop(text) for text in set(texts) if text in self._known}
        if new := [text for text in dict.fromkeys(texts) if text not in values]:
            values.update(zip(new, self._function(new), strict=True))
        self._known.update(values)  # at the end, as the most recently used
        while len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        return [values[text] for text in texts]


class MeaningSensors:
    def __init__(
        self, source_language: str, target_language: str, encoder: str, device: torch.device = CPU
    ) -> None:
        model = _load_encoder(encoder, device)

        def encode(texts: list[str]) -> Any:
            with torch.inference_mode():
                return model.encode(
                    texts, batch_size=_BATCH, normalize_embeddings=True, show_progress_bar=False
                )

        self._embeddings: _Remembered[np.ndarray] = _Remembered(encode)
        self._source_entities = _Remembered(finder_for(source_language))
        self._output_entities = _Remembered(finder_for(target_language))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [texts, width]."""
        return np.stack(self._embeddings(texts))

    def read(self, sources: Sequence[str], outputs: Sequence[str]) -> list[Reading]:
        drifts = (1 - np.vecdot(self.embed(sources), self.embed(outputs))).clip(0, 2).tolist()
        wanted = self._source_entities(sources)
        found = self._output_entities(
            [o if w else "" for o, w in zip(outputs, wanted, strict=True)]
        )
        names = [
            [[e.text for e in side] for side in pair] for pair in zip(wanted, found, strict=True)
        ]
        self._embeddings([name for pair in names if pair[1] for side in pair for name in side])
        return [
            Reading(drift, entities, covered(source, output, self.embed))
            for drift, entities, (source, output) in zip(drifts, wanted, names, strict=True)
        ]


def require_sensors(purpose: str) -> None:
    if not importlib.util.find_spec("sentence_transformers"):
        raise PaecError(f"{purpose} needs sentence-transformers: pip install 'paec-esm[sensors]'")


@functools.cache
def _load_encoder(name: str, device: torch.device) -> Any:
    require_sensors("measuring semantic drift")
    from sentence_transformers import SentenceTransformer

    from paec_control.models.loader import quiet_transformers

    try:
        with quiet_transformers():
            model = SentenceTransformer(name, device="cpu")
    except Exception as error:  # the hub and the loaders raise all sorts
        raise PaecError(f"cannot load the sentence encoder {name}: {first_line(error)}") from error
    if device != CPU:
        return model.to(device)
    # The encoder is most of the cost of training. bfloat16 moves a drift by about 0.001.
    kernel = bfloat16 if has_bfloat16() else linear
    for module in model.requires_grad_(False).modules():
        if isinstance(module, torch.nn.Linear):
            module.forward = kernel(module.weight, module.bias)  # type: ignore[assignment,method-assign]
    return model
