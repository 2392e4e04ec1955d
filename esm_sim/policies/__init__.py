"""ESM on a PyTorch policy of your own.

Load it, or wrap it in `Recurrent`. Say what it should achieve, as a `Goal` or a loss, in a
`PolicyTask`. `calibrate` then finds where to repair it, and returns a `Repair` only if that beats
the frozen policy on fresh episodes. `esm_sim.policies.sb3` wraps sb3-contrib's `RecurrentPPO`.
"""

from esm_sim.policies.calibration import CalibrationWarning, calibrate
from esm_sim.policies.deployed import Deployed, load_torchscript
from esm_sim.policies.goals import Goal
from esm_sim.policies.metrics import Metric
from esm_sim.policies.recurrent import Recurrent
from esm_sim.policies.repair import Repair
from esm_sim.policies.rsl_rl import load_rsl_rl
from esm_sim.policies.source import evaluate
from esm_sim.policies.task import PolicyTask
from esm_sim.policies.verdict import CalibrationError

__all__ = [
    "CalibrationError",
    "CalibrationWarning",
    "Deployed",
    "Goal",
    "Metric",
    "PolicyTask",
    "Recurrent",
    "Repair",
    "calibrate",
    "evaluate",
    "load_rsl_rl",
    "load_torchscript",
]
