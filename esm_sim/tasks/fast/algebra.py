"""Dense linear algebra on a few dozen unknowns, compiled. Numba's own needs SciPy."""

import math

import numpy as np

from esm_sim.jit import Array, vectorised

_SWEEPS = 30


@vectorised
def dot(one: Array, other: Array) -> float:
    total = one.dtype.type(0)
    for i in range(len(one)):
        total += one[i] * other[i]
    return total


@vectorised
def add_scaled(out: Array, scale: float, vector: Array) -> None:
    for i in range(len(out)):
        out[i] += scale * vector[i]


@vectorised
def apply(matrix: Array, vector: Array) -> Array:
    """matrix @ vector."""
    out = np.empty(len(matrix))
    for row in range(len(matrix)):
        out[row] = dot(matrix[row], vector)
    return out


@vectorised
def combine(weights: Array, rows: Array) -> Array:
    """weights @ rows."""
    out = np.zeros(rows.shape[1])
    for row in range(len(rows)):
        add_scaled(out, weights[row], rows[row])
    return out


@vectorised
def times_transpose(one: Array, other: Array) -> Array:
    """one @ other.T."""
    out = np.empty((len(one), len(other)))
    for i in range(len(one)):
        for j in range(len(other)):
            out[i, j] = dot(one[i], other[j])
    return out


@vectorised
def gram(rows: Array) -> Array:
    """rows @ rows.T."""
    out = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = dot(rows[i], rows[j])
    return out


@vectorised
def solve(matrix: Array, shift: float, vector: Array) -> Array:
    """(matrix + shift * I)^-1 @ vector, by elimination with pivoting."""
    size = len(vector)
    rows, x = matrix.copy(), vector.copy()
    for i in range(size):
        rows[i, i] += shift
    for i in range(size):
        best = i
        for j in range(i + 1, size):
            best = j if abs(rows[j, i]) > abs(rows[best, i]) else best
        x[i], x[best] = x[best], x[i]
        for k in range(size):
            rows[i, k], rows[best, k] = rows[best, k], rows[i, k]
        pivot, inverse = rows[i].copy(), 1 / rows[i, i]
        for j in range(i + 1, size):
            scale = rows[j, i] * inverse
            x[j] -= scale * x[i]
            for k in range(size):  # whole rows fill the vector registers, and so are quicker
                rows[j, k] -= scale * pivot[k]
    for i in range(size - 1, -1, -1):
        x[i] = (x[i] - dot(rows[i, i + 1 :], x[i + 1 :])) / rows[i, i]
    return x


@vectorised
def _rotate(matrix: Array, p: int, q: int, cos: float, sin: float) -> None:
    one, other = matrix[p], matrix[q]
    for k in range(len(one)):
        one[k], other[k] = cos * one[k] - sin * other[k], sin * one[k] + cos * other[k]


@vectorised
def diagonalise(matrix: Array) -> Array:
    """Jacobi's method: leave the eigenvalues on the diagonal, and return the vectors as rows."""
    size = len(matrix)
    vectors, negligible = np.eye(size), 1e-13 * math.sqrt(dot(matrix.ravel(), matrix.ravel()))
    for _ in range(_SWEEPS):
        turned = False
        for p in range(size):
            for q in range(p + 1, size):
                off, first, second = matrix[p, q], matrix[p, p], matrix[q, q]
                if abs(off) > negligible:
                    turned, gap = True, (second - first) / (2 * off)
                    tangent = math.copysign(1, gap) / (abs(gap) + math.sqrt(1 + gap * gap))
                    cos = 1 / math.sqrt(1 + tangent * tangent)
                    _rotate(vectors, p, q, cos, tangent * cos)
                    _rotate(matrix, p, q, cos, tangent * cos)
                    for k in range(size):
                        matrix[k, p], matrix[k, q] = matrix[p, k], matrix[q, k]
                    matrix[p, p], matrix[q, q] = first - tangent * off, second + tangent * off
                    matrix[p, q] = matrix[q, p] = 0.0
        if not turned:
            break
    return vectors
