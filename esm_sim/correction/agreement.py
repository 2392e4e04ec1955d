"""The check of a compiled step against PyTorch, before it is trusted with a first step."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from esm_sim.compiler.errors import CompileError
from esm_sim.correction import tree
from esm_sim.correction.behaviour import varied
from esm_sim.correction.compiled import CompiledEngine
from esm_sim.correction.engine import EagerEngine
from esm_sim.correction.step import UNLIMITED, Step

TOLERANCE = 1e-3  # of an episode's largest value in the array, or of 1
_SCALES = (0.0, 0.1, 0.3, 1.0, 3.0, 0.03)
_ROUNDS = 4
_GIVEN = ("observation", "context", "least", "most")
# Rounding can flip a close decision, and an ill-conditioned repair magnifies it. A wrong
# derivative shows on most repairs, and a wrong model or loss on steps with no repair too.
_LEAST_SHARE = 0.7


def _agrees(one: Any, other: Any, tolerance: float = TOLERANCE) -> Tensor:
    """For each episode."""
    rows, theirs = torch.tensor(True), tree.named_leaves(other, "")
    for name, leaf in tree.named_leaves(one, "").items():
        if isinstance(leaf, Tensor) and leaf.numel():
            own, expected = (each.reshape(len(leaf), -1).double() for each in (leaf, theirs[name]))
            size = expected.nan_to_num(0.0, 0.0, 0.0).abs().amax(1, keepdim=True).clamp(min=1)
            near = ((own - expected).abs() <= tolerance * size) | (own == expected)
            rows = rows & (near | (own.isnan() & expected.isnan())).all(1)
    return rows


def _probes(observation: Any, context: Any) -> Iterator[tuple[Any, Any]]:
    """Inputs around the example. Some contexts and observations are NaN."""
    for number in range(_ROUNDS * len(_SCALES)):
        scale = _SCALES[number % len(_SCALES)]
        yield varied((observation, context), scale, number)
        if number % (2 * len(_SCALES)) == 2:
            yield observation, varied(context, torch.nan, 0)
            yield varied(observation, torch.nan, 0), context


@torch.no_grad()
def checked_engine(step: Step, eager: EagerEngine) -> CompiledEngine:
    """Compile the step, and run both forms of it from the same states on the same inputs."""
    assert eager.example is not None and eager.carry is not None
    engine = CompiledEngine(step, eager.state, eager.carry, eager.example)
    size, repairs, agreed = len(eager.carry.output), 0, 0
    everyone, seeds = torch.ones(size, dtype=torch.bool), torch.zeros(size, dtype=torch.int64)
    engine.reset(everyone, seeds)
    if not _agrees((engine.state, engine.carry), (eager.state, eager.carry)).all():
        raise CompileError("the compiled step disagrees with PyTorch on the initial state")
    for number, (observation, context) in enumerate(_probes(*eager.example)):
        least = 0 if number % 2 else step.most_microsteps or 0  # so that every microstep runs
        state, carry = engine.state, engine.carry
        proposal = step.propose(state, observation)
        frozen = expected = step.skip(state, carry, proposal)
        if step.budget != 0:
            expected = step.repair(state, carry, proposal, context, least)
        before = {name: port.copy() for name, port in engine.ports.items()}
        engine.propose(observation)
        predicted, output = engine.prediction(), engine.repair(context, least, UNLIMITED)
        own, theirs = (output, engine.state), (expected.output, expected.state)
        opened = (engine.report.budget > 0) | (expected.report.budget > 0)
        same = _agrees((own, engine.report.decrease), (theirs, expected.report.decrease))
        sound = _agrees((predicted, engine.report.loss), (frozen.output, expected.report.loss))
        if not (sound & (same | opened)).all():
            raise CompileError(
                "the compiled step disagrees with PyTorch on the frozen model or the loss: they "
                "may compute outside PyTorch, or depend on something other than their arguments"
            )
        moved = (engine.report.accepted > 0) | (expected.report.accepted > 0)
        repairs, agreed = repairs + int(moved.sum()), agreed + int((moved & same).sum())
        if _agrees(own, theirs, TOLERANCE / 30).all():
            given = {n: p.copy() for n, p in engine.ports.items() if n.startswith(_GIVEN)}
            results = tree.named_leaves(expected.state, "state") | {"output": expected.output}
            arrays = {n: np.asarray(r) for n, r in results.items() if n in engine.ports}
            engine.vectors.append((before | given, arrays))
    if agreed < _LEAST_SHARE * repairs:
        raise CompileError(
            f"the compiled step disagrees with PyTorch on {repairs - agreed} of {repairs} repairs: "
            "the damping may be too small for single precision"
        )
    return engine
