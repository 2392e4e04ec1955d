"""Every setting of `paec train --controller paec`, and the two presets."""

import dataclasses
import difflib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from paec_control.errors import PaecError


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    over_auto: bool = True
    risk_energy: bool = True

    # Sensing
    encoder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    true_sensors: bool = False
    mixed_surprisal: bool = True
    published_pressure: bool = False
    clues: bool = True
    text_inputs: bool = False
    temperature: float = 0.0

    # Data, in target tokens
    strategy_tokens: int = 8000
    probing_tokens: int = 6000
    dagger_rounds: int = 2
    dagger_tokens: int = 8000
    certificate_tokens: int = 3000

    # The dynamics model
    width: int = 64
    layers: int = 3
    heads: int = 4
    window: int = 4
    dropout: float = 0.0
    spectral_norm: bool = True
    predict_delta: bool = True
    separate_heads: bool = True
    attention_fusion: bool = True

    # Its training
    epochs: int = 16
    prediction_epochs: int = 12
    warmup_epochs: int = 2
    learning_rate: float = 2e-3
    uncertainty_weighting: bool = True
    reweighting: float = 0.0
    clf_weight: float = 0.05
    rate: float = 0.2
    final_rate: float = 0.2
    horizon: int = 3
    discount: float = 0.98
    gumbel: bool = False
    cvar_level: float = 0.0
    backpropagation_steps: int = 2
    stability_share: float = 0.25
    cbf_weight: float = 0.0
    adt_weight: float = 0.0
    entropy_weight: float = 0.0
    differentiable_terms: bool = True
    cox_weight: float = 0.0
    jacobian_weight: float = 0.0
    learn_weights: bool = False
    normalise_weights: bool = True

    # The planner
    local_candidates: bool = False
    forced_retrieval: bool = False
    refinement_steps: int = 0
    gain_weight: float = 20.0
    cost_weight: float = 0.15

    # The student
    student_layers: int = 1
    student_epochs: int = 6
    student_learning_rate: float = 3e-3

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            kinds: Any = (int, float) if field.type is float else field.type
            if not isinstance(value, kinds):
                raise PaecError(f"{field.name} must be {_KINDS[field.type]}, got {value!r}")
            if field.type in (int, float):
                lowest = 1 if field.name in _COUNTS else 0
                highest = _HIGHEST.get(field.name, 1e9)
                if not lowest <= value <= highest or (not value and field.name in _POSITIVE):
                    start = "above 0" if field.name in _POSITIVE else f"at least {lowest}"
                    raise PaecError(
                        f"{field.name} must be {start} and at most {highest:g}, got {value!r}"
                    )
        if self.width % (2 * self.heads):
            raise PaecError(f"width must be a multiple of twice the heads, got {self.width}")
        if self.text_inputs and not self.true_sensors:
            raise PaecError("text_inputs=true needs true_sensors=true, which embeds the text")

    @property
    def has_more_clues(self) -> bool:
        return self.over_auto or self.risk_energy

    def changed(self, assignments: Iterable[str]) -> "Recipe":
        """A copy with each NAME=VALUE applied."""
        kinds = {field.name: field.type for field in dataclasses.fields(self)}
        changes = {}
        for assignment in assignments:
            name, has_value, text = assignment.partition("=")
            name = name.replace("-", "_")
            if name not in kinds:
                near = difflib.get_close_matches(name, kinds, 3) or list(kinds)
                raise PaecError(f"--set knows no {name!r}; choose {', '.join(near)}")
            if not has_value:
                raise PaecError(f"--set takes NAME=VALUE, got {assignment!r}")
            changes[name] = _parsed(name, text, kinds[name])
        return dataclasses.replace(self, **changes)


_KINDS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
}
_COUNTS = {
    "strategy_tokens",
    "dagger_tokens",
    "certificate_tokens",
    "width",
    "layers",
    "heads",
    "window",
    "epochs",
    "horizon",
    "backpropagation_steps",
    "student_layers",
    "student_epochs",
}
_POSITIVE = {"rate", "final_rate", "learning_rate", "student_learning_rate", "stability_share"}
_HIGHEST = {
    **dict.fromkeys(("dropout", "cvar_level"), 0.99),
    **dict.fromkeys(("rate", "final_rate", "discount", "stability_share"), 1),
    **dict.fromkeys(("learning_rate", "student_learning_rate"), 1),
    **dict.fromkeys(("layers", "student_layers", "window", "horizon"), 64),
    "width": 2048,
}


def _parsed(name: str, text: str, kind: Any) -> Any:
    try:
        value = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
        if kind is not float or math.isfinite(value):
            return value
    except (KeyError, ValueError):
        pass
    raise PaecError(f"{name} must be {_KINDS[kind]}, got {text!r}")


PRESETS = {
    "default": Recipe(),
    "published": Recipe(
        over_auto=False,
        risk_energy=False,
        true_sensors=True,
        mixed_surprisal=False,
        published_pressure=True,
        clues=False,
        text_inputs=True,
        temperature=50.0,
        probing_tokens=0,
        dagger_rounds=0,
        dropout=0.1,
        epochs=30,
        prediction_epochs=10,
        warmup_epochs=12,
        learning_rate=1e-3,
        reweighting=0.5,
        clf_weight=1.0,
        gumbel=True,
        cvar_level=0.8,
        stability_share=1.0,
        differentiable_terms=False,
        normalise_weights=False,
        local_candidates=True,
        forced_retrieval=True,
        refinement_steps=3,
        gain_weight=0.0,
        cost_weight=0.0,
        student_layers=3,
        student_epochs=50,
        student_learning_rate=1e-4,
    ),
}
