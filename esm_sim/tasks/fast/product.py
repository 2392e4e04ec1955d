"""A single-threaded matrix product for packed weights, and a sigmoid, both in vector registers.

A BLAS call costs more to make than these small products take, and may wake a pool of threads.
Weights are packed in panels of columns, so that a whole forward pass reads memory in one sweep.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

from esm_sim.jit import Array, vectorised

# Numba keys its cache by these features, so compiled code always matches this layout.
_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# A tile of six rows by `_WIDE` vectors leaves registers for a row of weights and one input.
_LANES, _WIDE = (16, 4) if "+avx512f" in _FEATURES else (8, 2)
_ROWS, _VECTORS = 6, 4
PANEL = _VECTORS * _LANES


def pack(matrix: Array) -> Array:
    """A matrix (inputs, outputs) as `add_product` reads it, padded with zeros to whole panels."""
    whole = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % PANEL)))
    return whole.reshape(len(matrix), -1, PANEL).transpose(1, 0, 2).ravel()


def aligned(parts: list[Array]) -> Array:
    """The parts in one array of single precision that starts on a cache line."""
    size = sum(map(len, parts))
    memory = np.empty(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return np.concatenate(parts, out=memory[start : start + size])


def _tile(rows: int, vectors: int = _VECTORS) -> Any:
    """out[row : row + rows, column:] += x[row : row + rows, :count] @ panel, `vectors` wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        x, panel, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        row, column, count = arguments[3:]
        vector, number = ir.VectorType(ir.FloatType(), _LANES), count.type
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None)

        def start_of(array: Any, offset: int) -> Any:
            index = builder.add(row, number(offset))
            return builder.gep(
                array.data, [builder.mul(index, builder.extract_value(array.shape, 1))]
            )

        def vectors_at(pointer: Any, index: Any) -> list[Any]:
            first = builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())
            return [builder.gep(first, [number(n)]) for n in range(vectors)]

        sources = [start_of(x, offset) for offset in range(rows)]
        targets = [vectors_at(start_of(out, offset), column) for offset in range(rows)]
        sums = [
            [cgutils.alloca_once_value(builder, builder.load(place, align=4)) for place in places]
            for places in targets
        ]
        with cgutils.for_range(builder, count) as loop:
            places = vectors_at(panel.data, builder.mul(loop.index, number(PANEL)))
            weights = [builder.load(place, align=4) for place in places]
            for source, totals in zip(sources, sums, strict=True):
                value = builder.load(builder.gep(source, [loop.index]))
                value = builder.insert_element(vector(None), value, number(0))
                value = builder.shuffle_vector(value, value, everywhere)
                for weight, total in zip(weights, totals, strict=True):
                    term = builder.fmul(value, weight, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )
        for places, totals in zip(targets, sums, strict=True):
            for place, total in zip(places, totals, strict=True):
                builder.store(builder.load(total), place, align=4)

    def typed(_: Any, x: Any, panel: Any, out: Any, row: Any, column: Any, count: Any) -> Any:
        matrix, flat = types.float32[:, ::1], types.float32[::1]
        return types.void(matrix, flat, matrix, types.intp, types.intp, types.intp), generate

    return intrinsic(typed)


_one_row, _two_rows, _many_rows = _tile(1), _tile(2), _tile(_ROWS, _WIDE)


@vectorised
def zeros(rows: int, columns: int) -> Array:
    """Room for a product's result, which fills whole panels."""
    return np.zeros((rows, (columns + PANEL - 1) // PANEL * PANEL), np.float32)


@vectorised
def add_product(x: Array, count: int, weights: Array, out: Array) -> Array:
    """Add x[:, :count] times the matrix at the head of `weights` to `out`; return the rest."""
    for column in range(0, out.shape[1], PANEL):
        panel, row = weights[column * count :], 0
        while row + _ROWS <= len(x):
            for first in range(0, PANEL, _WIDE * _LANES):
                _many_rows(x, panel[first:], out, row, column + first, count)
            row += _ROWS
        while row + 2 <= len(x):
            _two_rows(x, panel, out, row, column, count)
            row += 2
        if row < len(x):
            _one_row(x, panel, out, row, column, count)
    return weights[out.shape[1] * count :]


@vectorised
def sigmoid(x: Any) -> Any:
    """Good to single precision. Unlike a call to `exp`, it lets a loop use vector instructions."""
    single = np.float32
    power = min(max(single(-1.442695041) * x, single(-60.0)), single(60.0))
    whole = np.rint(power)
    part = (power - whole) * single(0.6931471806)
    series = single(1 / 720)
    for factorial in (120, 24, 6, 2, 1, 1):
        series = series * part + single(1 / factorial)
    scale = np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(single)
    return single(1.0) / (single(1.0) + series * scale)
