"""The backbone's step and its decoder's derivatives, compiled. `models/backbone.py` is the model.

An episode is one row of numbers: its latent, its output, the action that is fed through, the slopes
of the decoder's hidden units, and its memories.
"""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from esm_sim.jit import Array, vectorised
from esm_sim.models import feedthrough
from esm_sim.models.backbone import OFFSET_SCALE, Backbone
from esm_sim.tasks.fast.product import add_product, aligned, pack, sigmoid, zeros

_CHUNK = 48  # episodes at a time, so that their activations stay in cache
_REACH, _FILTERS = feedthrough.REACH, feedthrough.HIDDEN


class Network(NamedTuple):
    standard: Array  # the observation's mean and scale
    body: Array  # each layer's bias, if it has one, then its matrix, in the order of use
    decoder: Array
    backward: Array  # the decoder's two matrices transposed, the last first
    last: Array  # its last matrix, (size, hidden)
    width: int
    blocks: int
    memory_size: int
    feedthrough: bool


def _packed(layer: nn.Module, scale: float = 1.0) -> list[Array]:
    assert isinstance(layer, nn.Linear)
    parts = [layer.weight.T] if layer.bias is None else [layer.bias[None], layer.weight.T]
    return [pack(scale * _array(part)) for part in parts]


def _array(tensor: Tensor) -> Array:
    return tensor.numpy(force=True).astype(np.float32)


def compile_network(backbone: Backbone) -> Network:
    config, body = backbone.config, []
    if config.feedthrough:
        first, _, second, _, third = backbone.feedthrough.layers
        body += [*_packed(first), *_packed(second), *_packed(third, feedthrough.SCALE)]
    layers = [backbone.embed, *(part for block in backbone.blocks for part in block.children())]
    body += [part for layer in (*layers, backbone.renew) for part in _packed(layer)]
    first, _, second = backbone.decoder
    scale = OFFSET_SCALE if config.feedthrough else 1.0
    last = scale * _array(second.get_parameter("weight"))
    return Network(
        np.stack([_array(backbone.observation_mean), _array(backbone.observation_scale)]),
        aligned(body),
        aligned([*_packed(first), *_packed(second, scale)]),
        aligned([pack(last), pack(_array(first.get_parameter("weight")))]),
        last,
        config.width,
        config.blocks,
        config.memory_size,
        config.feedthrough,
    )


@vectorised
def layout(network: Network) -> tuple[int, int, int, int, int]:
    """Where a row's output, direct action, slopes and memories begin, and where it ends."""
    size, hidden = network.last.shape
    slopes = network.width + 2 * size
    end = slopes + hidden + network.blocks * network.memory_size
    return network.width, network.width + size, slopes, slopes + hidden, end


@vectorised
def copy(source: Array, target: Array) -> None:
    """As much as `target` holds. A slice assignment is slower, and takes seconds to compile."""
    for index in range(len(target)):
        target[index] = source[index]


@vectorised
def _linear(x: Array, count: int, weights: Array, outputs: int) -> tuple[Array, Array]:
    out = zeros(len(x), outputs)
    for row in range(len(x)):
        copy(weights, out[row])
    return out, add_product(x, count, weights[out.shape[1] :], out)


@vectorised
def _normalised(x: Array, width: int) -> Array:
    out = zeros(len(x), width)
    for row in range(len(x)):
        values, target, mean, square = x[row], out[row], np.float32(0), np.float32(0)
        for i in range(width):
            mean += values[i]
        mean /= np.float32(width)
        for i in range(width):
            square += (values[i] - mean) * (values[i] - mean)
        scale = np.float32(1 / math.sqrt(square / width + 1e-5))
        for i in range(width):
            target[i] = scale * (values[i] - mean)
    return out


