"""Attention of a few queries a row, which reads keys and values where they lie in the cache."""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numpy import ndarray as Array

from paec_control.kernels.jit import compiled, intrinsic, threaded, threads_for
from paec_control.kernels.vectors import FLOATS, I16, INTEGERS, LANES, Code, written_by

_AHEAD = 2  # cells to prefetch
_LOG2_E, _LN_2 = np.float32(np.log2(np.e)), np.float32(np.log(2))
_LOWEST = np.float32(-60)  # lower scores would give denormal weights, which are slow
_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (5040, 720, 120, 24, 6, 2, 1, 1))


def attend(
    queries: Array, cache: Array, cells: Array, lengths: Array, bias: Array, scale: float
) -> Array:
    """The values' weighted sums, in the shape of `queries`.

    Args:
        queries: [rows, count, heads, head width], which is a multiple of `LANES`.
        cache: [cells, keys and values × heads × head width], float32 or the bits of bfloat16.
        cells: [rows, any], those of each row's positions.
        lengths: [rows, count], how many of them each query sees.
        bias: on a score, [how far the position is before the last one seen, heads]; or empty.
    """
    mixed = np.zeros(queries.shape, np.float32)
    threads = threads_for(8 * queries.size * cells.shape[1]) if lengths.size > 1 else 1
    if threads == 1:
        _attend(queries, cache, cells, lengths, bias, scale, mixed, 0, 1)
    else:
        _attend_in_threads(queries, cache, cells, lengths, bias, scale, mixed, threads)
    return mixed


def _cached(code: Code, cache: Any, start: Any, ahead: Any, vector: Any) -> Any:
    """That vector after `start`, as floats. The one as far after `ahead` is prefetched."""
    code.prefetch(cache, code.index(vector, LANES, ahead))
    place, builder = code.index(vector, LANES, start), code.builder
    if cache.data.type.pointee != I16:
        return code.load(cache, place, FLOATS)
    bits = builder.zext(code.load(cache, place, ir.VectorType(I16, LANES)), INTEGERS)
    return builder.bitcast(builder.shl(bits, INTEGERS(16)), FLOATS)


@intrinsic
def _score(typing, queries, at, cache, start, ahead, vectors):  # type: ignore[no-untyped-def]
    """The dot product of so many vectors, from `at` in `queries` and from `start` in `cache`."""

    def write(code: Code, queries: Any, at: Any, cache: Any, *span: Any) -> Any:
        builder, total = code.builder, code.zeros(FLOATS)
        with code.loop(span[2]) as loop:
            query = code.load(queries, code.index(loop.index, LANES, at), FLOATS)
            key = _cached(code, cache, span[0], span[1], loop.index)
            builder.store(code.multiply_add(query, key, builder.load(total)), total)
        terms, name = (FLOATS.element(0), builder.load(total)), "llvm.vector.reduce.fadd.v8f32"
        return code.call(name, FLOATS.element, *terms, fastmath=("reassoc",))

    return written_by(write, numba.float32, queries, at, cache, start, ahead, vectors)


@intrinsic
def _add(typing, mixed, at, weight, cache, start, ahead, vectors):  # type: ignore[no-untyped-def]
    """Add so many vectors from `start` in `cache`, weighted, to those from `at` in `mixed`."""

    def write(code: Code, mixed: Any, at: Any, weight: Any, cache: Any, *span: Any) -> None:
        with code.loop(span[2]) as loop:
            place = code.index(loop.index, LANES, at)
            value = _cached(code, cache, span[0], span[1], loop.index)
            total = code.load(mixed, place, FLOATS)
            code.store(mixed, place, code.multiply_add(code.spread(weight), value, total))

    return written_by(write, numba.void, mixed, at, weight, cache, start, ahead, vectors)


@intrinsic
def _power_of_two(typing, exponent):  # type: ignore[no-untyped-def]
    def write(code: Code, exponent: Any) -> Any:
        builder, kind = code.builder, exponent.type
        bits = builder.shl(builder.add(exponent, kind(127)), kind(23))
        return builder.bitcast(bits, FLOATS.element)

    return written_by(write, numba.float32, exponent)


@functools.partial(compiled, fastmath=False)
def _exponentiate(scores: Array, count: int) -> None:
    """The first so many, which are at most 0. Unlike the C library's `exp`, this vectorises."""
    for i in range(count):
        score = scores[i] if scores[i] > _LOWEST else _LOWEST
        whole = np.rint(score * _LOG2_E)
        rest, series = score - whole * _LN_2, np.float32(0)
        for coefficient in _TAYLOR:
            series = series * rest + coefficient
        scores[i] = series * _power_of_two(np.int32(whole))


@functools.partial(compiled, fastmath=False)
def _attend(
    queries: Array,
    cache: Array,
    cells: Array,
    lengths: Array,
    bias: Array,
    scale: float,
    mixed: Array,
    part: int,
    parts: int,
) -> None:
    rows, count, heads, width = queries.shape
    vectors, size = width // LANES, cache.shape[1]
    weights = np.empty((cells.shape[1], heads), np.float32)
    highest, totals = np.empty(heads, np.float32), np.empty(heads, np.float32)
    for number in range(rows * count * part // parts, rows * count * (part + 1) // parts):
        row, place = divmod(number, count)
        length = lengths[row, place]
        for head in range(heads):
            highest[head], totals[head] = -np.inf, 0
        for j in range(length):
            start, ahead = cells[row, j] * size, cells[row, min(j + _AHEAD, length - 1)] * size
            for head in range(heads):
                at, offset = (number * heads + head) * width, head * width
                score = _score(queries, at, cache, start + offset, ahead + offset, vectors)
                score *= np.float32(scale)
                if len(bias):
                    score += bias[length - 1 - j, head]
                weights[j, head], highest[head] = score, max(highest[head], score)
        for j in range(length):
            for head in range(heads):
                weights[j, head] -= highest[head]
        _exponentiate(weights.reshape(-1), length * heads)
        for j in range(length):
            start, ahead = cells[row, j] * size, cells[row, min(j + _AHEAD, length - 1)] * size
            for head in range(heads):
                at, offset = (number * heads + head) * width, (heads + head) * width
                _add(mixed, at, weights[j, head], cache, start + offset, ahead + offset, vectors)
                totals[head] += weights[j, head]
        for head in range(heads):
            share = np.float32(1) / totals[head]
            for i in range(width):
                mixed[row, place, head, i] *= share


@threaded
def _attend_in_threads(
    queries: Array,
    cache: Array,
    cells: Array,
    lengths: Array,
    bias: Array,
    scale: float,
    mixed: Array,
    threads: int,
) -> None:
    for part in numba.prange(threads):
        _attend(queries, cache, cells, lengths, bias, scale, mixed, np.int64(part), threads)
