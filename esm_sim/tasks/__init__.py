"""What ties each environment to a policy: its repair objective, its expert and its scores.

Training and evaluation see only a `Task`, so they run a user's task as they run ours. A
`ShippedTask` also has a backbone and a compiled loss, which `fast` runs in Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from esm_sim.tasks.task import ShippedTask

__all__: list[str] = []

TASK_NAMES = ("navigation", "torsion")
MUJOCO_NAMES = ("navigation-mujoco", "torsion-mujoco")


def get_task(name: str) -> "ShippedTask":
    if name not in TASK_NAMES + MUJOCO_NAMES:
        names = ", ".join(TASK_NAMES + MUJOCO_NAMES)
        raise ValueError(f"unknown task {name!r}: choose from {names}, or give module:factory")
    module = import_module(f"esm_sim.tasks.{name.removesuffix('-mujoco')}")
    return module.TASK if name in TASK_NAMES else module.MUJOCO_TASK
