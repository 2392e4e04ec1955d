"""What ties each environment to a policy: its repair objective, its expert and its scores."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from esm_sim.tasks.task import Task

__all__: list[str] = []

TASK_NAMES = ("navigation", "torsion")


def get_task(name: str) -> "Task":
    if name not in TASK_NAMES:
        raise ValueError(f"unknown task {name!r}: choose from {', '.join(TASK_NAMES)}")
    return import_module(f"esm_sim.tasks.{name}").TASK
