"""Checks of a user's model, objective and inputs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import vjp
from torch.nn.modules.module import register_module_forward_pre_hook

from esm_sim.correction import tree
from esm_sim.correction.behaviour import varied
from esm_sim.correction.model import Model
from esm_sim.correction.optimization import seeded
from esm_sim.correction.problem import Problem

_SCALES = (0.0, 0.1, 1.0, 10.0, 100.0)  # a hinge can be flat far around the example
_DRAWS = 4
_RANDOM = "is random: put the model in eval mode, and take its mean action"
_STATEFUL = (
    "the model keeps state of its own ({sign}), which a stream can neither repair nor reset. Put "
    "its modules and normalisers in eval mode, and pass all that changes through the step's state"
)


def _nearby(centre: Tensor) -> list[Tensor]:
    random = torch.Generator().manual_seed(0)
    size = 1 + centre.abs().amax()
    return [
        centre + sign * scale * size * torch.randn(centre.shape, generator=random).to(centre)
        for scale in _SCALES
        for sign in (1, -1) * (_DRAWS // 2)
    ]


def _check(name: str, argument: str, function: Callable[[Tensor], Tensor], centre: Tensor) -> None:
    points, traced = _nearby(centre), []
    values = [function(point) for point in points]
    if not torch.allclose(values[0], values[1], rtol=1e-4, atol=1e-6, equal_nan=True):
        raise ValueError(f"{name} {_RANDOM}")

    def noted(point: Tensor) -> Tensor:
        traced.append((value := function(point)).requires_grad)
        return value

    advice = "build it from PyTorch operations, with no detach(), item(), NumPy, argmax or rounding"
    try:
        for point in points:
            value, pull = vjp(noted, point)[:2]
            weights = torch.linspace(1, 2, value.numel()).view_as(value).to(value)
            if pull(weights)[0].nan_to_num(0.0).any():
                return
    except (RuntimeError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{name} is not differentiable ({cause}): {advice}") from error
    if not all(torch.equal(value, values[0]) for value in values):
        raise ValueError(f"{name} is not differentiable by {argument}: {advice}")
    if not any(traced):  # otherwise it is only flat in this context, as with no obstacle in sight
        raise ValueError(f"{name} does not depend on {argument}, so no repair can change it")


def check_repairable(problem: Problem) -> None:
    """Raise a `ValueError` unless the loss has a gradient by the latent, near this example."""
    objective, context = problem.objective, problem.context
    if not problem.loss(problem.proposal, problem.output).isfinite().all():
        raise ValueError("the loss is not finite on the example")
    _check(
        "the model's output",
        "the state",
        lambda latent: problem.decode(latent, problem.rest),
        problem.proposal,
    )
    if objective.gradient is None:
        _check("the loss", "the output", lambda y: objective.loss(y, context), problem.output)


def check_widths(name: str, given: Any, example: Any) -> None:
    """Each array must have its example's last axis. Other axes, as of obstacles, may vary."""
    if isinstance(example, Tensor) and given is not None and not isinstance(given, Tensor):
        raise ValueError(f"{name} must be one array, as in the example, got {type(given).__name__}")
    leaves = tree.named_leaves(given, name)
    for path, usual in tree.named_leaves(example, name).items():
        if not (isinstance(usual, Tensor) and isinstance(leaf := leaves.get(path), Tensor)):
            continue
        if (leaf.ndim, leaf.shape[1:][-1:]) != (usual.ndim, usual.shape[1:][-1:]):
            expected = (len(leaf), *usual.shape[1:])
            raise ValueError(
                f"{path} must have shape {expected}, as in the example, got {tuple(leaf.shape)}"
            )


def _same(one: Any, other: Any, tolerance: float = 1e-6) -> bool:
    return all(
        a.shape == b.shape
        and torch.allclose(a, b, rtol=tolerance, atol=tolerance / 10, equal_nan=True)
        for a, b in zip(tree.leaves(one), tree.leaves(other), strict=True)
    )


def _own_tensors(module: nn.Module) -> dict[str, Tensor]:
    plain = {name: value for name, value in vars(module).items() if isinstance(value, Tensor)}
    return plain | dict(module.named_buffers(recurse=False))


@contextmanager
def _restored_on_error(model: Model) -> Iterator[list[nn.Module]]:
    """Gives the modules that the block runs. If it raises, their tensors go back as they were."""
    modules: list[nn.Module] = []
    saved: list[tuple[nn.Module, str, Tensor, Tensor]] = []
    thread = threading.get_ident()

    def note(root: nn.Module, _: Any = None) -> None:
        for module in root.modules() if threading.get_ident() == thread else ():
            if module not in modules:
                modules.append(module)
                own = _own_tensors(module).items()
                saved.extend((module, name, tensor, tensor.clone()) for name, tensor in own)

    if isinstance(model, nn.Module):
        note(model)
    try:
        with register_module_forward_pre_hook(note):
            yield modules
    except Exception:
        for module, name, tensor, values in saved:
            setattr(module, name, tensor if _same(tensor, values, 0) else tensor.copy_(values))
        raise


def check_model(model: Model, state: Any, observation: Any) -> None:
    """Raise a `ValueError` unless the model's step is a pure function of its arguments."""
    state, usual = tree.tree_map(lambda leaf: leaf[:2].clone(), (state, observation))
    usual = tree.tree_map(lambda leaf: leaf.nan_to_num(0.0, 0.0, 0.0), usual)
    far = varied(usual, 3.0, 0)

    def run(state: Any, observation: Any) -> tuple[Tensor, Any]:
        given = tree.tree_map(Tensor.clone, (state, observation))
        with seeded(0):  # a model may sample its proposal, though not its output
            latent, rest = model.propose(*given)
            judged, again = (model.decode(latent.clone(), rest) for _ in range(2))
            acted = model.act(latent, rest) if hasattr(model, "act") else None
            result = tree.tree_map(Tensor.clone, acted or (judged, model.commit(latent, rest)))
            if not _same(given, (state, observation)):
                raise ValueError("the model changes its state or observation in place: clone it")
            steady.append(_same(judged, again))
        return result

    steady: list[bool] = []
    with _restored_on_error(model) as modules:
        first = run(state, usual)
        buffers = [
            tree.tree_map(Tensor.clone, dict(m.named_buffers(recurse=False))) for m in modules
        ]
        if not _same(first, run(state, usual)):
            raise ValueError(_STATEFUL.format(sign="the same inputs gave two results"))
        for module, before in zip(modules, buffers, strict=False):
            for name, values in before.items():
                if not _same(values, getattr(module, name), tolerance=0):
                    sign = f"each call changes {type(module).__name__}.{name}"
                    raise ValueError(_STATEFUL.format(sign=sign))
        if not all(steady):
            raise ValueError(f"the model's output {_RANDOM}")
        probes = [(state, usual), (first[1], usual)]
        with suppress(Exception):  # a model may refuse an observation so far from the example
            probes.append((run(first[1], far)[1], far))
        if not _same(first, run(state, usual)):
            raise ValueError(_STATEFUL.format(sign="its result depends on earlier calls"))
        for probe in probes if hasattr(model, "check") else ():
            model.check(*probe)  # type: ignore[attr-defined]
