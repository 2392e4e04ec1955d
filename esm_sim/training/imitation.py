"""Training of a backbone, with validation, early stopping and resume."""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from esm_sim import storage
from esm_sim.correction import Settings
from esm_sim.correction.optimization import seeded
from esm_sim.devices import CPU
from esm_sim.models import Backbone, BackboneConfig
from esm_sim.models.files import ARCHITECTURES, BACKBONE_FILE, load_backbone, save_backbone
from esm_sim.seeds import Split, episode_seeds
from esm_sim.tasks.task import ShippedTask
from esm_sim.training.learner import Learner
from esm_sim.training.optimizer import Optimizer
from esm_sim.training.trials import Trials

PROGRESS_FILE = "training.safetensors"
_KIND = "training state"
_LEARNERS = 6  # batches that take turns, so that successive updates see different episodes
_LEARNING_RATE = 1e-3
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """Everything that decides a training run. A run resumes only under the same plan."""

    updates: int
    batch_size: int  # labelled steps an update
    width: int = 256
    seed: int = 0
    validation_episodes: int = 400
    validate_every: int = 250
    patience: int = 8  # validations without a new best


@dataclass
class _Progress:
    update: int = 0
    stale: int = 0
    history: list[dict[str, float]] = field(default_factory=list)


def _new_backbone(task: ShippedTask, plan: Plan, architecture: str) -> Backbone:
    envs = task.make_envs(1)
    config = BackboneConfig(
        observation_size=envs.single_observation_space.shape[0],
        action_size=envs.single_action_space.shape[0],
        width=plan.width,
        memory_size=plan.width * 5 // 4,
        decoder_size=2 * plan.width,
        feedthrough=task.imitation.feedthrough,
    )
    with seeded(plan.seed):
        return ARCHITECTURES[architecture](config)


def _require_same_run(path: Path, record: dict, run: dict) -> None:
    with storage.reading(path):
        stored = record["run"]
        changed = [f"{name} {stored[name]}" for name in run if stored[name] != run[name]]
    if changed:
        raise storage.CheckpointError(
            f"{path} belongs to a run with {', '.join(changed)}: "
            "repeat its arguments, or choose another folder"
        )


def _resume(path: Path, run: dict, backbone: Backbone) -> tuple[Optimizer, _Progress]:
    if not path.exists():
        if not (finished := path.with_name(BACKBONE_FILE)).exists():
            return Optimizer(backbone), _Progress()
        _require_same_run(finished, load_backbone(path.parent)[1], run)
        return Optimizer(backbone), _Progress(update=run["updates"])
    tensors, record = storage.load_tensors(path, _KIND)
    _require_same_run(path, record, run)
    with storage.reading(path):
        backbone.load_state_dict({name: tensors.pop(name) for name in backbone.state_dict()})
        return Optimizer(backbone, tensors), _Progress(**record["progress"])


def _start_learners(
    task: ShippedTask, plan: Plan, backbone: Backbone, update: int, standardise: bool
) -> list[Learner]:
    """Seeds depend on `update`, so that a resumed run meets new episodes."""
    size, learners = max(1, plan.batch_size // task.imitation.window), []
    for index in range(update * _LEARNERS, (update + 1) * _LEARNERS):
        seeds = episode_seeds(Split.TRAINING, plan.seed, range(index * size, (index + 1) * size))
        learners.append(Learner(task, backbone, seeds))
    if standardise:
        seen: Tensor = torch.cat([learner.first_observations for learner in learners])
        backbone.observation_mean.copy_(seen.mean(0))
        backbone.observation_scale.copy_(
            seen.std(0).clamp(min=task.imitation.least_observation_scale)
        )
    return learners


def _has_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return bool(capabilities.get("avx512_bf16"))


def train_backbone(
    task: ShippedTask,
    folder: Path,
    plan: Plan,
    device: torch.device = CPU,
    architecture: str = "ssm",
    start: Backbone | None = None,
) -> None:
    """Train until the plan ends or validation stalls, keeping the best backbone in `folder`.

    A model that extends a trained backbone, `start`, begins from its weights, at a lower rate.
    On a CPU that can, the attention models multiply in bfloat16.
    """
    run, path = {"task": task.name, **asdict(plan)}, folder / PROGRESS_FILE
    backbone = _new_backbone(task, plan, architecture).to(device)
    if start is not None:
        backbone.load_state_dict(start.state_dict(), strict=False)
    rate = _LEARNING_RATE if start is None else 0.3 * _LEARNING_RATE
    optimizer, progress = _resume(path, run, backbone)
    if progress.update == plan.updates or progress.stale >= plan.patience:
        _log.info("The backbone in %s is already trained.", folder)
        return

    def save_progress() -> None:
        record = {"run": run, "progress": asdict(progress)}
        storage.save_tensors(path, _KIND, backbone.state_dict() | optimizer.state, record)

    is_new = progress.update == 0 and start is None
    learners = _start_learners(task, plan, backbone, progress.update, is_new)
    trials = Trials(task, backbone, plan.seed, plan.validation_episodes, options={"fast": False})
    save_progress()
    updates = range(progress.update + 1, plan.updates + 1)
    for update in tqdm(updates, "imitation", plan.updates, initial=progress.update, disable=None):
        done = update / plan.updates
        expert_share = max(task.imitation.least_expert_share, 1 - 10 * done)
        with torch.autocast("cpu", enabled=architecture != "ssm" and _has_bfloat16()):
            loss = learners[update % _LEARNERS].loss(expert_share)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(backbone.parameters(), 1.0, error_if_nonfinite=True)
        optimizer.step(rate * min(update / 50, 1.0, 0.01 + (1 - done) / 0.7), update)
        if update % plan.validate_every and update < plan.updates:
            continue
        result = {"update": update, "loss": loss.item(), **trials.score(Settings.paper(), 0)}
        best = all(result["score"] > earlier["score"] for earlier in progress.history)
        progress = _Progress(update, 0 if best else progress.stale + 1, [*progress.history, result])
        _log.info(
            "Update %(update)d: loss %(loss).3f, validation success %(success).1f%%, "
            "%(violations).1f violations per 1,000 steps",
            result,
        )
        if best:
            save_backbone(folder, backbone, {"run": run, "validation": result})
        save_progress()
        if progress.stale >= plan.patience:
            _log.info("Stopping early: no better result in %d validations.", plan.patience)
            return
