"""ESM on a PyTorch policy of your own.

Wrap it in `Recurrent`, describe its setting as a `PolicyTask`, and `calibrate` a `Repair`.
`esm_sim.policies.sb3` wraps sb3-contrib's `RecurrentPPO`.
"""

from esm_sim.policies.recurrent import Recurrent
from esm_sim.policies.repair import Repair, calibrate
from esm_sim.policies.source import evaluate
from esm_sim.policies.task import PolicyTask

__all__ = ["PolicyTask", "Recurrent", "Repair", "calibrate", "evaluate"]
