"""Linear layers, with their weights laid out once for the quickest kernel at hand.

Decoding a few sentences is bound by reading the weights. Many models were trained or published
in 16 bits, so float16 holds their weights without loss, and FBGEMM then reads half the bytes while
still computing in float32. Other weights are packed for oneDNN. PyTorch offers both only through
private operators, so each is tried once, and `F.linear` stands in where it is missing or wrong.
On a processor whose best is AVX2, the float16 and int8 layers of `kernels` are quicker.
"""

import functools
import importlib
import warnings
from collections.abc import Callable
from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from paec_control.devices import CPU
from paec_control.errors import PaecError
from paec_control.types import PRECISIONS

Function = Callable[[Tensor], Tensor]
Kernel = Callable[[Tensor, Tensor | None], Function]
_TYPICAL_ROWS = 32
_HALF_UNDERFLOW = 2.0**-25  # float16 rounds the very smallest weights by up to this


def fuse(kernel: Kernel, *layers: nn.Linear) -> Function:
    """One function that gives the outputs of `layers` side by side."""
    weights = [layer.weight.detach() for layer in layers]
    biases = [layer.bias.detach() for layer in layers if layer.bias is not None]
    weight = torch.cat(weights) if len(weights) > 1 else weights[0]
    return kernel(weight, torch.cat(biases) if biases else None)


def linear(weight: Tensor, bias: Tensor | None) -> Function:
    return kernel_for(weight)(weight, bias)


def kernel_of(precision: str, device: torch.device = CPU) -> Kernel:
    if precision not in PRECISIONS:
        raise PaecError(f"unknown precision {precision!r}; choose {', '.join(PRECISIONS)}")
    if device != CPU:
        return plain_bfloat16 if precision == "bfloat16" else plain
    if precision == "int8" and not has_vnni() and _products().is_supported():
        return _products().int8_linear
    if precision == "int8" and not works(quantised, tolerance=0.2):
        raise PaecError("this build of PyTorch has no int8 kernels; leave out --precision int8")
    if precision == "bfloat16" and has_bfloat16():  # elsewhere it would be the slowest
        return bfloat16
    return quantised if precision == "int8" else linear


def kernel_for(weight: Tensor) -> Kernel:
    has_own = torch.backends.cpu.get_cpu_capability() == "AVX2" and _products().is_supported()
    if (has_own or works(half_stored)) and _fits_half(weight):
        return _products().half_linear if has_own else half_stored
    return packed if works(packed) else plain


def half_stored(weight: Tensor, bias: Tensor | None) -> Function:
    stored = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    multiply = torch.ops.quantized.linear_dynamic_fp16.default
    return lambda inputs: multiply(inputs, stored)


def packed(weight: Tensor, bias: Tensor | None) -> Function:
    stored = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return lambda inputs: multiply(inputs, stored, bias, "none", [], "")


def quantised(weight: Tensor, bias: Tensor | None) -> Function:
    """Weights in 8 bits with a scale for each output, inputs with a scale for each row."""
    scales = weight.abs().amax(1).clamp(min=1e-12) / 127
    with warnings.catch_warnings(action="ignore"):  # deprecated, but nothing as quick replaces it
        rounded = torch.quantize_per_channel(
            weight, scales.double(), torch.zeros(len(weight), dtype=torch.long), 0, torch.qint8
        )
    stored = torch.ops.quantized.linear_prepack(rounded, None)
    multiply = torch.ops.quantized.linear_dynamic.default
    # Without VNNI, x86 adds the products in 16 bits, which only 7-bit inputs cannot overflow.
    narrow = not has_vnni()

    def function(inputs: Tensor) -> Tensor:
        if inputs.numel() == inputs.shape[-1]:
            outputs = multiply(inputs, stored, narrow)
        else:  # the operator has one scale for all rows, so a large row would drown the others
            largest = inputs.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
            outputs = multiply(inputs / largest, stored, narrow).mul_(largest)
        return outputs if bias is None else outputs.add_(bias)

    return function


def bfloat16(weight: Tensor, bias: Tensor | None) -> Function:
    """Rounds inputs and weights to bfloat16. Twice as quick where `has_bfloat16`."""
    multiply = packed(weight.bfloat16(), bias)
    return lambda inputs: multiply(inputs.bfloat16()).float()


def has_quick_int8() -> bool:
    return works(quantised, tolerance=0.2) if has_vnni() else _products().is_supported()


def has_vnni() -> bool:
    return getattr(torch.cpu, "_is_vnni_supported", lambda: False)()


def has_bfloat16() -> bool:
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    facts: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    # Without AMX, Intel's instructions for it are slower than those for float32.
    is_slow = "Intel" in str(facts.get("cpu_name")) and not facts.get("amx_bf16")
    return native and not is_slow and works(bfloat16, tolerance=0.1)


def plain(weight: Tensor, bias: Tensor | None) -> Function:
    return lambda inputs: F.linear(inputs, weight, bias)


def plain_bfloat16(weight: Tensor, bias: Tensor | None) -> Function:
    multiply = plain(weight.bfloat16(), None if bias is None else bias.bfloat16())
    return lambda inputs: multiply(inputs.bfloat16()).float()


@functools.cache
def works(kernel: Kernel, tolerance: float = 2e-5) -> bool:
    weight, bias = torch.arange(96.0).view(12, 8).sin().half().float(), torch.arange(12.0)
    inputs = torch.arange(48.0).view(2, 3, 8).cos()
    try:
        result = kernel(weight, bias)(inputs)
        return torch.allclose(result, F.linear(inputs, weight, bias), atol=tolerance)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _products() -> ModuleType:
    return importlib.import_module("paec_control.kernels.products")  # Numba is slow to load


def _fits_half(weight: Tensor) -> bool:
    blocks = weight.split(256)  # small enough to stay in the cache
    return all((block.half().float() - block).abs_().max() <= _HALF_UNDERFLOW for block in blocks)
