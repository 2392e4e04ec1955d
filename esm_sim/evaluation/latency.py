"""Time for each step at batch size one, with the methods interleaved (B.8)."""

import itertools
import time
from collections.abc import Iterator, Mapping

import numpy as np

from esm_sim.correction import Stream
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks.task import Task

_WARM_UP = 200


def _milliseconds(task: Task, stream: Stream, seed: int) -> Iterator[float]:
    """Run test episodes without end. Only the stream is timed, not the simulator."""
    envs = task.make_envs(1)
    for episode in itertools.count():
        seeds = episode_seeds(Split.TEST, seed, [episode])
        observation, finished = envs.reset(seed=seeds)[0], False
        stream.reset(seeds=seeds)
        while not finished:
            context, start = envs.context(), time.perf_counter()
            action = stream.step(observation, context)
            yield 1000 * (time.perf_counter() - start)
            observation, _, terminated, truncated, _ = envs.step(action.numpy())
            finished = terminated[0] or truncated[0]


def measure_latency(
    task: Task, streams: Mapping[str, Stream], seed: int, steps: int
) -> dict[str, dict[str, float]]:
    """Each method's mean and percentiles over `steps` steps, after a warm-up of up to 200."""
    warm_up = min(_WARM_UP, steps)
    rounds = zip(*(_milliseconds(task, stream, seed) for stream in streams.values()), strict=True)
    times = np.array(list(itertools.islice(rounds, warm_up, warm_up + steps)))
    return {
        method: {"mean_ms": float(own.mean())}
        | {f"p{percent}_ms": float(np.percentile(own, percent)) for percent in (50, 90, 99)}
        for method, own in zip(streams, times.T, strict=True)
    }
