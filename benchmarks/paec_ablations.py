"""The ablations of appendix F, on the published preset's trajectories. It resumes.

    python benchmarks/paec_ablations.py STORE [--epochs 30]

As in the paper, the five stability metrics come from 20-step rollouts of the model under its own
planner. The last row has them from real decoding of the same held-out sentences.
"""

import argparse
import copy
import dataclasses
from pathlib import Path

import torch

from paec._hosts import host_of
from paec_control.controllers.paper.certificate import prediction_errors, stability_metrics
from paec_control.controllers.paper.parts import Parts
from paec_control.controllers.paper.planner import Planner
from paec_control.controllers.paper.recipe import PRESETS
from paec_control.controllers.paper.sensors.state import energy
from paec_control.controllers.paper.trainer import jacobian_norms, learn_dynamics
from paec_control.controllers.paper.trajectories import Trajectories
from paec_control.controllers.training import prepare_paec, sole_trainer
from paec_control.store.store import Store
from paec_control.store.tensor_files import cached

BASE = {"text_inputs": False, "predict_delta": False, "separate_heads": False, "clf_weight": 0}
BASE |= {"attention_fusion": False, "prediction_epochs": 0, "warmup_epochs": 0}
AT_ONCE = {"prediction_epochs": 0, "warmup_epochs": 0}
VARIANTS = {
    "00_Base": BASE | {"spectral_norm": False},
    "01_OnlySN": BASE,
    "01_SN_jac_1e-3": BASE | {"jacobian_weight": 1e-3},
    "02_Text_Decoder": BASE | {"text_inputs": True},
    "02_Predict_Delta": BASE | {"text_inputs": True, "predict_delta": True},
    "02_MultiHead": {"clf_weight": 0},
    "03_NCLF_1.0": AT_ONCE | {"cvar_level": 0, "gumbel": False},
    "03_CVaR_0.7": AT_ONCE | {"cvar_level": 0.7, "gumbel": False},
    "03_ADT": AT_ONCE | {"cvar_level": 0.7, "adt_weight": 0.1, "differentiable_terms": True},
    "04_No_Curriculum": AT_ONCE,
    "04_Curriculum": {},
}
ROLLOUTS, STEPS = 256, 20


@torch.no_grad()
def figures(parts: Parts, held_out: Trajectories) -> list[float]:
    rows = torch.linspace(0, len(held_out) - 1, ROLLOUTS).long()
    situation = held_out.situations(held_out.true_state, parts.scaler, parts.recipe.window).take(
        rows
    )
    norms = jacobian_norms(parts.dynamics, situation, held_out.action[rows])
    planner, values = Planner(parts), []
    for _ in range(STEPS + 1):
        values.append(energy(parts.scaler.inverse(situation.state)))
        action = planner.plan(situation, held_out.clues[rows])
        situation = situation.followed_by(action, parts.dynamics(situation, action))
    runs = torch.arange(ROLLOUTS).repeat_interleave(STEPS + 1)
    metrics = stability_metrics(torch.stack(values, 1).flatten(), runs, parts.recipe.rate)
    rmse = prediction_errors(parts, {}, held_out)["model"]["rmse"]
    return [rmse, float(norms.mean()), *metrics.values()]


def trial(trained: Parts, changes: dict, data: Trajectories, held_out: Trajectories) -> dict:
    parts = copy.deepcopy(trained)
    parts.recipe = dataclasses.replace(parts.recipe, refinement_steps=0, **changes)
    if not parts.recipe.text_inputs:
        parts.auxiliary_width = 0
        data, held_out = (
            dataclasses.replace(d, auxiliary=d.auxiliary[:, :0]) for d in (data, held_out)
        )
    parts.dynamics = learn_dynamics(parts, data)
    return {"figures": torch.tensor(figures(parts, held_out))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("--epochs", type=int, default=30, help="the curriculum is scaled to fit")
    arguments = parser.parse_args()
    epochs, store = arguments.epochs, Store.open(arguments.store)
    schedule = {"prediction_epochs": epochs // 3, "warmup_epochs": epochs * 2 // 5}
    recipe = dataclasses.replace(PRESETS["published"], epochs=epochs, **schedule)
    print(
        "| Model | RMSE | Jacobian | CLF, % | Drift | Coverage | Monotonic | Endpoint violation |"
    )
    print("|---" * 8 + "|")
    with sole_trainer(store.path):
        training = prepare_paec(store, host_of(store), None, recipe, "published")
        data, held_out = training.explore()
        for name, changes in VARIANTS.items():
            rmse, norm, *shares = cached(
                store.path / "training" / "ablations" / f"{name}.safetensors",
                [dataclasses.asdict(recipe), changes, len(data)],
                lambda changes=changes: trial(training.parts, changes, data, held_out),
            )["figures"].tolist()
            cells = " | ".join(f"{100 * share:.0f}" for share in shares)
            print(f"| {name} | {rmse:.3f} | {norm:.2f} | {cells} |", flush=True)
    real = stability_metrics(energy(held_out.true_state), held_out.sentence, recipe.rate)
    print(f"| Real decoding | | | {' | '.join(f'{100 * share:.0f}' for share in real.values())} |")


if __name__ == "__main__":
    main()
