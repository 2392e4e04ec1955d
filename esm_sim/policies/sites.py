"""The places where a repair may add an offset: the state, the observation and the output."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from esm_sim.correction import Model, tree
from esm_sim.policies.recurrent import _plain_kernels

_MOST_LAYERS = 4  # of a tensor whose layers are also tried one by one


def frozen_step(model: Model, state: Any, observation: Any) -> tuple[Tensor, Any]:
    latent, rest = model.propose(state, observation)
    return model.decode(latent, rest), model.commit(latent, rest)


@dataclass(frozen=True)
class Site:
    """Entries `start` to `start + width` of a part's floats, flattened and joined in order."""

    name: str
    part: Literal["state", "observation", "latent", "output"]
    start: int
    width: int

    def step(
        self, model: Model, state: Any, observation: Any, offset: Tensor
    ) -> tuple[Tensor, Any]:
        """The model's output and next state, with `offset`, shape (batch, width), added here."""
        if self.part == "state":
            return frozen_step(model, self.moved(state, offset), observation)
        if self.part == "observation":
            return frozen_step(model, state, self.moved(observation, offset))
        if self.part == "output":
            output, state = frozen_step(model, state, observation)
            return self.moved(output, offset), state
        latent, rest = model.propose(state, observation)
        latent = self.moved(latent, offset)
        return model.decode(latent, rest), model.commit(latent, rest)

    def moved(self, arrays: Any, offset: Tensor) -> Any:
        position = 0

        def add(leaf: Tensor) -> Tensor:
            nonlocal position
            if not leaf.is_floating_point():
                return leaf
            size = leaf.shape[1:].numel()
            before, position = self.start - position, position + size
            if before >= size or before + self.width <= 0:
                return leaf
            padded = nn.functional.pad(offset, (before, size - before - self.width))  # or cropped
            return leaf + padded.reshape(leaf.shape).to(leaf.dtype)

        return tree.tree_map(add, arrays)


def _named_floats(name: str, arrays: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(arrays, Tensor) and arrays.is_floating_point():
        yield name, arrays
    elif isinstance(arrays, Mapping):
        for key, value in arrays.items():
            yield from _named_floats(f"{name}.{key}", value)
    elif isinstance(arrays, tuple | list):
        for key, value in zip(getattr(arrays, "_fields", range(len(arrays))), arrays, strict=True):
            yield from _named_floats(f"{name}.{key}", value)


def _state_sites(state: Any) -> Iterator[Site]:
    start = 0
    for name, leaf in _named_floats("state", state):
        size, axes = leaf.shape[1:].numel(), [length for length in leaf.shape[1:] if length > 1]
        yield Site(name, "state", start, size)
        if len(axes) == 2 and axes[0] <= _MOST_LAYERS:
            for layer in range(axes[0]):
                yield Site(f"{name}[{layer}]", "state", start + layer * axes[1], axes[1])
        start += size


@torch.no_grad()
def sites_of(model: Model, observation: Any, with_latent: bool) -> list[Site]:
    """Every site of the model, given a batch of one observation.

    The model's own latent is one of them `with_latent`, or if its state has no floats.
    """
    state = model.initial_state(1)
    latent, rest = model.propose(state, observation)
    sites = list(_state_sites(state))
    if with_latent or not sites:
        sites.insert(0, Site("latent", "latent", 0, latent.shape[1]))
    width = sum(leaf.numel() for _, leaf in _named_floats("", observation))
    sites.append(Site("observation", "observation", 0, width))
    sites.append(Site("output", "output", 0, model.decode(latent, rest).shape[1]))
    return [site for site in sites if site.width]


def check_policy(policy: Model, state: Any, observation: Any) -> None:
    """Run the policy's own check of itself, if it has one."""
    if hasattr(policy, "check"):
        policy.check(state, observation)


class _Inputs(NamedTuple):
    state: Any
    observation: Any


class Offset(nn.Module):
    """A model whose latent is an offset at a site, so that a loss is lowered by moving that."""

    def __init__(self, policy: Model, site: Site) -> None:
        super().__init__()
        self.policy, self.site = policy, site

    def initial_state(self, batch_size: int) -> Any:
        return self.policy.initial_state(batch_size)

    def check(self, state: Any, observation: Any) -> None:
        check_policy(self.policy, state, observation)

    def propose(self, state: Any, observation: Any) -> tuple[Tensor, _Inputs]:
        floats = [leaf for _, leaf in _named_floats("", (state, observation))]
        like = floats[0] if floats else tree.leaves(observation)[0].float()
        return like.new_zeros(len(like), self.site.width), _Inputs(state, observation)

    def decode(self, latent: Tensor, rest: _Inputs) -> Tensor:
        with _plain_kernels():
            return self.site.step(self.policy, *rest, latent)[0]

    def commit(self, latent: Tensor, rest: _Inputs) -> Any:
        return self.site.step(self.policy, *rest, latent)[1]
