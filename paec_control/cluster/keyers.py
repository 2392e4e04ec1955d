"""Making keys on a cluster's workers. A chunk whose worker dies is given to another."""

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import ray

from paec_control.errors import PaecError, first_line
from paec_control.models.host import Host
from paec_control.store.keys import KeyedChunk, key_chunk
from paec_control.store.segments import Numbered

_RETRIES = 10
_loaded: dict[str, Host] = {}
"""In a worker: the model of its last job."""


@dataclass(frozen=True)
class _Job:
    load: Callable[[], Host]
    fingerprint: str
    name: str = field(default_factory=lambda: uuid.uuid4().hex)


def _work(job: _Job, chunk: list[Numbered]) -> KeyedChunk | PaecError:
    """An error is returned, since Ray would wrap its message in a traceback."""
    try:
        if job.name not in _loaded:
            _loaded.clear()
            host = job.load()
            if host.fingerprint != job.fingerprint:
                raise PaecError("its copy of the model differs from this machine's")
            _loaded[job.name] = host
        return key_chunk(_loaded[job.name], chunk)
    except PaecError as error:
        return PaecError(f"on a Ray worker: {error}")


class RayKeyer:
    """A `Keyer`. Each worker has one GPU if `use_gpus` and the cluster has any, or else one core.

    Args:
        load: loads the model in a worker. It must be picklable.
    """

    def __init__(
        self, load: Callable[[], Host], fingerprint: str, workers: int | None, use_gpus: bool
    ) -> None:
        available = ray.cluster_resources()
        self._gpus = int(use_gpus and available.get("GPU", 0) > 0)
        self._job = _Job(load, fingerprint)
        self.workers = workers or int(available.get("GPU" if self._gpus else "CPU", 0))
        if not self.workers:
            raise PaecError("the Ray cluster has no CPU to work with")

    def __call__(
        self, chunks: Iterable[list[Numbered]], advance: Callable[[int], object]
    ) -> Iterator[KeyedChunk]:
        # Without max_calls, a GPU worker would end, and lose its model, after every chunk.
        task = ray.remote(num_gpus=self._gpus, max_retries=_RETRIES, max_calls=0)(_work)
        running: deque[tuple[Any, int]] = deque()

        def oldest() -> KeyedChunk:
            reference, characters = running.popleft()
            try:
                keyed = ray.get(reference)
            except ray.exceptions.RayError as error:
                reason = first_line(getattr(error, "cause", None) or error)
                raise PaecError(f"Ray could not make the keys: {reason}") from error
            if isinstance(keyed, PaecError):
                raise keyed
            advance(characters)
            return keyed

        for chunk in chunks:
            done = oldest() if len(running) == self.workers else None
            characters = sum(len(segment.target) for _, segment in chunk)
            running.append((task.remote(self._job, chunk), characters))
            if done:
                yield done
        while running:
            yield oldest()
