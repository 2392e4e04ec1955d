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


def children(tree: Any) -> list[tuple[str, Any, Any]] | None:
    """Each item's label, its key or index, and the item; None for a leaf."""
    if isinstance(tree, Mapping):
        return [(str(key), key, item) for key, item in tree.items()]
    if isinstance(tree, tuple | list):
        labels = getattr(tree, "_fields", range(len(tree)))
        return [(str(labels[index]), index, item) for index, item in enumerate(tree)]
    return None


def named_leaves(tree: Any, path: str) -> dict[str, Any]:
    """Every leaf, array or not, by its path, as `context.goal.0`."""
    if (items := children(tree)) is None:
        return {path: tree}
    parts = (named_leaves(item, f"{path}.{label}") for label, _, item in items)
    return {name: leaf for part in parts for name, leaf in part.items()}


def select(tree: Any, rows: Tensor | np.ndarray | None) -> Any:
    """The `rows` of each array; None is all of them."""
    return tree if rows is None else tree_map(lambda leaf: leaf[rows], tree)


def any_in_row(test: Callable[[Tensor], Tensor], tree: Any, like: Tensor) -> Tensor:
    """Whether any float of each episode passes `test`. `like` gives the batch and the device."""
    found = like.new_zeros(len(like), dtype=torch.bool)
    for leaf in leaves(tree):
        if leaf.is_floating_point() and leaf.numel():
            found = found | test(leaf).reshape(len(like), -1).any(1).to(like.device)
    return found


def where(mask: Tensor, chosen: Any, otherwise: Any) -> Any:
    """The rows of `chosen` where `mask` holds. It selects, so a NaN in the others is dropped."""

    def merge(one: Tensor, other: Tensor) -> Tensor:
        return torch.where(mask.to(one.device).view(-1, *[1] * (one.ndim - 1)), one, other)

    return tree_map(merge, chosen, otherwise)


def require_rows(name: str, tree: Any, batch_size: int) -> None:
    for leaf in leaves(tree):
        if leaf.shape[:1] != (batch_size,):
            raise ValueError(
                f"each array of {name} must have the batch size, {batch_size}, as its first axis; "
                f"got shape {tuple(leaf.shape)}"
            )


def batched(name: str, tree: Any, batch_size: int, like: Tensor | None = None) -> Any:
    """Check that every array has a row for each episode; copy each to a tensor on `like`'s device.

    A NumPy array of floats also takes its precision. The copy lets a caller reuse its own arrays.
    """

    def convert(leaf: Any) -> Tensor:
        if isinstance(leaf, Tensor):
            return leaf.detach().to(leaf.device if like is None else like.device, copy=True)
        tensor = torch.from_numpy(np.array(leaf))
        if like is None:
            return tensor
        follows = tensor.is_floating_point() and like.is_floating_point()
        return tensor.to(like.device, like.dtype if follows else None)

    require_rows(name, tree, batch_size)
    return tree_map(convert, tree)
