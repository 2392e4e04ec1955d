"""A linear layer whose weights are laid out once for oneDNN, which small batches gain most from.

PyTorch offers this only through private operators, so they are tried once, and plain
`F.linear` is used where they are missing or wrong.
"""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Function = Callable[[Tensor], Tensor]
_TYPICAL_ROWS = 32


def fused_linear(*layers: nn.Linear) -> Function:
    """One function that gives the outputs of `layers` side by side."""
    weight = torch.cat([layer.weight.detach() for layer in layers])
    biases = [layer.bias.detach() for layer in layers if layer.bias is not None]
    return linear(weight, torch.cat(biases) if biases else None)


def linear(weight: Tensor, bias: Tensor | None) -> Function:
    if can_pack():
        return _packed(weight, bias)
    return lambda inputs: F.linear(inputs, weight, bias)


def _packed(weight: Tensor, bias: Tensor | None) -> Function:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return lambda inputs: multiply(inputs, packed, bias, "none", [], "")


@functools.cache
def can_pack() -> bool:
    weight, bias = torch.arange(96.0).view(12, 8).sin(), torch.arange(12.0)
    inputs = torch.arange(48.0).view(2, 3, 8).cos()
    try:
        result = _packed(weight, bias)(inputs)
        return torch.allclose(result, F.linear(inputs, weight, bias), atol=1e-4)
    except (AttributeError, RuntimeError, TypeError):
        return False
