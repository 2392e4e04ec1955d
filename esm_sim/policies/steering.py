"""Goals as a model and an objective that an ordinary `Stream` repairs.

Calibration measures S, how far each measurement settles from its usual value when an offset is
held at a site. Each step, a PI term of the goals' error is the demand: the shift that is wanted.
The latent is the offset, proposed as 0, and the loss is the squared distance of `latent @ S` from
the demand. So the gate is closed while nothing is demanded, and the trust region caps the offset.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from esm_sim.correction import Gate, Model, Objective, Settings
from esm_sim.devices import device_of
from esm_sim.policies.goals import Goal
from esm_sim.policies.sites import Site, check_policy

# Rates, as multiples of the integral gain: of the integral's leak, which leaves a twenty-fifth of a
# steady fault; of its fading while there is no error; and of its return to what the repair gave.
_LEAK, _FADE, _ANTI_WINDUP = 0.04, 0.5, 4.0
_PATIENCE = 4  # time constants for which the last reading stands in for missing ones
_LARGEST_ERROR = 10.0  # in deviations of the measurement, so that one wild reading does little
_LEAST_DEMAND = 0.01  # in deviations; below it the gate stays closed
_DAMPING = 1e-3  # beside a curvature of 2 for each measurement
_UNCAPPED = 1e30


def _loss(residual: Tensor, context: None) -> Tensor:
    return residual.square().sum(1)


def _gradient(residual: Tensor, context: None) -> Tensor:
    return 2 * residual


def _weight(residual: Tensor, context: None) -> Tensor:
    return torch.full_like(residual, 2.0)


UNMET_DEMAND = Objective(_loss, gradient=_gradient, weight=_weight)


@dataclass(frozen=True)
class Gains:
    """The constants that calibration tunes. Errors are in deviations of their measurement.

    Attributes:
        integral: the share of the error that the integral gains in one time constant.
        proportional: the gain on the smoothed error.
        radius: the cap on the offset. At 1, it changes the output by about the output's deviation.
        deadband: a smoothed error below this counts as none.
        margin: how far inside a limit to aim.
        wait: the time constants for which an error must last before a repair starts, so that the
            policy settles by itself where it can.
    """

    integral: float = 0.15
    proportional: float = 0.3
    radius: float = 1.0
    deadband: float = 0.01
    margin: float = 0.0
    wait: float = 0.0


class Response(NamedTuple):
    """How a site moves the measurements in closed loop, for k directions and m measurements."""

    directions: Tensor  # (k, the site's width)
    sensitivity: Tensor  # S, (k, m), in deviations; a column of zeros is out of the site's reach
    deviations: Tensor  # (m,), of the measurements under the frozen policy
    time_constant: float  # in steps


class Steering(NamedTuple):
    """The state of a steered policy. All but the policy's own have shape (batch, m)."""

    policy: Any
    integral: Tensor
    smoothed: Tensor  # the error, through a low-pass filter
    last: Tensor  # the last error that was read
    age: Tensor  # of that reading, in steps
    lasted: Tensor  # the steps since the smoothed error was last within the deadband


class _Rest(NamedTuple):
    state: Steering
    observation: Any
    demand: Tensor


