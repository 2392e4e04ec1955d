"""The adapter: a small network from a key to the token that the memory has next.

It is fitted on the stored keys alone, so the translation model is neither run nor changed.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from paec_control.linear import Function, linear
from paec_control.progress import progress_bar
from paec_control.store.derived import Arrays
from paec_control.store.shard import Shard

_WIDTH, _DROPOUT = 256, 0.1
_EPOCHS, _MOST_EXAMPLES, _BATCH, _RATE = 4, 600_000, 512, 3e-3
_WHITENING_ROWS, _RIDGE = 16_000, 0.05
_LAYERS = "first", "widen", "narrow", "last"


def _logits(layers: dict[str, Function], whitened: Tensor, dropout: float = 0) -> Tensor:
    hidden = layers["first"](F.dropout(whitened, dropout))
    inner = F.gelu(layers["widen"](F.layer_norm(hidden, hidden.shape[1:])))
    hidden = hidden + layers["narrow"](F.dropout(inner, dropout))
    return layers["last"](F.layer_norm(hidden, hidden.shape[1:]))


class Adapter:
    def __init__(self, arrays: Arrays) -> None:
        def tensor(name: str) -> Tensor:
            return torch.from_numpy(arrays[name]).float()

        self._centre, self._deviation = tensor("centre"), tensor("deviation")
        self._layers = {n: linear(tensor(f"{n}.weight"), tensor(f"{n}.bias")) for n in _LAYERS}

    def __call__(self, keys: np.ndarray) -> np.ndarray:
        """Log-probabilities [keys, classes]."""
        standard = (torch.from_numpy(keys) - self._centre) / self._deviation
        return _logits(self._layers, standard).log_softmax(1).numpy()


def fit_adapter(
    shard: Shard, rows: np.ndarray, classes: np.ndarray, device: torch.device
) -> Arrays:
    """`classes` has the right answer for each of the shard's `rows`."""
    generator = np.random.default_rng(0)
    sample = shard.keys(np.sort(generator.permutation(rows)[:_WHITENING_ROWS]))
    centre, deviation = sample.mean(0), sample.std(0).clamp(min=1e-6)
    # A few directions hold most of the keys' variance, and would take most of the training.
    variances, axes = torch.linalg.eigh(torch.cov(((sample - centre) / deviation).T))
    whitening = ((axes * (variances.clamp(min=0) + _RIDGE).rsqrt()) @ axes.T).to(device)
    order = np.concatenate(
        [generator.permutation(len(rows))[:_MOST_EXAMPLES] for _ in range(_EPOCHS)]
    )
    batches = np.array_split(order[:_MOST_EXAMPLES], min(len(order), _MOST_EXAMPLES) // _BATCH)
    width = min(_WIDTH, 2 * shard.key_width)
    sizes = (shard.key_width, width), (width, 2 * width), (2 * width, width)
    with torch.random.fork_rng(), torch.inference_mode(False), torch.enable_grad():
        torch.manual_seed(0)
        layers = [nn.Linear(*size) for size in (*sizes, (width, int(classes.max()) + 1))]
        network = nn.ModuleDict(dict(zip(_LAYERS, layers, strict=True))).to(device)
        nn.init.normal_(layers[-1].weight, std=0.01)
        optimiser = torch.optim.AdamW(
            network.parameters(),
            betas=(0.9, 0.98),
            weight_decay=0.05,
            fused=device.type in ("cpu", "cuda"),
        )
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _RATE, len(batches), pct_start=0.1, cycle_momentum=False
        )
        with progress_bar("Fitting the adapter", len(batches), "batches") as bar:
            for batch in batches:
                standard = ((shard.keys(rows[batch]) - centre) / deviation).to(device)
                logits = _logits(dict(network.items()), standard @ whitening, _DROPOUT)
                optimiser.zero_grad()
                F.cross_entropy(
                    logits, torch.from_numpy(classes[batch]).long().to(device)
                ).backward()
                optimiser.step()
                schedule.step()
                bar.update()
    weights = network.state_dict()
    weights["first.weight"] = weights["first.weight"] @ whitening
    arrays = {name: weight.half().cpu().numpy() for name, weight in weights.items()}
    return arrays | {"centre": centre.numpy(), "deviation": deviation.numpy()}
