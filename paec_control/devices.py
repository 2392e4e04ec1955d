"""Where the model runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from paec_control.errors import PaecError, first_line

CPU = torch.device("cpu")


def device_named(name: str | torch.device, precision: str = "float32") -> torch.device:
    """ "auto" is a CUDA GPU if there is one, but int8 exists only on the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and precision != "int8" else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise PaecError(f"unknown device {name!r}; choose auto, cpu, cuda or cuda:N") from None
    if device.type == "cpu":
        return CPU
    try:
        (probe := torch.ones(1, device=device)).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = first_line(error).partition(". ")[0]
        raise PaecError(f"the device {name} is not available: {reason}") from None
    if precision == "int8":
        raise PaecError(f"precision 'int8' is for the CPU, not for {name}")
    return probe.device


@contextmanager
def working_on(device: torch.device, *modules: torch.nn.Module) -> Iterator[None]:
    """Move the modules there for a while, and make new tensors there too."""
    if device == CPU:  # a default device slows every call, even if it is the CPU
        yield
        return
    try:
        for module in modules:
            module.to(device)
        with device:
            yield
    finally:
        for module in modules:
            module.to(CPU)
