"""A policy as it is deployed: one call a step, with any state kept in buffers.

Its step is traced once into a pure graph, from (observation, state) to (output, next state). That
graph runs at any batch size and can be differentiated, which the original cannot.
"""

import copy
import io
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.func import functionalize, vmap
from torch.fx.experimental.proxy_tensor import make_fx

from esm_sim.policies.recurrent import Recurrent, _plain_kernels

_CHECKED_STEPS = 8
_RESETS = ("reset_memory", "reset")  # as legged_gym, and as rsl_rl and Isaac Lab, name it
_aten = torch.ops.aten
_LAYER_INPUT = {_aten.addmm.default: 1, _aten.mm.default: 0}  # its place among the arguments
State = dict[str, Tensor]


def _copied(target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return source.to(target.dtype).expand(target.shape)


def _assigned(target: Tensor, source: Tensor, *slice_: int | None) -> Tensor:
    return source if source.shape == target.shape else NotImplemented


# What is left of `buffer[:] = value` has no rule for `vmap` or for a gradient.
_SIMPLER: dict[Any, Callable[..., Any]] = {
    _aten.copy.default: _copied,
    _aten.slice_scatter.default: _assigned,
    _aten.unsafe_split.Tensor: torch.split,
}


def _fresh(module: nn.Module) -> nn.Module:
    """A copy in eval mode, as at the start of an episode. The user's module is never run."""
    if isinstance(module, torch.jit.ScriptModule):
        torch.jit.save(module, file := io.BytesIO())
        module = torch.jit.load(io.BytesIO(file.getvalue()), "cpu")
    else:
        module = copy.deepcopy(module).cpu()
    for weight in module.parameters():
        weight.requires_grad_(False)
    for name in _RESETS:
        if callable(reset := getattr(module, name, None)):
            reset()
            break
    return module.eval()


def _call(module: nn.Module, observation: Tensor) -> Tensor:
    with torch.no_grad(), torch.jit.optimized_execution(False), _plain_kernels():
        output = module(observation)
    if not (isinstance(output, Tensor) and output.ndim == 2 and len(output) == 1):
        got = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise ValueError(f"the policy must map shape (1, n) to shape (1, m), and gave {got}")
    return output


def _observation_size(module: nn.Module) -> int:
    """The first size of a weight's input that the module accepts."""
    for size in dict.fromkeys(w.shape[-1] for w in module.state_dict().values() if w.ndim == 2):
        try:
            _call(_fresh(module), torch.zeros(1, size))
        except (RuntimeError, TypeError, torch.jit.Error):
            continue
        return size
    raise ValueError(
        "cannot tell the size of the policy's observation: give observation_size. "
        "A policy that takes its state as an argument goes in Recurrent"
    )


def _changing_buffers(module: nn.Module, observations: Tensor) -> State:
    """The buffers that a step changes, with their first values."""
    before = {name: value.clone() for name, value in module.named_buffers()}
    changed = set()
    for observation in observations:
        _call(module, observation)
        changed |= {n for n, value in module.named_buffers() if not torch.equal(value, before[n])}
    return {name: value for name, value in before.items() if name in changed}


def _set_buffer(module: nn.Module, name: str, value: Tensor) -> None:
    *path, last = name.split(".")
    for part in path:
        module = getattr(module, part)
    setattr(module, last, value)


def _trace(module: nn.Module, observation: Tensor, state: State) -> fx.GraphModule:
    """A graph with no side effects, from (observation, *state) to (output, *next state)."""

    def step(observation: Tensor, *values: Tensor) -> tuple[Tensor, ...]:
        for name, value in zip(state, values, strict=True):
            _set_buffer(module, name, value.clone())
        output = _call(module, observation.clone())
        buffers = dict(module.named_buffers())
        return output, *(buffers[name] for name in state)

    arguments = observation, *state.values()
    pure = make_fx(functionalize(make_fx(step)(*arguments)))(*arguments)
    graph = make_fx(pure, _SIMPLER)(*arguments)
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


def _open_layers(graph: fx.GraphModule) -> State:
    """Give each hidden layer an offset, as a further input that the graph returns as zeros."""
    nodes = list(graph.graph.nodes)
    layers = [node for node in nodes if node.target in _LAYER_INPUT]
    last_input, offsets, zeros = nodes[0], {}, []
    for number, layer in enumerate(layers[1:] or layers, 1):
        features = layer.args[place := _LAYER_INPUT[layer.target]]
        with graph.graph.inserting_after(last_input):
            last_input = graph.graph.placeholder(f"layer_{number}")
        with graph.graph.inserting_before(layer):
            moved = graph.graph.call_function(_aten.add.Tensor, (features, last_input))
            zeros.append(graph.graph.call_function(_aten.zeros_like.default, (last_input,)))
        layer.update_arg(place, moved)
        offsets[f"layer_{number}"] = torch.zeros(features.meta["val"].shape)
    if not offsets:
        raise ValueError("the policy has neither a state in buffers nor a linear layer")
    nodes[-1].args = ((*nodes[-1].args[0], *zeros),)
    graph.recompile()
    return offsets


class _Step(nn.Module):
    """The graph of one episode's step, for a batch."""

    def __init__(self, graph: Callable[..., Any], start: State, observation_size: int) -> None:
        super().__init__()
        self.graph, self.start, self.size = graph, start, observation_size

    def initial_state(self, batch_size: int) -> State:
        return {name: torch.stack([value] * batch_size) for name, value in self.start.items()}

    def forward(self, observation: Tensor, state: State) -> tuple[Tensor, State]:
        if not isinstance(observation, Tensor) or observation.shape[1:] != (self.size,):
            got = tuple(observation.shape) if isinstance(observation, Tensor) else "no tensor"
            raise ValueError(f"the observation must have shape (batch, {self.size}), got {got}")
        observation, values = observation.float(), [state[name] for name in self.start]
        if len(observation) == 1:
            results = self.graph(observation, *(value[0] for value in values))
            output, *following = (result[None] for result in results)
        else:
            output, *following = vmap(self.graph, randomness="different")(
                observation[:, None], *values
            )
        return output[:, 0], dict(zip(self.start, following, strict=True))


class Deployed(Recurrent):
    """A module that maps an observation, shape (1, n), to an output, shape (1, m), as a `Model`.

    The buffers that its step changes are its state, under their own names. If there are none, the
    state holds an offset for each hidden layer, `layer_1` and so on, which is 0 unless repaired.

    Args:
        module: TorchScript or plain PyTorch. It is copied, and left as it is.
        observation_size: n. The default is read from the weights.

    Attributes:
        original: a new copy of the module, at the start of an episode.

    Raises:
        ValueError: the traced step does not equal the module's, as when the module is random,
            branches on its input, or keeps a state outside its buffers.
    """

    def __init__(self, module: nn.Module, observation_size: int | None = None) -> None:
        size = observation_size or _observation_size(module)
        random = torch.Generator().manual_seed(0)
        observations = torch.randn(_CHECKED_STEPS, 1, size, generator=random)
        try:
            start = _changing_buffers(_fresh(module), observations)
            graph = _trace(_fresh(module), observations[0], start)
        except (RuntimeError, TypeError, torch.jit.Error) as error:
            cause = str(error).strip().splitlines()[-1]
            raise ValueError(f"cannot trace the policy's step: {cause}") from error
        step = _Step(graph, start or _open_layers(graph), size)
        super().__init__(step, step.initial_state)
        self._size, self._source = size, _Source(_fresh(module))
        self.check_against(module)

    @property
    def original(self) -> nn.Module:
        return _fresh(self._source.module)

    @torch.no_grad()
    def check_against(self, module: nn.Module) -> None:
        """Raise a `ValueError` unless this acts as `module` does, on two random episodes."""
        random = torch.Generator().manual_seed(1)
        observations = torch.randn(_CHECKED_STEPS, 2, self._size, generator=random)
        observations[:, 1] *= 0.1
        copies, state = [_fresh(module), _fresh(module)], self.initial_state(2)
        for number, pair in enumerate(observations, 1):
            expected = torch.cat(list(map(_call, copies, pair[:, None])))
            output, state = self._run(pair, state)
            tolerance = 1e-4 * float(expected.abs().max())
            if output.shape != expected.shape or not output.allclose(expected, 1e-4, tolerance):
                raise ValueError(
                    f"the wrapped policy differs from the original at step {number}: "
                    f"{output[0, :3].tolist()} for {expected[0, :3].tolist()}"
                )


class _Source:
    """Holds the module apart from the model's weights, and pickles TorchScript, which cannot."""

    def __init__(self, module: nn.Module | bytes) -> None:
        self.module = torch.jit.load(io.BytesIO(module)) if isinstance(module, bytes) else module

    def __reduce__(self) -> tuple[type, tuple[nn.Module | bytes]]:
        if not isinstance(self.module, torch.jit.ScriptModule):
            return _Source, (self.module,)
        torch.jit.save(self.module, file := io.BytesIO())
        return _Source, (file.getvalue(),)


def read_torchscript(path: str | PathLike[str]) -> nn.Module:
    data = Path(path).expanduser().read_bytes()
    try:
        return torch.jit.load(io.BytesIO(data), "cpu")
    except RuntimeError as error:
        raise ValueError(
            f"{path} is not TorchScript, or is damaged. A checkpoint of rsl_rl needs load_rsl_rl"
        ) from error


def load_torchscript(path: str | PathLike[str], observation_size: int | None = None) -> Deployed:
    """A TorchScript policy, as legged_gym, Unitree, rsl_rl and Isaac Lab export them.

    TorchScript is a program: load only files that you trust.
    """
    module = read_torchscript(path)
    try:
        return Deployed(module, observation_size)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
