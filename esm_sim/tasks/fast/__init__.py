"""The fast path: the shipped backbones and their repair, compiled with Numba.

`esm_sim.correction` is its reference. `Checkpoint.stream` is the way in.
"""

__all__: list[str] = []
