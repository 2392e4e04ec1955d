"""Baselines that choose the action itself, and leave the policy's state alone.

A planner is a function from a `Request` and its tuned parameters to actions. `PlannerController`
runs one as a method, and `as_fallback` as the fallback of an escalation.
"""

__all__: list[str] = []
