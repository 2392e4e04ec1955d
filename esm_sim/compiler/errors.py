"""What the compiler says when it cannot go on."""

import traceback
from pathlib import Path

import torch

_OURS = Path(__file__).parents[1]
_LIBRARIES = Path(torch.__file__).parent, _OURS / "compiler", _OURS / "correction"


class CompileError(ValueError):
    """A step cannot be compiled, or its compiled form does not agree with PyTorch."""


def refusal(cause: str) -> CompileError:
    """An error that also names the line of the user's code that is being recorded."""
    frames = traceback.extract_stack()
    first = max(
        (n for n, f in enumerate(frames) if f.name == "record_function"), default=len(frames)
    )
    own = [f for f in frames[first:] if not any(map(Path(f.filename).is_relative_to, _LIBRARIES))]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return CompileError(f"cannot compile the step: {cause}{place}")
