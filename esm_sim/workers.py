"""Who runs independent jobs: this process, or with `cluster.py` the workers of a Ray cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers:
    """Runs each job here, in order.

    Elsewhere a job gets copies of its arguments and may run twice, so only its result counts.
    """

    def completed(
        self, job: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        """Each item with its result, as soon as that is known."""
        return ((item, job(item)) for item in items)


HERE = Workers()
