"""`correction/sketch.py`, compiled. A factor's rows stay orthogonal, so its solve is a division."""

import math

import numpy as np

from esm_sim.jit import Array, vectorised
from esm_sim.tasks.fast.algebra import add_scaled, combine, diagonalise, dot, gram, times_transpose
from esm_sim.tasks.fast.layout import Constants
from esm_sim.tasks.fast.network import Network, copy, pull, push

_PRECISION = float(np.finfo(np.float32).eps)


@vectorised
def decay(values: Array, scale: float) -> None:
    for i in range(len(values)):
        values[i] = scale * values[i] if abs(values[i]) > 1e-100 else 0.0


@vectorised
def draw_probes(bank: Array, position: int, constants: Constants, gradient: Array) -> Array:
    probes = np.empty((constants.probes, bank.shape[1]))
    for row in range(constants.probes):
        copy(bank[(position + row) % len(bank)], probes[row])
    if constants.gradient_probe:
        length, probes[0] = math.sqrt(dot(gradient, gradient)), 0.0
        if 0 < length < math.inf:
            add_scaled(probes[0], 1 / length, gradient)
    return probes


@vectorised
def measure(
    network: Network, slopes: Array, weight: Array, probes: Array, last: Array, averaging: float
) -> tuple[Array, float]:
    """The new factor (equations 7 and 8), and the share of the energy that it keeps."""
    count, rank = len(probes), len(last)
    products = pull(network, slopes, times_transpose(push(network, slopes, probes), weight))
    if not dot(products.ravel(), products.ravel()) < 1e200:
        products[:] = 0.0
    core, largest = times_transpose(probes, products), 0.0
    for i in range(count):
        for j in range(i):
            core[i, j] = core[j, i] = (core[i, j] + core[j, i]) / 2
    vectors, stacked = diagonalise(core), np.zeros((rank + count, last.shape[1]))
    for i in range(count):
        largest = max(largest, abs(core[i, i]))
    for i in range(count):
        value = max(core[i, i], 10 * _PRECISION * largest + 1e-100)
        add_scaled(
            stacked[rank + i], math.sqrt((1 - averaging) / value), combine(vectors[i], products)
        )
    add_scaled(stacked[:rank].ravel(), math.sqrt(averaging), last.ravel())

    core = gram(stacked)
    vectors, factor, kept = diagonalise(core), np.empty_like(last), 0.0
    for row in range(rank):
        best = 0
        for i in range(len(core)):
            best = i if core[i, i] > core[best, best] else best
        copy(combine(vectors[best], stacked), factor[row])
        kept, core[best, best] = kept + core[best, best], -math.inf
    total = dot(stacked.ravel(), stacked.ravel())
    return factor, min(kept / total, 1.0) if total > 0 else 1.0
