"""What a model and an objective do on fixed inputs. A saved repair is bound to that.

A checksum of the weights misses those behind a lambda, the readout and the loss.
"""

from typing import Any

import torch
from torch import Tensor

from esm_sim.correction import tree
from esm_sim.correction.model import Model
from esm_sim.correction.objective import Objective

_STEPS = 4
_SCALES = (0.3, -0.3, 3.0, -3.0, 30.0, -30.0)  # a hinge can be flat far around the example
# Of the largest value at the same probe: above the rounding of another processor or device.
_TOLERANCE = 1e-3
_NAMES = {
    "output": "the model's output",
    "decoded": "the model's readout, or the part of its state that is repaired",
    "loss": "the objective's loss",
    "risk": "the objective's risk",
    "priors": "the objective's priors",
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


@torch.no_grad()
def behaviour_of(model: Model, objective: Objective, example: tuple[Any, Any]) -> dict[str, Tensor]:
    """Each kind of result, with a row for each probe: shape (probes, batch, ...)."""
    size = len(tree.leaves(example[0])[0])
    state, seen = model.initial_state(size), {name: list[Tensor]() for name in _NAMES}
    example = tree.batched("example", example, size, next(iter(tree.leaves(state)), None))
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
        moved = varied(latent, 0.03, number)  # so that where a repair goes shows in later steps
        if hasattr(model, "act"):
            output, state = model.act(moved, rest)
        else:
            output, state = judged, model.commit(moved, rest)
        seen["output"].append(output)
    seen["priors"] = list(torch.tensor([[objective.output_prior], [objective.latent_prior]]))
    return {name: torch.stack(rows).cpu().double() for name, rows in seen.items() if rows}


def difference(saved: dict[str, Tensor], found: dict[str, Tensor]) -> str | None:
    """The first thing that differs between two results of `behaviour_of`, in words."""
    for name, words in _NAMES.items():
        one, other = (each.get(name, torch.zeros(1, 1)) for each in (saved, found))
        if one.shape != other.shape:
            return words
        one, other = (each.flatten(1).nan_to_num(0.0, 0.0, 0.0) for each in (one, other))
        size = one.abs().amax(1, keepdim=True) + _TOLERANCE * one.abs().amax()
        if ((one - other).abs() > _TOLERANCE * size).any():
            return words
    return None
