"""Operations that have no kernel, in terms of those that do. PyTorch supplies most."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from esm_sim.compiler.errors import refusal

aten = torch.ops.aten


def _axes(x: Tensor, dim: Any) -> list[int]:
    return [dim] if isinstance(dim, int) else list(dim or range(x.ndim))


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    total = x.sum(_axes(x, dim), keepdim, dtype=dtype)
    return total / (x.numel() // total.numel())


def _variance(
    x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Tensor:
    total = (x - _mean(x, dim, True)).square().sum(_axes(x, dim), keepdim)
    return total / (x.numel() // total.numel() - (1 if correction is None else correction))


def _extreme(reduce: Callable, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The greatest or least values, and the index of the first of each."""
    if dim is None:
        x, dim = x.flatten(), 0
    best, last = reduce(x, dim, True), x.shape[dim] - 1
    places = torch.arange(last + 1).view([-1 if n == dim % x.ndim else 1 for n in range(x.ndim)])
    first = torch.where((x == best) | x.isnan(), places, last).amin(dim, keepdim)
    return best if keepdim else best.squeeze(dim), first


def _sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Any:
    """An element's rank is the number that come before it. NaN ranks as infinity."""
    keys = x.movedim(dim, -1).double().nan_to_num(math.inf, math.inf, -math.inf)
    keys, places = -keys if descending else keys, torch.arange(x.shape[dim])
    own, other = keys[..., None], keys[..., None, :]
    ranks = ((other < own) | ((other == own) & (places < places[:, None]))).sum(-1)
    order = torch.zeros_like(ranks).scatter(-1, ranks, places.expand_as(ranks)).movedim(-1, dim)
    return x.gather(dim, order), order


def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return tuple(part.narrow(dim, 0, k) for part in _sort(x, dim, largest))


def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """By indices that vary: one gather along the indexed axes, flattened."""
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    flat: Any = 0
    for axis in axes:
        flat = flat * x.shape[axis] + indices[axis].remainder(x.shape[axis])  # type: ignore[union-attr]
    front = x.movedim(axes, list(range(len(axes))))
    others = front.shape[len(axes) :]
    rows = front.reshape(-1, others.numel())
    found = rows.gather(0, flat.reshape(-1, 1).expand(-1, others.numel()).long())
    found = found.view((*flat.shape, *others))
    adjacent = axes[-1] - axes[0] == len(axes) - 1
    return found.movedim([*range(flat.ndim)], [adjacent * axes[0] + n for n in range(flat.ndim)])


def _index_put(x: Tensor, indices: Sequence, values: Tensor, accumulate: bool = False) -> Tensor:
    mask = indices[0]
    if len(indices) == 1 and mask.dtype == torch.bool and values.numel() == 1:
        mask = mask.view(*mask.shape, *[1] * (x.ndim - mask.ndim))
        return torch.where(mask, values.reshape(()) + x if accumulate else values.reshape(()), x)
    places = aten.index(torch.arange(x.numel()).view(x.shape), indices)
    write = torch.scatter_add if accumulate else torch.scatter
    return write(x.flatten(), 0, places.flatten(), values.expand(places.shape).flatten()).view(
        x.shape
    )