@vectorised
def _gate_by(values: Array, gates: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = values[i] * gates[i] * sigmoid(gates[i])


@vectorised
def _approach(old: Array, new: Array, steps: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = old[i] + sigmoid(steps[i]) * (new[i] - old[i])


@vectorised
def _silu(x: Array) -> None:
    flat = x.ravel()
    for i in range(len(flat)):
        flat[i] *= sigmoid(flat[i])


@vectorised
def _feed_through(weights: Array, standard: Array, observation: Array, direct: Array) -> Array:
    joints, span = len(direct), 2 * _REACH + 1
    channels = len(observation) // joints
    windows = zeros(joints, channels * span)
    for joint in range(joints):
        first, end = max(0, joint - _REACH), min(joints, joint + _REACH + 1)
        for channel in range(channels):
            start = channel * span + first - joint + _REACH
            copy(standard[channel * joints + first :], windows[joint, start : start + end - first])
    x, weights = _linear(windows, channels * span, weights, _FILTERS)
    _silu(x)
    x, weights = _linear(x, _FILTERS, weights, _FILTERS)
    _silu(x)
    x, weights = _linear(x, _FILTERS, weights, 1)
    for joint in range(joints):
        direct[joint] = observation[joint] + x[joint, 0]
    return weights


@vectorised
def decode(network: Network, rows: Array) -> None:
    """Set each row's output and slopes from its latent and direct action."""
    (size, hidden), (output, direct, slopes, _, _) = network.last.shape, layout(network)
    x, weights = _linear(rows, network.width, network.decoder, hidden)
    for row in range(len(rows)):
        values, slope = x[row], rows[row, slopes:]
        for i in range(hidden):
            share = sigmoid(values[i])
            values[i] *= share
            slope[i] = share + values[i] * (np.float32(1) - share)
    x = _linear(x, hidden, weights, size)[0]
    for row in range(len(rows)):
        for i in range(size):
            rows[row, output + i] = x[row, i] + rows[row, direct + i]


@vectorised
def _propose(network: Network, observations: Array, states: Array, rows: Array) -> None:
    (count, inputs), width, size = observations.shape, network.width, network.memory_size
    _, direct, slopes, start, _ = layout(network)
    standard, weights = zeros(count, inputs), network.body
    for row in range(count):
        for i in range(inputs):
            offset = observations[row, i] - network.standard[0, i]
            standard[row, i] = offset / network.standard[1, i]
        if network.feedthrough:
            target = rows[row, direct:slopes]
            weights = _feed_through(network.body, standard[row], observations[row], target)
    x, weights = _linear(standard, inputs, weights, width)
    gated = zeros(count, max(size, 2 * width))
    for _ in range(network.blocks):
        parts, weights = _linear(_normalised(x, width), width, weights, 3 * size)
        for row in range(count):
            memory = rows[row, start : start + size]
            _approach(states[row, start:], parts[row, size:], parts[row], memory)
            _gate_by(memory, parts[row, 2 * size :], gated[row, :size])
        weights = add_product(gated, size, weights, x)
        parts, weights = _linear(_normalised(x, width), width, weights, 4 * width)
        for row in range(count):
            _gate_by(parts[row], parts[row, 2 * width :], gated[row, : 2 * width])
        weights = add_product(gated, 2 * width, weights, x)
        start += size
    x = _normalised(x, width)
    parts = _linear(x, width, weights, width)[0]
    for row in range(count):
        _approach(states[row], x[row], parts[row], gated[row, :width])
    x = _normalised(gated, width)
    for row in range(count):
        copy(x[row], rows[row, :width])
    decode(network, rows)


@vectorised
def propose(network: Network, observations: Array, states: Array, rows: Array) -> None:
    """Write to `rows` what each of `states` becomes after its observation."""
    for first in range(0, len(rows), _CHUNK):
        end = first + _CHUNK
        _propose(network, observations[first:end], states[first:end], rows[first:end])


@vectorised
def _single(vectors: Array) -> Array:
    out = zeros(len(vectors), vectors.shape[1])
    for row in range(len(vectors)):
        copy(vectors[row], out[row, : vectors.shape[1]])
    return out


@vectorised
def doubled(x: Array, columns: int) -> Array:
    out = np.empty((len(x), columns))
    for row in range(len(x)):
        copy(x[row], out[row])
    return out


@vectorised
def _through(x: Array, slopes: Array, weights: Array, outputs: int) -> Array:
    """Scale the hidden units by their slopes, and apply the matrix at the head of `weights`."""
    for row in range(len(x)):
        values = x[row]
        for i in range(len(slopes)):
            values[i] *= slopes[i]
    out = zeros(len(x), outputs)
    add_product(x, len(slopes), weights, out)
    return out


@vectorised
def push(network: Network, slopes: Array, vectors: Array) -> Array:
    """The JVP of each of `vectors`, shape (count, width), as one product."""
    size, x = len(network.last), zeros(len(vectors), len(slopes))
    weights = add_product(_single(vectors), network.width, network.decoder[x.shape[1] :], x)
    return doubled(_through(x, slopes, weights[zeros(0, size).shape[1] :], size), size)


@vectorised
def pull(network: Network, slopes: Array, vectors: Array) -> Array:
    """The VJP of each of `vectors`, shape (count, size)."""
    x = zeros(len(vectors), len(slopes))
    weights = add_product(_single(vectors), len(network.last), network.backward, x)
    return doubled(_through(x, slopes, weights, network.width), network.width)


@vectorised
def jacobian(network: Network, slopes: Array) -> Array:
    """W₂ diag(slopes) W₁ in single precision, shape (size, width or more), padded with zeros."""
    x = _single(network.last)
    return _through(x, slopes, network.backward[x.size :], network.width)
