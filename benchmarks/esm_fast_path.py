"""The candidates for the fast path, on the frozen step, interleaved on one thread.

`esm bench` and `esm ablate` measure the candidates for the repair itself.

python benchmarks/esm_fast_path.py [TASK] [--no-compile]
"""

import argparse
import copy
import statistics
import timeit
from functools import partial

import torch

from esm_sim.checkpoint import Checkpoint


def frozen_step(model, state, observation):
    latent, rest = model.propose(state, observation)
    return model.decode(latent, rest)


@torch.no_grad()
def measure(task: str, compiled: bool, rounds: int = 10) -> dict[str, tuple[float, float]]:
    """Each candidate's median milliseconds, and its greatest difference from the eager output."""
    checkpoint = Checkpoint(task)
    model, stream = checkpoint.model, checkpoint.stream("frozen")
    observation, state = model.observation_mean[None].clone(), model.initial_state(1)
    half = copy.deepcopy(model).bfloat16()
    int8 = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, torch.qint8)
    steps = {
        "eager": partial(frozen_step, model, state, observation),
        "eager, bfloat16": partial(
            frozen_step, half, half.initial_state(1), observation.bfloat16()
        ),
        "eager, int8": partial(frozen_step, int8, state, observation),
        "Numba": partial(stream.step, observation.numpy()),
    }
    if compiled:
        steps["torch.compile"] = partial(torch.compile(frozen_step), model, state, observation)
    errors = {name: float((step() - steps["eager"]()).abs().max()) for name, step in steps.items()}
    times = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            times[name] += timeit.repeat(step, number=1, repeat=30)[3:]
    return {name: (1000 * statistics.median(times[name]), errors[name]) for name in steps}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", choices=("navigation", "torsion"), default="navigation")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name, figures in measure(arguments.task, not arguments.no_compile).items():
        print("{}: {:.3f} ms, differs by {:.1e}".format(name, *figures))
