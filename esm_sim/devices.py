"""Where PyTorch runs. A model's device decides; the simulators, the gates and Numba stay on CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from esm_sim.correction import Model, tree

CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    """The device that `--device` names, once it has held a double, as the repair needs."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise ValueError(f"--device: expected auto, cpu, cuda or cuda:N, got {name!r}") from None
    try:
        torch.ones(1, dtype=torch.float64, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"--device: {name} is not available ({cause})") from None
    return device


def device_of(model: Model) -> torch.device:
    return next((leaf.device for leaf in tree.leaves(model.initial_state(1))), CPU)


@contextmanager
def placed(model: Model, device: torch.device | None) -> Iterator[None]:
    """Keep the model on `device` for a while. None leaves it where it is."""
    if (home := device_of(model)) == device or device is None:
        yield
        return
    if not isinstance(model, nn.Module):
        raise ValueError(f"--device: cannot move a {type(model).__name__}, which is no nn.Module")
    try:
        model.to(device)
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(f"{device} is out of memory: try --device cpu") from error
    finally:
        model.to(home)