def _pad(x: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    for number, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        x = x.movedim(-1 - number, 0)
        ends = [x.new_full((max(count, 0), *x.shape[1:]), value) for count in (before, after)]
        kept = x[max(-before, 0) : len(x) - max(-after, 0)]
        x = torch.cat([ends[0], kept, ends[1]]).movedim(0, -1 - number)
    return x


def _windows(
    x: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    """What a convolution multiplies: shape (batch, *positions, groups, a filter's size)."""
    count = x.ndim - 2
    stride, padding, dilation = (
        list(each) * (count // len(each)) for each in (stride, padding, dilation)
    )
    x = _pad(x, [size for size in reversed(padding) for _ in range(2)])
    for axis, size in enumerate(weight.shape[2:]):
        span = dilation[axis] * (size - 1) + 1
        x = x.unfold(2 + axis, span, stride[axis])[..., :: dilation[axis]]
    x = x.movedim(1, 1 + count)
    return x.reshape(*x.shape[: 1 + count], groups, -1)


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    _: Any,
    groups: int,
) -> Tensor:
    if transposed:
        raise refusal("a transposed convolution is not supported")
    windows = _windows(x, weight, stride, padding, dilation, groups)
    filters = weight.reshape(groups, -1, windows.shape[-1])
    output = torch.einsum("...gi,goi->...go", windows, filters).flatten(-2)
    return (output if bias is None else output + bias).movedim(-1, 1)


def _convolution_backward(
    slope: Tensor,
    x: Tensor,
    weight: Tensor,
    _: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    __: Any,
    groups: int,
    wanted: Any,
) -> tuple:
    """By the input only: the weights are frozen. Place 0 collects the padding's share."""
    places = _windows(
        torch.arange(1, 1 + x.numel()).view(x.shape), weight, stride, padding, dilation, groups
    )
    filters = weight.reshape(groups, -1, places.shape[-1])
    shares = torch.einsum(
        "...go,goi->...gi", slope.movedim(1, -1).unflatten(-1, (groups, -1)), filters
    )
    total = x.new_zeros(1 + x.numel()).scatter_add(0, places.flatten(), shares.flatten())
    return total[1:].view(x.shape), None, None


def _batch_norm(
    x: Tensor,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    _: float,
    eps: float,
) -> tuple:
    output = (
        (x.movedim(1, -1) - mean) * (variance + eps).rsqrt() * (1 if weight is None else weight)
    )
    return (output if bias is None else output + bias).movedim(-1, 1), None, None


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    for limit, choose in ((min, torch.maximum), (max, torch.minimum)):
        if limit is not None:
            x = choose(x, torch.as_tensor(limit, dtype=torch.result_type(x, limit)))
    return x


def _divide(a: Tensor, b: Any, *, rounding_mode: str = "floor") -> Tensor:
    if torch.result_type(a, b).is_floating_point:
        return getattr(a / b, rounding_mode)()
    return getattr(a.double() / b, rounding_mode)().to(torch.result_type(a, b))


_OWN: dict[Any, Callable] = {
    aten.add: lambda a, b, *, alpha: a + alpha * b,
    aten.sub: lambda a, b, *, alpha: a - alpha * b,
    aten.rsub: lambda a, b, alpha=1: -alpha * a + b,
    aten.div: _divide,
    aten.floor_divide: _divide,
    aten.clamp: _clamp,
    aten.clamp_min: _clamp,
    aten.clamp_max: lambda x, max: _clamp(x, None, max),
    aten.relu: lambda x: _clamp(x, 0),
    aten.copy: lambda target, source, non_blocking=False: source.to(target.dtype).expand_as(target),
    aten.fill: lambda x, value: torch.as_tensor(value).to(x.dtype).expand_as(x),
    aten.mean: _mean,
    aten.var: _variance,
    aten.var_mean: lambda x, dim=None, **k: (
        _variance(x, dim, **k),
        _mean(x, dim, k.get("keepdim", False)),
    ),
    aten.max.default: torch.amax,
    aten.min.default: torch.amin,
    aten.max.dim: lambda *args: _extreme(torch.amax, *args),
    aten.min.dim: lambda *args: _extreme(torch.amin, *args),
    aten.argmax: lambda *args: _extreme(torch.amax, *args)[1],
    aten.argmin: lambda *args: _extreme(torch.amin, *args)[1],
    aten.sort: _sort,
    aten.topk: _topk,
    aten.index: _index,
    aten.index_put: _index_put,
    aten.scatter.value: lambda x, dim, index, value: x.scatter(
        dim, index, x.new_full(index.shape, value)
    ),
    aten.constant_pad_nd: _pad,
    aten._native_batch_norm_legit_no_training: _batch_norm,
    aten.convolution: _convolution,
    aten.convolution_backward: _convolution_backward,
}


def decomposition_of(operation: Any) -> Callable | None:
    own = _OWN.get(operation) or _OWN.get(operation.overloadpacket)
    return own or decomposition_table.get(operation)
