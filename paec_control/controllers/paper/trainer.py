"""Training the dynamics model and the student."""

import dataclasses
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from paec_control.controllers.paper import losses
from paec_control.controllers.paper.networks import (
    Dynamics,
    Situation,
    Student,
    constrain_spectra,
    fix_spectra,
)
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.planner import Planner
from paec_control.controllers.paper.rollout import stability_loss
from paec_control.controllers.paper.schedule import schedule_of
from paec_control.controllers.paper.sensors.state import ERRORS, PREDICTED, PRESSURES, energy
from paec_control.controllers.paper.trajectories import Trajectories
from paec_control.devices import CPU, working_on
from paec_control.errors import PaecError
from paec_control.progress import progress_bar

_BATCH = 256
_JACOBIAN_ROWS = 16
_FAILING = 2.0  # the length of the scaled errors (Definition B.14)


class DynamicsLoss:
    """Equation B.38 on the transitions of `data`."""

    def __init__(self, model: Dynamics, parts: Parts, data: Trajectories) -> None:
        self._model, self._parts, recipe = model, parts, parts.recipe
        states, rows = data.true_state, data.continues.nonzero()[:, 0]
        situations = data.situations(states, parts.scaler, recipe.window)
        self._situations, self._actions = situations.take(rows), data.action[rows]
        self._next = situations.state[rows + 1][:, PREDICTED]
        self._weights = losses.sample_weights(
            energy(states[rows]),
            energy(states[rows + 1]),
            states[rows, PRESSURES],
            recipe.reweighting,
        )
        times, failed = data.time_to(situations.state[:, ERRORS].norm(dim=1) > _FAILING)
        self._times, self._failed = times[rows], failed[rows]

    def __len__(self) -> int:
        return len(self._actions)

    def __call__(self, rows: Tensor, epoch: int) -> Tensor:
        model, parts, recipe = self._model, self._parts, self._parts.recipe
        situation, action = self._situations.take(rows), self._actions[rows]
        context = model.encoder(situation)
        predicted = model.outcomes(context, situation.state, action[:, None])[:, 0, PREDICTED]
        variances = model.log_variances * recipe.uncertainty_weighting
        loss = losses.prediction(predicted, self._next[rows], self._weights[rows], variances)
        if recipe.cox_weight:
            risks = model.risk(context)[:, 0]
            loss = loss + recipe.cox_weight * losses.cox(
                risks, self._times[rows], self._failed[rows]
            )
        schedule = schedule_of(recipe, epoch)
        if not schedule.stability_weight:
            return loss
        stability = torch.zeros(())
        if recipe.clf_weight or recipe.cbf_weight or recipe.adt_weight or recipe.entropy_weight:
            some = slice(math.ceil(recipe.stability_share * len(rows)))
            stability = stability_loss(
                model,
                parts.scaler,
                situation.take(some),
                action[some],
                parts.costs,
                recipe,
                schedule,
            )
        if recipe.jacobian_weight:
            few = slice(_JACOBIAN_ROWS)
            norms = jacobian_norms(model, situation.take(few), action[few], differentiable=True)
            stability = stability + recipe.jacobian_weight * norms.mean()
        return loss + schedule.stability_weight * stability


def jacobian_norms(
    model: Dynamics, situation: Situation, action: Tensor, differentiable: bool = False
) -> Tensor:
    """Of the predicted components by the present state."""

    def predict(state: Tensor) -> Tensor:
        return model(situation._replace(state=state), action)[:, PREDICTED]

    return losses.jacobian_norms(predict, situation.state, differentiable)


def learn_dynamics(
    parts: Parts, data: Trajectories, shuffle_actions: bool = False, device: torch.device = CPU
) -> Dynamics:
    """With `shuffle_actions` it is the control: the same model, misled about the actions."""
    recipe = parts.recipe
    torch.manual_seed(recipe.seed)
    order = torch.randperm(len(data))
    if shuffle_actions:
        data = dataclasses.replace(data, action=data.action[order])
    model = Dynamics(recipe, parts.auxiliary_width)
    if recipe.spectral_norm:
        constrain_spectra(model)
    title = "Dynamics, shuffled" if shuffle_actions else "Dynamics"
    with working_on(device, model, parts):
        loss = DynamicsLoss(model, parts, data.to(device))
        _train(title, model, loss, len(loss), recipe.epochs, recipe.learning_rate)
    fix_spectra(model)
    return model.requires_grad_(False)


def distil(parts: Parts, data: Trajectories, device: torch.device = CPU) -> Student:
    """A student that does what the planner would on the steps of `data`."""
    recipe = parts.recipe
    situations = data.situations(data.seen_state(recipe), parts.scaler, recipe.window)
    teacher = Planner(parts).plan(situations, data.clues).to(device)
    situations = Situation(*(part.to(device) for part in situations))
    student = parts.student.requires_grad_(True)

    def loss(rows: Tensor, epoch: int) -> Tensor:
        logits, amounts = student(situations.take(rows))
        return losses.distillation(logits, amounts, teacher[rows], recipe.forced_retrieval)

    with working_on(device, student):
        _train(
            "Student", student, loss, len(data), recipe.student_epochs, recipe.student_learning_rate
        )
    return student.eval().requires_grad_(False)


def _train(
    title: str,
    network: nn.Module,
    loss: Callable[[Tensor, int], Tensor],
    rows: int,
    epochs: int,
    rate: float,
) -> None:
    # The log-variances have several units to travel, and few steps to do it in.
    quick = [p for name, p in network.named_parameters() if name == "log_variances"]
    others = [p for name, p in network.named_parameters() if name != "log_variances"]
    groups: list[dict] = [{"params": others}, {"params": quick, "lr": 10 * rate}]
    fused = others[0].device.type in ("cpu", "cuda")
    optimiser = torch.optim.AdamW(groups, rate, weight_decay=1e-4, fused=fused)
    steps = epochs * math.ceil(rows / _BATCH)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    network.train()
    with progress_bar(title, epochs, "epochs") as bar:
        for epoch in range(1, epochs + 1):
            for batch in torch.randperm(rows).split(_BATCH):
                optimiser.zero_grad()
                with parametrize.cached():
                    value = loss(batch, epoch)
                if not value.isfinite():
                    raise PaecError(f"training diverged in epoch {epoch}; lower the learning rate")
                value.backward()
                nn.utils.clip_grad_norm_(others, 5.0, foreach=fused)
                optimiser.step()
                decay.step()
            bar.update()
