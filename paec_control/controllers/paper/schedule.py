"""The curriculum (B.18) and the annealed settings (B.19) of an epoch, counted from 1."""

from typing import NamedTuple

from paec_control.controllers.paper.recipe import Recipe

_RATE_EPOCHS, _GUMBEL_EPOCHS, _EXPLORATION_EPOCHS = 10, 15, 15
_GUMBEL, _EXPLORATION = (1.0, 0.1), (0.3, 0.01)


class Schedule(NamedTuple):
    stability_weight: float
    rate: float
    gumbel_temperature: float
    exploration: float


def schedule_of(recipe: Recipe, epoch: int) -> Schedule:
    later = max(epoch - recipe.prediction_epochs, 0)
    warmed = (later - 1) / recipe.warmup_epochs if recipe.warmup_epochs else later

    def between(ends: tuple[float, float], epochs: int) -> float:
        return ends[0] + (ends[1] - ends[0]) * min(later / epochs, 1)

    return Schedule(
        stability_weight=min(max(warmed, 0), 1),
        rate=between((recipe.rate, recipe.final_rate), _RATE_EPOCHS),
        gumbel_temperature=_GUMBEL[0] * (_GUMBEL[1] / _GUMBEL[0]) ** min(later / _GUMBEL_EPOCHS, 1),
        exploration=between(_EXPLORATION, _EXPLORATION_EPOCHS),
    )
