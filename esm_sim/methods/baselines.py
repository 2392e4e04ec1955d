"""A baseline's controller, from its parameters and the checkpoint that it was tuned on."""

from dataclasses import replace
from functools import partial

from esm_sim import storage
from esm_sim.correction import Escalation, Rule, Settings
from esm_sim.correction.controller import Controller, ControllerFactory
from esm_sim.correction.escalation import Fallback
from esm_sim.devices import device_of
from esm_sim.methods import search_spaces
from esm_sim.methods.latent import DiagonalFilter, Head, HeadStream
from esm_sim.methods.planners.planner import Parameters, PlannerController, as_fallback
from esm_sim.methods.registry import METHODS
from esm_sim.methods.source import CheckpointSource
from esm_sim.models.files import load_backbone
from esm_sim.training.calibration import LossThreshold

RULE_NAMES = ("hard", "saturated", "mispredicted", "unresolved")


def space_of(source: CheckpointSource, method: str) -> search_spaces.Space:
    latent = {
        "diagonal-filter": search_spaces.FILTER_SPACE,
        "repair-head": search_spaces.HEAD_SPACE,
    }
    return latent.get(method) or search_spaces.PLANNERS[source.task.policy][method].space


def load_parameters(source: CheckpointSource, method: str) -> Parameters:
    """The tuned values, checked against those tried: compiled code trusts its sizes."""
    files = source.files(method)
    parameters = files.load_parameters()[0]
    with storage.reading(files.settings_path):
        for name, tried in space_of(source, method).items():
            if not (0 if min(tried) < 1 else 1) <= parameters[name] <= 1e4 * max(1, *tried):
                raise ValueError(f"{name} is out of range: {parameters[name]}")
    return parameters


def rules_from(parameters: Parameters) -> dict[str, Rule]:
    return {
        "hard": Rule.hard(int(parameters["hard"])),
        "saturated": Rule.saturated(int(parameters["saturated"])),
        "mispredicted": Rule.mispredicted(int(parameters["mispredicted"])),
        "unresolved": Rule.unresolved(int(parameters["unresolved"]), parameters["loss"]),
        "faulty": Rule.faulty(2),
    }


def load_rules(source: CheckpointSource) -> dict[str, Rule]:
    files = source.files("esm-escalating")
    with storage.reading(files.settings_path):
        return rules_from(files.load_parameters()[0])


def load_fallback(source: CheckpointSource) -> Fallback:
    planner, tuned_as = search_spaces.FALLBACKS[source.task.policy]
    return as_fallback(planner, load_parameters(source, tuned_as))


def with_parameters(
    source: CheckpointSource, method: str, parameters: Parameters
) -> ControllerFactory:
    task, backbone = source.task, source.model
    if method == "diagonal-filter":
        settings, record = source.files("esm").load_settings()
        settings = replace(
            settings,
            damping=parameters["damping"] * settings.damping,
            averaging=parameters["averaging"],
            backtrack=parameters["backtrack"],
            search="unit",
            adaptive_damping=False,
        )
        level = parameters["threshold"] * record["median_loss"]
        budget = LossThreshold(level, int(parameters["budget"]))
        return partial(DiagonalFilter, task.distorted(backbone), task.objective, settings, budget)
    if method == "repair-head":
        files, head = source.files(method), Head(backbone.config.width)
        with storage.reading(files.weights_path):
            head.load_state_dict(files.load_weights())
        gate = source.gate("esm")
        gate.quantile = parameters["quantile"]
        return partial(
            HeadStream,
            task.distorted(backbone),
            task.objective,
            source.settings("esm"),
            gate,
            head=head.to(device_of(backbone)),
            parameters=parameters,
        )
    planner, uses_policy, _ = search_spaces.PLANNERS[task.policy][method]

    def make(batch_size: int = 1) -> Controller:
        policy = source.stream("frozen", batch_size=batch_size) if uses_policy else None
        return PlannerController(
            planner, parameters, policy, (batch_size, backbone.config.action_size)
        )

    return make


def assemble(source: CheckpointSource, method: str, batch_size: int, fast: bool) -> Controller:
    family = METHODS[method].family
    if family == "attention":
        if not (folder := source.folder / method).is_dir():
            task = source.task.policy
            raise storage.CheckpointError(
                f"{folder} does not exist. Train it with `esm tune {task} -o DIR --methods "
                f"{method}`, then pass `--checkpoint DIR`"
            )
        model = load_backbone(folder)[0].to(device_of(source.model))
        return source.task.stream(model, Settings.paper(), 0, batch_size=batch_size)
    if family == "escalation":
        stream = source.stream("esm", batch_size=batch_size, fast=fast)
        return Escalation(stream, load_fallback(source), load_rules(source))
    factory = with_parameters(source, method, load_parameters(source, method))
    return factory(batch_size=batch_size)
