"""The one place where the repair's control flow depends on a tensor's values."""

from collections.abc import Callable
from typing import TypeVar

from torch import Tensor

from esm_sim.compiler.recorder import active_recorder
from esm_sim.correction import tree

Result = TypeVar("Result")


def where_needed(
    mask: Tensor, compute: Callable[[Tensor | None], Result], otherwise: Result
) -> Result:
    """`tree.where(mask, compute(None), otherwise)`, without the work that `mask` makes needless.

    `compute` takes the rows to work on, or None for all. PyTorch gives it only the rows of `mask`.
    Compiled code has fixed shapes, so it computes every row, or none if `mask` is all false.
    """
    if (recorder := active_recorder()) is not None:

        def taken() -> list[Tensor]:
            return tree.leaves(tree.where(~mask, otherwise, compute(None)))

        results = iter(recorder.branch(mask.any(), taken, tree.leaves(otherwise)))
        return tree.tree_map(lambda _: next(results), otherwise)
    rows = mask.nonzero()[:, 0]
    if len(rows) in (0, len(mask)):
        return compute(None) if len(rows) else otherwise
    return tree.tree_map(
        lambda whole, part: whole.index_copy(0, rows, part.to(whole)), otherwise, compute(rows)
    )
