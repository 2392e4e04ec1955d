"""T5's layer norm. PyTorch makes it of six operators on the CPU."""

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from paec_control.kernels.jit import compiled


def rms_norm(inputs: Tensor, weight: Array, epsilon: float) -> Tensor:
    values = np.ascontiguousarray(inputs.numpy())
    outputs = _rms_norm(values.reshape(-1, len(weight)), weight, epsilon)
    return torch.from_numpy(outputs.reshape(values.shape))


@compiled
def _rms_norm(rows: Array, weight: Array, epsilon: float) -> Array:
    outputs = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        squares = np.float32(0)
        for i in range(len(weight)):
            squares += rows[row, i] * rows[row, i]
        factor = np.float32(1 / np.sqrt(squares / len(weight) + epsilon))
        for i in range(len(weight)):
            outputs[row, i] = rows[row, i] * factor * weight[i]
    return outputs
