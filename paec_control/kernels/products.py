"""Linear layers for AVX2, with weights in int8 or float16.

The weights lie in *panels* of 16 outputs, in the order in which they are read. While the rows pass
one panel, the next is fetched from memory, so a few rows cost little more than one. After a ReLU
nearly all inputs are 0, and their weights are not read; that changes no sum.

Without VNNI, a product of two bytes is no quicker than one of two 16-bit numbers, and it overflows
unless the inputs have only 7 bits. So int8 weights are widened as read, and meet 16-bit inputs.
"""

import itertools
from collections.abc import Iterable
from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from llvmlite import ir
from numpy import ndarray as Array
from torch import Tensor

from paec_control.kernels.jit import compiled, intrinsic, threaded, threads_for
from paec_control.kernels.vectors import (
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    INTEGERS,
    LANES,
    Code,
    has_instructions,
    written_by,
)

_PANEL = 2 * LANES
_LINE = 2 * _PANEL  # bytes: a panel's float16 weights for one input, or its int8 weights for two
_TILE = 6  # rows at once: their 12 sums take most of the 16 registers
_SPARSE = 0.25  # the share of inputs below which it is quicker to skip the zeros
_TINY = 1 << 27  # the bits of a float: the least scale of a row
_BLOCK = 1 << 17  # bytes of rows, which stay in the cache while all panels pass


def is_supported() -> bool:
    return has_instructions("avx2", "fma", "f16c")


class _Linear:
    """A function of inputs [..., width].

    Args:
        panels: bytes, [panels, lines, `_LINE`].
        scales: of each output.
        limit: the inputs of a row are rounded to integers up to this. With 0 they stay floats.
    """

    def __init__(self, panels: Array, scales: Tensor, bias: Tensor | None, limit: int) -> None:
        self._outputs, spare = len(scales), -len(scales) % _PANEL
        bias = torch.zeros_like(scales) if bias is None else bias
        self._weights = panels, F.pad(torch.stack([scales, bias]), (0, spare)).numpy(), limit

    def __call__(self, inputs: Tensor) -> Tensor:
        values = np.ascontiguousarray(inputs.numpy())
        rows = values.reshape(-1, values.shape[-1])
        outputs = np.empty((len(rows), self._weights[1].shape[1]), np.float32)
        if (threads := threads_for(rows.size * self._outputs)) == 1:
            _multiply(rows, *self._weights, outputs)
        else:
            _multiply_in_threads(rows, *self._weights, outputs, threads)
        if outputs.shape[1] > self._outputs:
            outputs = np.ascontiguousarray(outputs[:, : self._outputs])
        return torch.from_numpy(outputs.reshape(*values.shape[:-1], self._outputs))


