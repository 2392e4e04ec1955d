"""A compiled stream against the eager one, on a task of your own. `esm bench` times the two.

It replays recorded inputs through both, with NaNs and resets; times a closed gate; runs both in
closed loop under each scenario; and watches memory over a long run. Exits with 1 if a check fails.

python benchmarks/esm_compiled.py MODULE:FACTORY [--checkpoint DIR] [--episodes N] [--steps N]
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch

from esm_sim.correction import Gate, Stream, tree
from esm_sim.policies.source import open_source
from esm_sim.rollout import roll_out
from esm_sim.seeds import starts_of

RECORDED = 300


def record(source, count: int) -> list:
    """The inputs of a repaired policy's first episodes."""
    envs, stream, inputs = source.task.make_envs(1), source.stream("esm", compile=True), []
    while len(inputs) < count:
        observation, ended = envs.reset(seed=[len(inputs)])[0], [False]
        stream.reset()
        while not ended[0]:
            inputs.append((observation, envs.context()))
            observation, _, ended, _, _ = envs.step(stream.step(*inputs[-1]).numpy())
    return inputs[:count]


def agreement(source, inputs: list) -> tuple[float, int]:
    """The greatest difference in an output, and the number of steps whose outcomes differ."""
    streams = [source.stream("esm", compile=flag) for flag in (True, False)]
    greatest, differing = 0.0, 0
    for number, step in enumerate(inputs):
        step = list(step)
        if number % 20 in (7, 13):
            part = number % 20 // 10
            step[part] = tree.tree_map(
                lambda a: a * np.nan if a.dtype.kind == "f" else a, step[part]
            )
        for stream in streams if number % 100 == 99 else ():
            stream.reset()
        own, expected = (stream.step(*step) for stream in streams)
        greatest = max(greatest, float((own - expected).abs().nan_to_num(np.inf).max()))
        differing += int(streams[0].report.outcome != streams[1].report.outcome)
    return greatest, differing


def microseconds(streams: dict[str, Stream], inputs: list) -> dict[str, float]:
    """The median over interleaved passes, with no simulator between the steps."""
    times = {name: [] for name in streams}
    for _ in range(15):
        for name, stream in streams.items():
            start = time.thread_time()
            for step in inputs:
                stream.step(*step)
            times[name].append(1e6 * (time.thread_time() - start) / len(inputs))
    return {name: float(np.median(own)) for name, own in times.items()}


def megabytes(stream: Stream, inputs: list, steps: int) -> list[float]:
    """Resident memory after each tenth of the steps."""
    sizes = []
    for _ in range(10):
        for index in range(steps // 10):
            stream.step(*inputs[index % len(inputs)])
        sizes.append(psutil.Process().memory_info().rss / 2**20)
    return sizes


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--episodes", type=int, default=32, help="of each scenario; 0 for none")
    parser.add_argument("--steps", type=int, default=1_000_000)
    arguments = parser.parse_args(argv)
    torch.set_num_threads(1)
    source = open_source(arguments.task, arguments.checkpoint)
    task, inputs = source.task, record(source, min(RECORDED, arguments.steps))

    greatest, differing = agreement(source, inputs)
    print(f"Over {len(inputs)} steps, outputs differ by {greatest:.1e}, and {differing} outcomes")

    repair = source.repair_behind("esm")
    closed = Gate(
        len(repair.gate.layers[2].bias) - 1, quantile=0.0, gradients=repair.gate.gradients
    )
    options = {"example": task.example(1), "compile": True}
    streams = {
        "frozen": source.stream("frozen", compile=True),
        "closed gate": task.stream(repair.model, repair.settings, closed, **options),
        "esm": source.stream("esm", compile=True),
    }
    for name, figure in microseconds(streams, inputs).items():
        print(f"Compiled, {name}: {figure:.1f} microseconds a step")

    for name in [None, *task.given.scenarios] if arguments.episodes and task.log is None else ():
        own, seeds = task.under(name) if name else task, starts_of([3], arguments.episodes)
        for label, flag in (("eager", False), ("compiled", True)):
            run = roll_out(own, partial(source.stream, "esm", compile=flag), seeds)
            sums = {column.heading: column.parts(run).sum(1) for column in task.columns}
            figures = ", ".join(f"{key} {total / per:.4g}" for key, (total, per) in sums.items())
            print(f"{name or 'no fault'}, {label}: {figures}", flush=True)

    sizes = megabytes(streams["esm"], inputs, arguments.steps)
    print(f"Over {arguments.steps} steps, memory goes from {sizes[0]:.1f} to {sizes[-1]:.1f} MB")
    return int(greatest > 1e-2 or sizes[-1] > sizes[0] + 1)


if __name__ == "__main__":
    raise SystemExit(main())
