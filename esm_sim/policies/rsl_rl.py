"""The actor of an rsl_rl checkpoint, read from its weights. rsl_rl need not be installed."""

import pickle
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import torch
from torch import Tensor, nn

from esm_sim.policies.deployed import Deployed, read_torchscript

ACTIVATIONS = {
    "elu": nn.ELU,
    "selu": nn.SELU,
    "relu": nn.ReLU,
    "celu": nn.CELU,
    "lrelu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "gelu": nn.GELU,
    "swish": nn.SiLU,
    "mish": nn.Mish,
    "identity": nn.Identity,
}
# The checkpoint's entry; then, within it, the prefixes of the head, the memory and the normaliser.
_LAYOUTS = (
    ("actor_state_dict", "mlp", "rnn.rnn", "obs_normalizer"),  # versions 4 and 5
    ("student_state_dict", "mlp", "rnn.rnn", "obs_normalizer"),
    ("model_state_dict", "actor", "memory_a.rnn", "actor_obs_normalizer"),  # versions 1 to 3
    ("model_state_dict", "student", "memory_s.rnn", "student_obs_normalizer"),
)
_SEPARATE_NORMALIZER = "obs_norm_state_dict"  # version 2
_EPSILON = 1e-2  # which rsl_rl adds to the deviation, and does not save
_NOISE = re.compile(r"(distribution\.)?(log_)?std(_param)?")  # exploration's own parameter
Weights = dict[str, Tensor]


def _under(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    start = f"{prefix}."
    return {name.removeprefix(start): w for name, w in weights.items() if name.startswith(start)}


def _head(weights: Weights, activation: str) -> nn.Sequential:
    layers: list[nn.Module] = []
    while (weight := weights.get(f"{len(layers)}.weight")) is not None:
        layers += [nn.Linear(weight.shape[1], weight.shape[0]), ACTIVATIONS[activation]()]
    head = nn.Sequential(*layers[:-1])
    head.load_state_dict(weights)
    return head


def _memory(weights: Weights) -> nn.RNNBase:
    gates, inputs = weights["weight_ih_l0"].shape
    width = weights["weight_hh_l0"].shape[1]
    layers = sum(name.startswith("weight_ih_l") for name in weights)
    memory = (nn.LSTM if gates == 4 * width else nn.GRU)(inputs, width, layers)
    memory.load_state_dict(weights)
    return memory


class _Actor(nn.Module):
    """The mean action, with the state in buffers under the names of rsl_rl's own exports."""

    mean: Tensor
    deviation: Tensor
    hidden_state: Tensor
    cell_state: Tensor

    def __init__(
        self, head: nn.Sequential, memory: nn.RNNBase | None, normalizer: Weights, actions: int
    ) -> None:
        super().__init__()
        self.head, self.memory, self.actions = head, memory, actions
        deviation = normalizer["_std"] + _EPSILON if normalizer else torch.ones(())
        self.register_buffer("mean", normalizer["_mean"] if normalizer else torch.zeros(()))
        self.register_buffer("deviation", deviation)
        if memory is not None:
            for name in ("hidden_state", "cell_state"):
                self.register_buffer(name, torch.zeros(memory.num_layers, 1, memory.hidden_size))

    def forward(self, observation: Tensor) -> Tensor:
        features = (observation - self.mean) / self.deviation
        if isinstance(self.memory, nn.LSTM):
            state = self.hidden_state, self.cell_state
            self.hidden_state, self.cell_state = self.memory(features[None], state)[1]
        elif self.memory is not None:
            self.hidden_state = self.memory(features[None], self.hidden_state)[1]
        features = features if self.memory is None else self.hidden_state[-1]
        return self.head(features)[:, : self.actions]


def _read(path: Path) -> Mapping[str, Any]:
    with path.open("rb") as file:
        if is_zipfile(file) and any(n.endswith("/constants.pkl") for n in ZipFile(file).namelist()):
            raise ValueError("it is TorchScript, which needs load_torchscript")
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise ValueError("it is damaged, or holds more than tensors and plain values") from error
    return checkpoint if isinstance(checkpoint, Mapping) else {}


def _actor(checkpoint: Mapping[str, Any], activation: str, actions: int | None) -> _Actor:
    for entry, *prefixes in _LAYOUTS:
        weights = checkpoint.get(entry, {})
        head, memory, normalizer = (_under(prefix, weights) for prefix in prefixes)
        if head:
            break
    else:
        raise ValueError("it holds no actor of rsl_rl")
    if unknown := [name for name in weights if "cnn" in name and "critic" not in name]:
        raise ValueError(f"its actor has a convolutional encoder, {unknown[0]}")
    noise = next((w for name, w in weights.items() if _NOISE.fullmatch(name)), None)
    if actions is None and noise is None:
        raise ValueError(
            "its head may give a deviation beside each mean: give the number of actions, or for a "
            "Beta distribution load the exported TorchScript"
        )
    return _Actor(
        _head(head, activation),
        _memory(memory) if memory else None,
        normalizer or checkpoint.get(_SEPARATE_NORMALIZER, {}),
        actions or (0 if noise is None else noise.numel()),
    )


def load_rsl_rl(
    path: str | PathLike[str],
    activation: str,
    *,
    actions: int | None = None,
    exported: str | PathLike[str] | None = None,
) -> Deployed:
    """The deterministic actor or student of a `model_N.pt`, from rsl_rl 1 to 5.

    It may have an LSTM, a GRU or neither. It takes raw observations, its groups joined in order,
    and applies the checkpoint's normaliser.

    Args:
        activation: as in the training configuration, such as "elu". The file does not record it.
        actions: how many there are; needed only if the noise depends on the state.
        exported: the policy's TorchScript export, if there is one. The two must act alike.
    """
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}, got {activation!r}")
    try:
        with torch.random.fork_rng(devices=[]):  # new layers draw weights
            actor = _actor(_read(Path(path).expanduser()), activation, actions)
        model = Deployed(actor)
        if exported is not None:
            model.check_against(read_torchscript(exported))
    except (ValueError, RuntimeError, KeyError) as error:
        raise ValueError(f"cannot load {path}: {error}") from error
    return model
