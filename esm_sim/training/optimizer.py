"""Adam in a rotated basis: one-sided SOAP (Vyas et al. 2024), which PyTorch does not ship."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

_MOMENTUM, _AVERAGING, _WEIGHT_DECAY = 0.9, 0.99, 0.01
_MEASURE_EVERY, _ROTATE_EVERY = 2, 40


class Optimizer:
    """Runs Adam on each matrix in the eigenbasis of its gradient's smaller covariance.

    `state` is a flat mapping of tensors, so it can be stored without a pickle.
    """

    def __init__(self, model: nn.Module, state: Mapping[str, Tensor] | None = None) -> None:
        self._parameters = dict(model.named_parameters())
        device = next(model.parameters()).device
        self.state = {key: value.to(device) for key, value in (state or {}).items()}

    @torch.no_grad()
    def step(self, learning_rate: float, update: int) -> None:
        """Apply and clear the gradients. `update` counts from 1."""
        size = learning_rate * (1 - _AVERAGING**update) ** 0.5 / (1 - _MOMENTUM**update)
        for name, parameter in self._parameters.items():
            assert parameter.grad is not None
            weight, gradient, parameter.grad = parameter.data, parameter.grad, None
            if weight.ndim == 2 and weight.shape[0] > weight.shape[1]:
                weight, gradient = weight.T, gradient.T
            mean, square = (self._slot(f"{name}.{key}", gradient) for key in ("mean", "square"))
            basis = self._basis(name, gradient, mean, update) if weight.ndim == 2 else None
            gradient = gradient if basis is None else basis.T @ gradient
            mean.lerp_(gradient, 1 - _MOMENTUM)
            square.lerp_(gradient.square(), 1 - _AVERAGING)
            move = mean / square.sqrt().add_(1e-8)
            weight.mul_(1 - learning_rate * _WEIGHT_DECAY)
            boost = min(5.0, max(1.0, 256 / max(weight.shape)))  # narrow layers bear larger steps
            weight.sub_(move if basis is None else basis @ move, alpha=boost * size)

    def _slot(self, key: str, like: Tensor) -> Tensor:
        if key not in self.state:
            self.state[key] = like.new_zeros(like.shape)
        return self.state[key]

    def _basis(self, name: str, gradient: Tensor, mean: Tensor, update: int) -> Tensor:
        identity = torch.eye(len(gradient), device=gradient.device)
        basis = self.state.setdefault(f"{name}.basis", identity)
        covariance = self._slot(f"{name}.covariance", identity)
        if update % _MEASURE_EVERY == 0:
            covariance.addmm_(gradient, gradient.T, beta=0.97, alpha=0.03)
        if update % _ROTATE_EVERY == 10:
            rotated = torch.linalg.eigh(covariance.double())[1].float()
            turn, square = rotated.T @ basis, self.state[f"{name}.square"]
            mean.copy_(turn @ mean)
            square.copy_(torch.maximum(turn.square() @ square, 0.1 * mean.square()))
            basis.copy_(rotated)
        return basis
