"""Simulators, their experts and their Gymnasium interfaces. Build them with `gymnasium.make`."""

__all__: list[str] = []
