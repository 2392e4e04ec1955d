"""Simulators, their experts and their Gymnasium interfaces. Build them with `gymnasium.make`.

Each task is one batched simulator, compiled with Numba, behind both a single and a vector
environment. Its `context()` holds what a repair may know of the present, and nothing of the future.
"""

__all__: list[str] = []
