"""Linear layers in float32, with their weights laid out once for the quickest kernel at hand.

Decoding a few sentences is bound by reading the weights. Many models were trained or published
in 16 bits, so float16 holds their weights without loss, and FBGEMM then reads half the bytes while
still computing in float32. Other weights are packed for oneDNN. PyTorch offers both only through
private operators, so each is tried once, and `F.linear` stands in where it is missing or wrong.
"""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Function = Callable[[Tensor], Tensor]
Kernel = Callable[[Tensor, Tensor | None], Function]
_TYPICAL_ROWS = 32
_HALF_UNDERFLOW = 2.0**-25  # float16 rounds the very smallest weights by up to this


def fused_linear(*layers: nn.Linear) -> Function:
    """One function that gives the outputs of `layers` side by side."""
    weights = [layer.weight.detach() for layer in layers]
    biases = [layer.bias.detach() for layer in layers if layer.bias is not None]
    weight = torch.cat(weights) if len(weights) > 1 else weights[0]
    return linear(weight, torch.cat(biases) if biases else None)


def linear(weight: Tensor, bias: Tensor | None) -> Function:
    return kernel_for(weight)(weight, bias)


def kernel_for(weight: Tensor) -> Kernel:
    if works(half_stored) and _fits_half(weight):
        return half_stored
    return packed if works(packed) else plain


def half_stored(weight: Tensor, bias: Tensor | None) -> Function:
    stored = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    multiply = torch.ops.quantized.linear_dynamic_fp16.default
    return lambda inputs: multiply(inputs, stored)


def packed(weight: Tensor, bias: Tensor | None) -> Function:
    stored = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return lambda inputs: multiply(inputs, stored, bias, "none", [], "")


def plain(weight: Tensor, bias: Tensor | None) -> Function:
    return lambda inputs: F.linear(inputs, weight, bias)


@functools.cache
def works(kernel: Kernel) -> bool:
    weight, bias = torch.arange(96.0).view(12, 8).sin().half().float(), torch.arange(12.0)
    inputs = torch.arange(48.0).view(2, 3, 8).cos()
    try:
        result = kernel(weight, bias)(inputs)
        return torch.allclose(result, F.linear(inputs, weight, bias), atol=2e-5)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _fits_half(weight: Tensor) -> bool:
    blocks = weight.split(256)  # small enough to stay in the cache
    return all((block.half().float() - block).abs_().max() <= _HALF_UNDERFLOW for block in blocks)
