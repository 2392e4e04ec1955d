"""What a model and an objective do on fixed inputs. A saved repair is bound to that.

A checksum of the weights misses those behind a lambda, the readout and the loss.
"""

from typing import Any

import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.correction.model import Model
from esm_sim.correction.objective import Objective
from esm_sim.correction.optimization import seeded

_STEPS = 4
_SCALES = (0.3, -0.3, 3.0, -3.0, 30.0, -30.0)  # a hinge can be flat far around the example
# Of the largest value at the same probe: above the rounding of another processor or device.
_TOLERANCE = 1e-3
_NAMES = {
    "frozen": "its output",
    "decoded": "its readout, or the part of its state that is repaired,",
    "output": "its output after a repair",
    "loss": "the loss",
    "weight": "the loss's weight",
    "risk": "the risk",
    "priors": "a prior",
}


def varied(arrays: Any, scale: float, number: int) -> Any:
    """Floats moved by a fixed pattern, which unlike a random one is the same in every release."""

    def vary(leaf: Tensor) -> Tensor:
        if not leaf.is_floating_point():
            return leaf.roll(number, -1) if leaf.dtype == torch.bool else leaf
        places = torch.arange(leaf.numel(), dtype=torch.float64).view(leaf.shape) + 7 * number + 1
        leaf = leaf.nan_to_num(0.0, torch.inf, -torch.inf)  # a measurement that the example lacked
        return leaf + scale * (1 + leaf.nan_to_num(0.0, 0.0, 0.0).abs()) * places.square().sin().to(
            leaf
        )

    return tree.tree_map(vary, arrays)


def _start(model: Model, example: Any) -> tuple[Any, Any]:
    size = len(tree.leaves(example)[0])
    state = model.initial_state(size)
    return state, tree.batched("example", example, size, next(iter(tree.leaves(state)), None))


@torch.no_grad()
@seeded(0)
def policy_behaviour(model: Model, observation: Any) -> dict[str, Tensor]:
    """The frozen model's outputs over a few steps."""
    (state, observation), outputs = _start(model, observation), []
    for number in range(_STEPS):
        latent, rest = model.propose(state, varied(observation, 0.1 * number, number))
        outputs.append(model.decode(latent, rest))
        state = model.commit(latent, rest)
    return {"frozen": torch.stack(outputs).cpu().double()}


@torch.no_grad()
@seeded(0)
def repair_behaviour(model: Model, objective: Objective, example: Any) -> dict[str, Tensor]:
    """What a repair would meet. Each result has a row for each probe: (probes, batch, ...)."""
    state, example = _start(model, example)
    seen = {name: list[Tensor]() for name in _NAMES if name != "frozen"}
    for number in range(_STEPS):
        observation, context = varied(example, 0.1 * number, number)
        latent, rest = model.propose(state, observation)
        if hasattr(model, "aim"):
            rest, context = model.aim(rest, context), None
        judged = model.decode(latent, rest)
        for scale in _SCALES:
            seen["decoded"].append(model.decode(varied(latent, scale / 30, number), rest))
            seen["loss"].append(objective.loss(output := varied(judged, scale, number), context))
            if objective.risk is not None:
                seen["risk"].append(objective.risk(output, context))
        if objective.weight is not None:
            weight = objective.weight(varied(judged, 1.0, number), context)
            seen["weight"].append(weight if weight.ndim == 2 else weight.diagonal(dim1=1, dim2=2))
        moved = varied(latent, 0.03, number)  # so that where a repair goes shows in later steps
        if hasattr(model, "act"):
            output, state = model.act(moved, rest)
        else:
            output, state = judged, model.commit(moved, rest)
        seen["output"].append(output)
    seen["priors"] = list(torch.tensor([[objective.output_prior], [objective.latent_prior]]))
    return {
        name: torch.stack(rows or [torch.zeros(1)]).cpu().double() for name, rows in seen.items()
    }


def difference(saved: dict[str, Tensor], found: dict[str, Tensor]) -> str | None:
    """The first result of `found` that is not as it was saved, in words."""
    for name, other in found.items():
        if (one := saved[name]).shape == other.shape:
            one, other = (each.flatten(1).nan_to_num(0.0, 0.0, 0.0) for each in (one, other))
            sizes = one.abs().amax(1, keepdim=True)
            least = _TOLERANCE * sizes[sizes > 0].median().nan_to_num(0.0)
            if ((one - other).abs() <= _TOLERANCE * (sizes + least)).all():
                continue
        return f"{_NAMES[name]} differs"
    return None