class Steered(nn.Module):
    """A model whose context is a dict of readings, and whose repair pursues the goals.

    Args:
        widths: how many numbers each reading has.
    """

    directions: Tensor
    sensitivity: Tensor
    deviations: Tensor
    weights: Tensor
    is_limit: Tensor

    def __init__(
        self,
        policy: Model,
        goals: Sequence[Goal],
        widths: Mapping[str, int],
        site: Site,
        response: Response,
        gains: Gains,
    ) -> None:
        super().__init__()
        self.policy, self.goals, self.widths = policy, tuple(goals), dict(widths)
        self.site, self.gains, self.time_constant = site, gains, response.time_constant
        self._sizes = [widths[goal.measured] for goal in goals]
        self._rate = gains.integral / self.time_constant
        reach = response.sensitivity.norm(dim=0)
        is_limit = [goal.is_limit for goal in goals for _ in range(widths[goal.measured])]
        for name in ("directions", "sensitivity", "deviations"):
            self.register_buffer(name, getattr(response, name).float())
        self.register_buffer("weights", (1 / reach).where(reach > 0, 0.0).float(), False)
        self.register_buffer("is_limit", torch.tensor(is_limit), False)

    def settings(self) -> Settings:
        return Settings(
            metric="gauss-newton",
            search="unit",
            damping=_DAMPING,
            step_radius=_UNCAPPED,
            total_radius=_UNCAPPED,
            euclidean_radius=self.gains.radius,
            least_decrease=0.0,
        )

    def gate(self) -> Gate:
        """One microstep, which solves this linear problem, wherever anything is demanded."""
        level = (_LEAST_DEMAND * float(self.weights[self.weights > 0].min())) ** 2
        gate = Gate(most_microsteps=1, quantile=0.5, gradients=False).requires_grad_(False)
        for weight in gate.parameters():
            weight.zero_()
        # The first hidden unit then has the sign of the loss less the level, and so has the logit.
        gate.unit[0], gate.mean[0] = level, math.asinh(1)
        weights = gate.state_dict()
        weights["layers.0.weight"][0, 0] = weights["layers.2.weight"][1, 0] = 1.0
        return gate

    def initial_state(self, batch_size: int) -> Steering:
        state = self.policy.initial_state(batch_size)
        zeros = torch.zeros(5, batch_size, sum(self._sizes), device=device_of(self.policy))
        return Steering(state, *zeros.unbind())

    def check(self, state: Steering, observation: Any) -> None:
        check_policy(self.policy, state.policy, observation)

    def propose(self, state: Steering, observation: Any) -> tuple[Tensor, _Rest]:
        offset = state.integral.new_zeros(len(state.integral), len(self.directions))
        return offset, _Rest(state, observation, torch.zeros_like(state.integral))

    def aim(self, rest: _Rest, context: Any) -> _Rest:
        """Take the step's readings, and set the demand."""
        state, gains, rate = rest.state, self.gains, self._rate
        read = self._error(context, state.integral)
        is_read = read.isfinite()
        last = read.clamp(-_LARGEST_ERROR, _LARGEST_ERROR).where(is_read, state.last)
        age = (state.age + 1).masked_fill(is_read, 0.0)
        error = last.masked_fill(age > _PATIENCE * self.time_constant, 0.0)
        smoothed = state.smoothed.lerp(error, min(2 / self.time_constant, 1.0))
        is_quiet = smoothed.abs() < gains.deadband
        lasted = (state.lasted + 1).masked_fill(is_quiet, 0.0)
        is_idle = state.integral.abs() < _LEAST_DEMAND
        is_quiet = is_quiet | (is_idle & (lasted <= gains.wait * self.time_constant))
        change = torch.where(is_quiet, -_FADE * state.integral, error - _LEAK * state.integral)
        # Tiny values become 0, and not slow denormals.
        integral = nn.functional.hardshrink(state.integral + rate * change, 1e-9)
        smoothed = nn.functional.hardshrink(smoothed, 1e-9)
        demand = integral + gains.proportional * smoothed.masked_fill(is_quiet, 0.0)
        following = Steering(state.policy, integral, smoothed, last, age, lasted)
        return _Rest(following, rest.observation, demand)

    def decode(self, latent: Tensor, rest: _Rest) -> Tensor:
        """The unmet demand. A measurement that is within its limits is free to move."""
        is_free = self.is_limit.to(latent.device) & (rest.demand.abs() < _LEAST_DEMAND)
        unmet = latent @ self.sensitivity.to(latent) - rest.demand
        return (unmet * self.weights.to(latent)).masked_fill(is_free, 0.0)

    def act(self, latent: Tensor, rest: _Rest) -> tuple[Tensor, Steering]:
        """Run the policy with the offset. The integral gives up what the repair could not do."""
        state, offset = rest.state, latent @ self.directions.to(latent)
        output, policy = self.site.step(self.policy, state.policy, rest.observation, offset)
        unmet = latent @ self.sensitivity.to(latent) - rest.demand
        unmet = unmet.masked_fill(rest.demand.abs() < _LEAST_DEMAND, 0.0)
        integral = state.integral + min(_ANTI_WINDUP * self._rate, 1.0) * unmet
        return output, state._replace(policy=policy, integral=integral)

    def commit(self, latent: Tensor, rest: _Rest) -> Steering:
        return self.act(latent, rest)[1]

    def _error(self, context: Any, like: Tensor) -> Tensor:
        readings = {name: self._reading(context, name, like) for name in self.widths}
        deviations = self.deviations.to(like)
        margins = (self.gains.margin * deviations).split(self._sizes)
        pairs = zip(self.goals, margins, strict=True)
        return torch.cat([goal.error(readings, margin) for goal, margin in pairs], 1) / deviations

    def _reading(self, context: Any, name: str, like: Tensor) -> Tensor:
        shape = len(like), self.widths[name]
        if not (isinstance(context, Mapping) and name in context):
            raise ValueError(
                f"the context must be a dict with {', '.join(map(repr, self.widths))}: "
                "give a missing reading as NaN"
            )
        if (value := context[name]) is None:
            return like.new_full(shape, torch.nan)
        if not isinstance(value, Tensor) or value.numel() != math.prod(shape):
            got = tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
            raise ValueError(f"context[{name!r}] must be an array of shape {shape}, got {got}")
        return value.reshape(shape).to(like)
