"""Nested tuples, lists and dicts of tensors whose first axis is the batch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` to each array of `tree`, with its counterparts in `others`."""
    if isinstance(tree, Tensor | np.ndarray):
        return function(tree, *others)
    if isinstance(tree, Mapping):
        return {key: tree_map(function, tree[key], *(o[key] for o in others)) for key in tree}
    if isinstance(tree, tuple | list):
        items = [tree_map(function, *group) for group in zip(tree, *others, strict=True)]
        return getattr(tree, "_make", type(tree))(items)
    return tree


def leaves(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    tree_map(found.append, tree)
    return found


def on_host(values: Any) -> np.ndarray:
    """A tensor from any device, or an array or a list, as an array."""
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def select(tree: Any, rows: Tensor | np.ndarray) -> Any:
    return tree_map(lambda leaf: leaf[rows], tree)


def where(mask: Tensor, chosen: Any, otherwise: Any) -> Any:
    """The rows of `chosen` where `mask` holds. It selects, so a NaN in the others is dropped."""

    def merge(one: Tensor, other: Tensor) -> Tensor:
        return torch.where(mask.to(one.device).view(-1, *[1] * (one.ndim - 1)), one, other)

    return tree_map(merge, chosen, otherwise)


def batched(name: str, tree: Any, batch_size: int, like: Tensor | None = None) -> Any:
    """Check that every array has a row for each episode; make each a tensor on `like`'s device.

    A NumPy array of floats also takes its precision.
    """

    def convert(leaf: Any) -> Tensor:
        if leaf.shape[:1] != (batch_size,):
            raise ValueError(
                f"each array of {name} must have the batch size, {batch_size}, as its first axis; "
                f"got shape {tuple(leaf.shape)}"
            )
        if isinstance(leaf, Tensor):
            return leaf if like is None else leaf.to(like.device)
        tensor = torch.from_numpy(np.array(leaf))
        if like is None:
            return tensor
        follows = tensor.is_floating_point() and like.is_floating_point()
        return tensor.to(like.device, like.dtype if follows else None)

    return tree_map(convert, tree)
