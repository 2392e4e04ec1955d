"""Matched rollouts, their statistics and their pictures."""

__all__: list[str] = []
