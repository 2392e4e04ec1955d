"""Each tuned baseline's parameters, and the values that tuning tries.

The first value of each is the starting point. Every space has eleven others, so twelve trials.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from esm_sim.methods.planners import barriers, chain, descent
from esm_sim.methods.planners.maze import sample_maze
from esm_sim.methods.planners.planner import Planner
from esm_sim.methods.planners.routes import reroute_and_sample

Space = Mapping[str, Sequence[float]]


class Entry(NamedTuple):
    planner: Planner
    uses_policy: bool
    space: Space


_MAZE_DESCENT: Space = {
    "prior": (1, 0.3, 3),
    "damping": (0.1, 3),
    "carry": (0, 0.5, 1),
    "steps": (3, 6),
    "radius": (4, 2),
    "tolerance": (1e-3,),
}
_CHAIN_DESCENT: Space = {
    "carry": (1, 0, 0.9),
    "damping": (30, 3, 300),
    "prior": (1, 0, 10),
    "tolerance": (0.03, 0.003, 0.3),
    "steps": (3, 6),
    "radius": (1, 0.3, 3),
}

PLANNERS: dict[str, dict[str, Entry]] = {
    "navigation": {
        "output-correction": Entry(
            descent.correct_maze_action,
            True,
            {**_MAZE_DESCENT, "prior": (1, 0.1, 0.3, 3), "tolerance": (1e-3, 1e-5, 0.03, 0.3)},
        ),
        "no-policy": Entry(
            descent.steer_alone, False, {"gain": (1, 0, 0.3, 2, 4), **_MAZE_DESCENT}
        ),
        "cem": Entry(
            sample_maze,
            False,
            {
                "progress": (10, 3, 30),
                "discount": (0.8, 0.65, 0.95),
                "margin": (1, 0.6, 1.5, 2),
                "noise": (0.7, 0.4, 1),
                "elite": (0.1, 0.05, 0.2),
                "samples": (128,),
                "iterations": (3,),
                "temperature": (1,),
                "trust": (0,),
                "prior": (0,),
            },
        ),
        "mppi": Entry(
            sample_maze,
            True,
            {
                "progress": (10, 3, 30),
                "temperature": (0.3, 0.1, 1),
                "trust": (0.6, 0.3, 0.9),
                "prior": (0.3, 0, 2),
                "margin": (1, 1.5),
                "noise": (0.7, 0.4),
                "discount": (0.8, 0.65),
                "samples": (128,),
                "iterations": (1,),
                "elite": (0,),
            },
        ),
        "barrier-filter": Entry(
            barriers.filter_maze_action,
            True,
            {
                "rate": (2, 1, 1.5, 3, 4),
                "margin": (0.15, 0.05, 0.25, 0.35),
                "wall_margin": (0.05, 0.02, 0.12),
                "softness": (0.01, 0.001, 0.2),
            },
        ),
    },
    "torsion": {
        "output-correction": Entry(descent.correct_chain_action, True, _CHAIN_DESCENT),
        "no-policy": Entry(descent.track_alone, False, _CHAIN_DESCENT),
        "ilqr": Entry(
            chain.ilqr,
            False,
            {
                "effort": (1, 0.1, 10, 50),
                "damping": (3, 0.3, 30, 300),
                "lead": (1, 0, 0.5),
                "tolerance": (0.3, 0.03, 1, 3),
                "passes": (5,),
            },
        ),
        "mppi": Entry(
            chain.sample_chain,
            True,
            {
                "noise": (0.03, 0.01, 0.06),
                "joints": (3, 1, 8, 48),
                "temperature": (0.3, 0.03, 3),
                "carry": (1, 0.9),
                "threshold": (2, 0.7, 6),
                "samples": (128, 512),
            },
        ),
        "barrier-filter": Entry(
            barriers.filter_chain_action,
            True,
            {
                "shape": (1, 0, 0.1, 10),
                "rate": (1, 0.4, 0.7),
                "margin": (0.2, 0.05, 0.1, 0.35),
                "limit_margin": (0.02, 0.002, 0.1),
                "softness": (1e-4, 0.01),
            },
        ),
    },
}

# Damping is relative to ESM's. The filter has no gate: it acts above a multiple of the median loss.
FILTER_SPACE: Space = {
    "damping": (1, 0.1, 0.3, 3, 10),
    "averaging": (0.5, 0, 0.9),
    "threshold": (1, 0.5, 2),
    "budget": (1, 2, 3),
    "backtrack": (0.25, 0),
}
HEAD_SPACE: Space = {
    "scale": (1, 0.25, 0.5, 0.75, 1.5, 2),
    "passes": (1, 2, 3),
    "tested": (1, 0),
    "quantile": (0.7, 0.5, 0.9, 0.97),
}

# What takes over when a rule fires, with the tuned parameters of the baseline that it names.
FALLBACKS: dict[str, tuple[Planner, str]] = {
    "navigation": (reroute_and_sample, "cem"),
    "torsion": (chain.ilqr, "ilqr"),
}
