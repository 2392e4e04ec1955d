"""Gated, bounded repair of a frozen recurrent model's latent state. It knows no task.

On each step the model proposes a latent. A gate chooses a budget of microsteps, and each microstep
moves the latent to lower a loss on the output, within a trust region. The last accepted latent
gives the output and carries into later steps.

`step.Step` is all of that as one pure function. An engine runs it, in PyTorch or compiled to C++,
and a `Stream` adds the two modes and the deadline.

Give `Stream` a `Model`, an `Objective` and `Settings`, with a fixed budget or a trained `Gate`.
`Statistics` and `Escalation` read its `Report` of each step.
"""

from esm_sim.compiler.errors import CompileError
from esm_sim.correction.deadline import DeadlineError
from esm_sim.correction.escalation import Escalation, Rule
from esm_sim.correction.gate import Gate
from esm_sim.correction.model import Model
from esm_sim.correction.objective import Objective
from esm_sim.correction.report import Outcome, Report
from esm_sim.correction.settings import Settings
from esm_sim.correction.statistics import Statistics
from esm_sim.correction.stream import Stream

__all__ = [
    "CompileError",
    "DeadlineError",
    "Escalation",
    "Gate",
    "Model",
    "Objective",
    "Outcome",
    "Report",
    "Rule",
    "Settings",
    "Statistics",
    "Stream",
]
