"""An encoder-decoder model as plain data, which can be saved, and run without transformers."""

from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from paec_control.devices import CPU
from paec_control.models.tokenizer import TokenizerData


@dataclass
class Checkpoint:
    config: dict[str, Any]
    generation: dict[str, Any]
    """The settings of transformers' `GenerationConfig`."""
    modules: dict[str, Any]
    """The tree of transformers' modules. A node has its `settings`, the names of its `tensors`
    and its `children`; or it is a list of nodes."""
    tensors: dict[str, Tensor]
    """In any float type. One that modules share is here once."""
    tokenizer: TokenizerData
    fingerprint: str

    def model(self, device: torch.device = CPU) -> Any:
        """A stand-in for transformers' model: it has its attributes, but not its methods."""
        weights = _Weights(self.tensors, device)
        model = _module(self.modules, weights)
        model.config = SimpleNamespace(**self.config)
        return model


class _Weights:
    """Each becomes float32 only when it is asked for, so that the model is never there twice."""

    def __init__(self, tensors: dict[str, Tensor], device: torch.device) -> None:
        self._tensors, self._device = tensors, device
        self._shared: dict[str, Tensor] = {}
        self.users: Counter[str] = Counter()

    def __getitem__(self, name: str) -> Tensor:
        if name in self._shared:
            return self._shared[name]
        tensor = self._tensors[name].to(self._device, torch.float32)
        if self.users[name] > 1:
            self._shared[name] = tensor
        return tensor


class _Module:
    def __init__(self, names: dict[str, str], weights: _Weights) -> None:
        self._names, self._weights = names, weights
        weights.users.update(names.values())

    def __getattr__(self, attribute: str) -> Tensor:
        if attribute not in self._names:
            raise AttributeError(attribute)
        return self._weights[self._names[attribute]]


def _module(node: Any, weights: _Weights) -> Any:
    if isinstance(node, list):
        return [_module(each, weights) for each in node]
    module = _Module(node["tensors"], weights)
    children = {name: _module(child, weights) for name, child in node["children"].items()}
    vars(module).update(node["settings"] | children)
    return module


def modules_of(model: torch.nn.Module) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The `modules` and `tensors` of a `Checkpoint`. No weight is copied."""
    tensors: dict[str, Tensor] = {}
    names: dict[tuple[int, torch.Size], str] = {}

    def node(module: torch.nn.Module, path: str) -> Any:
        children = {n: node(m, f"{path}{n}.") for n, m in module._modules.items() if m is not None}
        if isinstance(module, torch.nn.ModuleList):
            return list(children.values())
        attributes = vars(module) | module._parameters | module._buffers
        own = {}
        for name, value in attributes.items():
            if isinstance(value, Tensor):
                own[name] = names.setdefault((value.data_ptr(), value.shape), path + name)
                tensors[own[name]] = value.detach()
        settings = {
            name: value
            for name, value in attributes.items()
            if isinstance(value, int | float | None) and not name.startswith("_")
        }
        return {"settings": settings, "tensors": own, "children": children}

    return node(model, ""), tensors
