"""The fast path: the shipped backbones and their repair, compiled with Numba.

A step of these 3M-parameter models is bound by reading their weights, and their losses are Numba
kernels, which `esm_sim.compiler` cannot record. So the repair is written again here, for one
episode at a time. `esm_sim.correction` is its reference, and `Checkpoint.stream` is the way in.
"""

__all__: list[str] = []