def int8_linear(weight: Tensor, bias: Tensor | None) -> _Linear:
    """The weights have a scale for each output, and the inputs one for each row."""
    scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=1e-12) / 127
    panels = _zeros(len(weight), (weight.shape[1] + 1) // 2)
    heaviest = _pack(weight.contiguous().numpy(), scales.numpy(), panels)
    limit = min(2**15 - 1, (2**31 - 1) // max(heaviest, 1))  # so that no sum overflows
    return _Linear(panels, scales, bias, limit)


def half_linear(weight: Tensor, bias: Tensor | None) -> _Linear:
    """The weights are rounded to float16, and all else is float32."""
    panels, halves = _zeros(*weight.shape), weight.half()
    if spare := -len(weight) % _PANEL:
        halves = F.pad(halves, (0, 0, 0, spare))
    torch.from_numpy(panels).view(torch.half).copy_(halves.unflatten(0, (-1, _PANEL)).mT)
    return _Linear(panels, torch.ones(len(weight)), bias, limit=0)


def _zeros(outputs: int, lines: int) -> Array:
    """Panels. PyTorch aligns them with the processor's cache lines, which NumPy does not."""
    return torch.zeros(-(-outputs // _PANEL), lines, _LINE, dtype=torch.int8).numpy()


@compiled
def _pack(weight: Array, scales: Array, panels: Array) -> int:
    """Returns the largest sum of one output's absolute weights."""
    heaviest = 0
    for output in range(len(weight)):
        panel, column, total = output // _PANEL, 2 * (output % _PANEL), 0
        for i in range(weight.shape[1]):
            rounded = int(np.rint(weight[output, i] / scales[output]))
            panels[panel, i >> 1, column + (i & 1)] = rounded
            total += abs(rounded)
        heaviest = max(heaviest, total)
    return heaviest


@compiled
def _words(rows: Array, limit: int) -> tuple[Array, Array]:
    """The rows as 32 bits for each line of a panel, a float or two integers; and their scales."""
    count, width = rows.shape
    bits, scales = rows.view(np.int32), np.ones(count, np.float32)
    if not limit:
        return bits, scales
    integers, largest = np.zeros((count, width + width % 2), np.int16), scales.view(np.int32)
    for row in range(count):
        most = np.int32(0)
        for i in range(width):  # floats order as their bits do, and only those vectorise
            most = max(most, np.int32(bits[row, i] & 0x7FFFFFFF))
        largest[row] = max(int(most), _TINY)
        factor = np.float32(limit) / scales[row]
        for i in range(width):
            integers[row, i] = np.int32(np.rint(rows[row, i] * factor))
        scales[row] /= limit
    return integers.view(np.int32), scales


@compiled
def _sparse_lines(words: Array) -> Array:
    """For each row, how many of its words are not 0, and then the place and the bits of each.
    Empty unless few are."""
    if np.count_nonzero(words) > _SPARSE * words.size:
        return np.empty((0, 0, 2), np.int32)
    found = np.empty((len(words), words.shape[1] + 2, 2), np.int32)
    for row in range(len(words)):
        count = 0
        for line in range(words.shape[1]):
            found[row, count + 1, 0], found[row, count + 1, 1] = line, words[row, line]
            count += words[row, line] != 0
        found[row, 0, 0] = count
    return found


class _Tile:
    """Writes the code for some rows' products with one panel. Their sums stay in registers."""

    def __init__(self, code: Code, is_int8: bool, rows: list[Any], panels: Any, panel: Any) -> None:
        self._code, self._is_int8 = code, is_int8
        self._rows, self._panels, self._panel = rows, panels, panel
        self._sums = [[code.zeros(INTEGERS if is_int8 else FLOATS) for _ in range(2)] for _ in rows]

    def add_line(self, number: Any, words: Iterable[Any]) -> None:
        """`words` has each row's input for that line."""
        code, builder, lines = self._code, self._code.builder, self._code.size(self._panels, 1)
        start = code.index(code.index(self._panel, lines, number), _LINE)
        weights = [self._weights(code.index(half, _LINE // 2, start)) for half in range(2)]
        for word, own in zip(words, self._sums, strict=True):
            inputs = builder.bitcast(code.spread(word), weights[0].type)
            for weight, total in zip(weights, own, strict=True):
                if self._is_int8:
                    products = code.call("llvm.x86.avx2.pmadd.wd", INTEGERS, weight, inputs)
                    builder.store(builder.add(builder.load(total), products), total)
                else:
                    builder.store(code.multiply_add(weight, inputs, builder.load(total)), total)

    def store(self, row_scales: Any, affine: Any, outputs: Any) -> None:
        code, builder, width = self._code, self._code.builder, self._code.size(outputs, 1)
        for row, own in zip(self._rows, self._sums, strict=True):
            row_scale = code.spread(code.load(row_scales, row, FLOATS.element))
            for half, total in enumerate(map(builder.load, own)):
                column = code.index(self._panel, _PANEL, LANES * half)
                scale, bias = (
                    code.load(affine, code.index(i, width, column), FLOATS) for i in (0, 1)
                )
                value = builder.sitofp(total, FLOATS) if self._is_int8 else total
                value = code.multiply_add(builder.fmul(value, row_scale), scale, bias)
                code.store(outputs, code.index(row, width, column), value)

    def _weights(self, start: Any) -> Any:
        code = self._code
        if self._is_int8:
            octets = code.load(self._panels, start, ir.VectorType(I8, 2 * LANES))
            return code.builder.sext(octets, ir.VectorType(I16, 2 * LANES))
        halves = code.load(self._panels, start, ir.VectorType(ir.HalfType(), LANES))
        return code.builder.fpext(halves, FLOATS)


@intrinsic
def _dense(typing, height, ahead, stride, row, panel, operands):  # type: ignore[no-untyped-def]
    """The outputs of one panel for `height` rows from `row` on. With each line it prefetches
    `stride` more bytes of the panels, from `ahead` on."""

    def write(
        code: Code, height: Any, ahead: Any, stride: Any, row: Any, panel: Any, *rest: Any
    ) -> None:
        is_int8, words, row_scales, panels, affine, outputs = rest
        for kind, count in itertools.product((False, True), range(1, _TILE + 1)):
            with code.where(is_int8, kind), code.where(height, count):
                rows = [code.index(row, 1, offset) for offset in range(count)]
                tile = _Tile(code, kind, rows, panels, panel)
                with code.loop(code.size(panels, 1)) as loop:
                    code.prefetch(panels, code.index(loop.index, stride, ahead))
                    places = (code.index(each, code.size(words, 1), loop.index) for each in rows)
                    tile.add_line(loop.index, (code.load(words, place, I32) for place in places))
                tile.store(row_scales, affine, outputs)

    return written_by(write, numba.void, height, ahead, stride, row, panel, operands)


@intrinsic
def _sparse(typing, lines, row, panel, operands):  # type: ignore[no-untyped-def]
    """The outputs of one panel for one row, from its `_sparse_lines` alone."""

    def write(code: Code, lines: Any, row: Any, panel: Any, *rest: Any) -> None:
        is_int8, _, row_scales, panels, affine, outputs = rest
        following = code.index(code.index(panel, 1, 1), code.size(panels, 1))

        def read(entry: Any, column: int) -> Any:
            place = code.index(code.index(row, code.size(lines, 1), entry), 2, column)
            return code.load(lines, place, I32)

        for kind in (False, True):
            with code.where(is_int8, kind):
                tile = _Tile(code, kind, [row], panels, panel)
                with code.loop(code.builder.zext(read(0, 0), I64)) as loop:
                    entry = code.index(loop.index, 1, 1)
                    line = code.builder.zext(read(entry, 0), I64)
                    code.prefetch(panels, code.index(code.index(line, 1, following), _LINE))
                    tile.add_line(line, [read(entry, 1)])
                tile.store(row_scales, affine, outputs)

    return written_by(write, numba.void, lines, row, panel, operands)


@compiled
def _multiply_panels(operands: tuple, sparse: Array, first: int, last: int) -> None:
    """`operands`: whether the weights are int8, the rows' words and their scales, the panels, the
    outputs' scales and biases, and the outputs."""
    rows, lines = operands[1].shape
    block = max(_BLOCK // (4 * lines * _TILE), 8) * _TILE
    for start in range(0, rows, block):
        count = min(block, rows - start)
        tiles = -(-count // _TILE)
        stride = -(-_LINE // tiles)
        for panel in range(first, last):
            if len(sparse):
                for row in range(start, start + count):
                    _sparse(sparse, row, panel, operands)
                continue
            for tile in range(tiles):
                row, stop = start + count * tile // tiles, start + count * (tile + 1) // tiles
                ahead = ((panel + 1) * _LINE + tile * stride) * lines
                _dense(stop - row, ahead, stride, row, panel, operands)


@compiled
def _multiply(rows: Array, panels: Array, affine: Array, limit: int, outputs: Array) -> None:
    words, scales = _words(rows, limit)
    operands = limit > 0, words, scales, panels, affine, outputs
    _multiply_panels(operands, _sparse_lines(words), np.int64(0), len(panels))


@threaded
def _multiply_in_threads(
    rows: Array, panels: Array, affine: Array, limit: int, outputs: Array, threads: int
) -> None:
    words, scales = _words(rows, limit)
    sparse = _sparse_lines(words)
    for part in numba.prange(threads):
        first, last = len(panels) * part // threads, len(panels) * (part + 1) // threads
        _multiply_panels((limit > 0, words, scales, panels, affine, outputs), sparse, first, last)
