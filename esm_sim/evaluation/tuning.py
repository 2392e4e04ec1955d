"""`esm tune`: every baseline gets twelve trials on the same validation episodes, as ESM does."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from esm_sim.correction.subproblem import Subproblem
from esm_sim.devices import device_of, placed
from esm_sim.evaluation.thresholds import choose_thresholds
from esm_sim.methods import search_spaces
from esm_sim.methods.baselines import space_of, with_parameters
from esm_sim.methods.latent import fit_head, summed_pullback
from esm_sim.methods.planners.planner import Parameters
from esm_sim.methods.registry import ATTENTION
from esm_sim.methods.source import CheckpointSource
from esm_sim.models.files import BACKBONE_FILE
from esm_sim.seeds import Split
from esm_sim.storage import back_up, reading, write_files, writing_to
from esm_sim.tasks.task import ShippedTask
from esm_sim.training.imitation import Plan, train_backbone
from esm_sim.training.pipeline import fit_repair, is_done
from esm_sim.training.trials import Trials, describe
from esm_sim.workers import Workers

_STATIC_RANK, _STATIC_EPISODES, _HEAD_EPISODES = 64, 40, 200
_log = logging.getLogger(__name__)


def search(
    space: search_spaces.Space, run: Callable[[Parameters], dict[str, float]]
) -> tuple[Parameters, list[dict]]:
    """Try each parameter's other values in turn, with the rest at their best so far."""
    best: Parameters = {name: values[0] for name, values in space.items()}
    changes = [{name: value} for name, values in space.items() for value in values[1:]]
    trials: list[dict] = []
    for change in [{}, *changes]:
        result = run(parameters := {**best, **change})
        _log.info("%s: %s", change or "Start", describe(result))
        if all(result["score"] > trial["score"] for trial in trials):
            best = parameters
        trials.append({"parameters": parameters, **result})
    return best, trials


def _where_esm_repairs(
    source: CheckpointSource, trials: Trials, note: Callable[[Subproblem, Tensor], None]
) -> None:
    """Run ESM on training episodes, and show `note` each step and its budgets."""
    gate = source.gate("esm")

    def budget(subproblem: Subproblem) -> Tensor:
        if (budgets := gate(subproblem)).any():
            note(subproblem, budgets)
        return budgets

    replace(trials, split=Split.TRAINING).score(source.settings("esm"), budget, fast=False)


def _static_metric(source: CheckpointSource, trials: Trials) -> dict[str, Tensor]:
    """The leading directions of the mean pullback."""
    width = source.model.config.width
    total, count = torch.zeros(width, width, dtype=torch.float64), torch.zeros(())

    def note(subproblem: Subproblem, budgets: Tensor) -> None:
        total.add_(summed_pullback(subproblem.problem.select(budgets.nonzero()[:, 0])).cpu())
        count.add_(int((budgets > 0).sum()))

    few = replace(trials, episodes=min(trials.episodes, _STATIC_EPISODES))
    _where_esm_repairs(source, few, note)
    values, vectors = torch.linalg.eigh(total / count.clamp(min=1))
    return {"factor": (vectors * values.clamp(min=0).sqrt()).T.flip(0)[:_STATIC_RANK].float()}


def _repair_head(source: CheckpointSource, trials: Trials) -> dict[str, Tensor]:
    seen = []

    def note(subproblem: Subproblem, budgets: Tensor) -> None:
        problem, features = subproblem.problem, subproblem.features()
        features[:, 5:] = 0.0  # the head's stream keeps no history
        move = subproblem.repair(3 * (budgets > 0)).point.latent - problem.proposal
        parts = features, problem.gradient(problem.proposal), move
        seen.append([part[budgets > 0].cpu() for part in parts])

    few = replace(trials, episodes=min(trials.episodes, _HEAD_EPISODES))
    _where_esm_repairs(source, few, note)
    if not seen:
        raise ValueError("cannot train the repair head: ESM's gate never opened")
    features, gradients, moves = map(torch.cat, zip(*seen, strict=True))
    head = fit_head(features, gradients, moves, trials.seed)
    return {name: tensor.bfloat16() for name, tensor in head.state_dict().items()}


def _train_attention(source: CheckpointSource, method: str) -> None:
    """The Transformer repeats the backbone's run. The head joins the trained backbone."""
    with reading(source.folder / BACKBONE_FILE):
        run = dict(source.run)
        del run["task"]
        plan, start = Plan(**run), None
    if method == "ssm-attention":
        plan = replace(plan, updates=max(1, plan.updates // 4), seed=plan.seed + 1)
        start = source.model
    folder = source.folder / method
    train_backbone(source.task, folder, plan, device_of(source.model), method, start)


def _tune(source: CheckpointSource, method: str, trials: Trials, mean_budget: float) -> None:
    files, inputs = source.files(method), {"seed": trials.seed, "episodes": trials.episodes}
    fit = {"static": _static_metric, "repair-head": _repair_head}.get(method)
    if fit and not files.weights_path.exists():
        files.save_weights(fit(source, trials))
    if method in ATTENTION:
        _train_attention(source, method)
    elif method in ("sketch", "static"):
        fit_repair(files, replace(trials, options=source.options(method)), mean_budget)
    elif not is_done(files.settings_path, files.load_parameters, inputs):
        _log.info("Tuning %s.", method)
        if method == "esm-escalating":
            parameters, log = choose_thresholds(source, trials)
        else:
            parameters, log = search(
                space_of(source, method),
                lambda values: trials.run(with_parameters(source, method, values)),
            )
        files.save_parameters(parameters, {"inputs": inputs, "trials": log})


def _tuned(
    source: CheckpointSource, episodes: int, mean_budget: float, method: str
) -> tuple[Path, dict[str, bytes]]:
    """Where the method was tuned, which on a Ray worker is a copy, and the files that changed."""
    before = source.contents()
    _tune(source, method, Trials(source.task, source.model, 0, episodes), mean_budget)
    changed = {name: data for name, data in source.contents().items() if data != before.get(name)}
    return source.folder, changed


def tune(
    task: ShippedTask,
    folder: Path,
    methods: Sequence[str],
    episodes: int,
    device: torch.device,
    workers: Workers,
) -> None:
    """Add `methods` to a checkpoint. A new folder starts as a copy of the shipped one."""
    shipped = CheckpointSource(task)
    for method in methods:
        shipped.require(method)
    if "esm-escalating" in methods:
        methods = list(dict.fromkeys([search_spaces.FALLBACKS[task.policy][1], *methods]))
    with writing_to(folder):
        if not any(path.name != ".lock" for path in folder.iterdir()):
            write_files(folder, shipped.contents())
        source = CheckpointSource(task, folder)
        with reading((files := source.files("esm")).gate_path):
            mean_budget = float(files.load_gate()[1]["inputs"]["mean_budget"])
        job = partial(_tuned, source, episodes, mean_budget)
        with placed(source.model, device):
            for method, (place, changed) in workers.completed(job, methods):
                if place != folder:
                    if method not in ATTENTION:  # whose training only goes on
                        back_up(folder, changed)
                    write_files(folder, changed)
                    _log.info("Tuned %s.", method)
