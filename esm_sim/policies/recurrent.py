"""A user's recurrent step as the four methods that a `Stream` calls."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from esm_sim.correction import tree


@contextmanager
def _plain_kernels() -> Iterator[None]:
    """oneDNN's LSTM has no backward pass under `no_grad`, and cuDNN's RNNs none in eval mode."""
    backends: tuple[Any, ...] = torch.backends.mkldnn, torch.backends.cudnn
    before = [backend.enabled for backend in backends]
    for backend in backends:
        backend.enabled = False
    try:
        yield
    finally:
        for backend, enabled in zip(backends, before, strict=True):
            backend.enabled = enabled


def _batch_axis(two: Tensor, three: Tensor) -> int:
    axes = [axis for axis in range(two.ndim) if two.shape[axis] != three.shape[axis]]
    if len(axes) != 1 or two.shape[axes[0]] != 2:
        raise ValueError(
            "each tensor of initial_state(batch_size) must have one axis of that size; got shapes "
            f"{tuple(two.shape)} for 2 and {tuple(three.shape)} for 3"
        )
    return axes[0]


class _Rest(NamedTuple):
    state: Any  # the one that the latent is a part of
    proposal: Tensor | None = None  # with no readout, the rest is the step that it led to
    observation: Any = None
    output: Tensor | None = None
    following: Any = None


class Recurrent(nn.Module):
    """Any GRU, LSTM or state-space model, as a `Model`.

    Args:
        step: maps `(observation, state)` to `(output, next state)`. The observation and the output
            have the batch first. Put its modules in eval mode.
        initial_state: maps a batch size to a state: a tensor, or a tuple, list or dict of them.
            Each may have the batch on any axis, as `nn.LSTM`'s have it second. It is moved to the
            device of the weights, if they share one.
        readout: maps the next state to the output, if that is all the output depends on. A repair
            then moves the next state and differentiates only this, which is quicker. Without it, a
            repair moves the incoming state and differentiates all of `step`.
        repair: picks the tensors of a state that a repair may move, as `lambda state: state[0]`
            does. The default is all that hold floats.
    """

    def __init__(
        self,
        step: Callable[[Any, Any], tuple[Tensor, Any]],
        initial_state: Callable[[int], Any],
        *,
        readout: Callable[[Any], Tensor] | None = None,
        repair: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__()
        self._step, self._initial_state, self._readout = step, initial_state, readout
        self._modules_used = nn.ModuleList(_modules_behind(step, readout))
        example = initial_state(2)
        two, three = tree.leaves(example), tree.leaves(initial_state(3))
        if not two or not all(isinstance(leaf, Tensor) for leaf in two):
            raise ValueError(f"initial_state must return one or more tensors, got {example!r}")
        self._axes = list(map(_batch_axis, two, three))
        example = tree.tree_map(Tensor.clone, example)  # in case one tensor stands in it twice
        leaves, picked = tree.leaves(example), tree.leaves(repair(example) if repair else example)
        self._repaired = [
            leaf.is_floating_point() and any(leaf is each for each in picked) for leaf in leaves
        ]
        if not any(self._repaired):
            raise ValueError(
                "repair must pick whole floating-point tensors of the state, unchanged"
            )

    @property
    def original(self) -> Callable[[Any], Tensor]:
        """The user's step alone, for one episode: it maps each observation to its output."""
        states = [self._as_given(self.initial_state(1))]

        def step(observation: Any) -> Tensor:
            output, states[0] = self._step(observation, states[0])
            return output

        return step

    def initial_state(self, batch_size: int) -> Any:
        state = self._batch_first(self._initial_state(batch_size))
        if len(devices := {weight.device for weight in self.parameters()}) != 1:
            return state
        return tree.tree_map(lambda leaf: leaf.to(*devices), state)

    def propose(self, state: Any, observation: Any) -> tuple[Tensor, _Rest]:
        output, following = self._run(observation, state)
        if self._readout is not None:
            return self._latent(following), _Rest(following)
        latent = self._latent(state)
        return latent, _Rest(state, latent, observation, output, following)

    def decode(self, latent: Tensor, rest: _Rest) -> Tensor:
        if self._readout is not None:
            return self._readout(self._as_given(self._with(latent, rest.state)))
        if latent is rest.proposal and rest.output is not None:
            return rest.output
        with _plain_kernels():
            return self._run(rest.observation, self._with(latent, rest.state))[0]

    def commit(self, latent: Tensor, rest: _Rest) -> Any:
        if latent is rest.proposal:
            return rest.following
        state = self._with(latent, rest.state)
        return state if self._readout is not None else self._run(rest.observation, state)[1]

    def check(self, state: Any, observation: Any) -> None:
        """Raise a `ValueError` unless the readout gives the step's own output."""
        if self._readout is None:
            return
        output, following = self._run(observation, state)
        read = self._readout(self._as_given(following))
        if read.shape != output.shape:
            found = f"it has shape {tuple(read.shape)}, not {tuple(output.shape)}"
        elif not torch.allclose(read, output.to(read), rtol=1e-4, atol=1e-5, equal_nan=True):
            found = f"they differ by {float((read - output).abs().max()):.3g}"
        else:
            return
        raise ValueError(
            f"readout(next state) must equal step's output, and {found}: mend it, or leave it out"
        )

    def _run(self, observation: Any, state: Any) -> tuple[Tensor, Any]:
        result = self._step(observation, self._as_given(state))
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Tensor)):
            raise ValueError(f"step must return (output, next state), got {type(result).__name__}")
        if (count := len(tree.leaves(result[1]))) != len(self._axes):
            raise ValueError(f"step's state must hold {len(self._axes)} tensors, got {count}")
        return result[0], self._batch_first(tree.tree_map(lambda _, new: new, state, result[1]))

    def _batch_first(self, state: Any) -> Any:
        axes = iter(self._axes)
        return tree.tree_map(lambda leaf: leaf.movedim(next(axes), 0), state)

    def _as_given(self, state: Any) -> Any:
        axes = iter(self._axes)
        return tree.tree_map(lambda leaf: leaf.movedim(0, next(axes)).contiguous(), state)

    def _latent(self, state: Any) -> Tensor:
        parts = zip(tree.leaves(state), self._repaired, strict=True)
        return torch.cat([leaf.reshape(len(leaf), -1) for leaf, repaired in parts if repaired], 1)

    def _with(self, latent: Tensor, state: Any) -> Any:
        repaired, start = iter(self._repaired), 0

        def replace(leaf: Tensor) -> Tensor:
            nonlocal start
            if not next(repaired):
                return leaf
            first, start = start, start + leaf.shape[1:].numel()
            return latent[:, first:start].reshape(leaf.shape).to(leaf.dtype)

        return tree.tree_map(replace, state)


def _modules_behind(*functions: Any) -> list[nn.Module]:
    """The modules that the functions are, belong to or name: their weights identify the policy."""
    found: list[Any] = []
    for function in functions:
        found += [function, getattr(function, "__self__", None)]
        if inspect.isfunction(function):
            names = inspect.getclosurevars(function)
            found += [*names.nonlocals.values(), *names.globals.values()]
    return list(dict.fromkeys(each for each in found if isinstance(each, nn.Module)))
