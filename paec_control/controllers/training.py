"""Training a store's controllers, and saving them in it."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from filelock import FileLock, Timeout

from paec_control.controllers import adaptive, vanilla_fit
from paec_control.controllers.auto.networks import Networks, unit_of
from paec_control.controllers.examples import Example, examples_from, first_tokens, teacher_forced
from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.prompt_trial import try_retrieval
from paec_control.controllers.trained import controller_file
from paec_control.controllers.vanilla import load_settings, save_settings
from paec_control.errors import PaecError
from paec_control.models.host import Host
from paec_control.pipeline.templates import Templates
from paec_control.progress import counted, log
from paec_control.store.store import Store
from paec_control.store.tensor_files import save
from paec_control.text.sentences import PARAGRAPH_PIECES
from paec_control.types import Segment

if TYPE_CHECKING:
    from paec_control.controllers.paper.stages import Training

_FORMAT_VERSION = 2
_SCALE_SEGMENTS = 12
_MOST_EXAMPLES = 20_000
_FEWEST_EXAMPLES = 20


@contextmanager
def sole_trainer(store: Path) -> Iterator[None]:
    try:
        (store / "training").mkdir(exist_ok=True)
        lock = FileLock(store / "training" / "lock").acquire(timeout=0)
    except Timeout:
        raise PaecError(f"another paec train is at work on {store}") from None
    except OSError as error:
        raise PaecError(f"cannot write in {store}: {error.strerror}") from error
    with lock, torch.random.fork_rng():
        yield


def train_vanilla(store: Store, host: Host, fixed: Mapping[str, float]) -> None:
    log.info("Fitting k, λ and the temperature")
    examples = examples_from(store, host, None, vanilla_fit.SAMPLE_SEGMENTS)
    sample = first_tokens(examples, vanilla_fit.SAMPLE_TOKENS)
    evidence = vanilla_fit.gather_evidence(store, host, sample, int(fixed.get("k", 0)))
    settings, record = vanilla_fit.fit_vanilla(evidence, fixed)
    if not record["tokens"]:
        log.info("The memory is too small to fit on, so they keep their defaults")
    save_settings(store.path, settings, record)


def train_auto(store: Store, host: Host, dev: Sequence[Segment] | None = None) -> None:
    from paec_control.controllers.auto.fit import fit_auto  # Numba is slow to load

    Templates(store)  # made now, so that the first translation need not wait for it
    networks, record = fit_auto(store, host, dev)
    if not record["tokens"]:
        instead = (
            "has the shipped weights" if networks.weigher.is_fitted else "trusts only close matches"
        )
        log.info("There is too little text to fit auto on, so it %s", instead)
    _save(store, "auto", networks, {"fit": record, "dev": dev is not None})
    try_retrieval(store, host)


def ship_controllers(store: Store, host: Host, fixed: Mapping[str, float]) -> None:
    """Give a store `vanilla` and `auto` at once, with nothing fitted. It needs no stored keys: a
    few segments show their scale."""
    examples = list(examples_from(store, host, None, _SCALE_SEGMENTS))
    keys = [batch.keys for batch in teacher_forced(host, examples)]
    unit = unit_of(torch.cat(keys)) if keys else 1.0
    save_settings(store.path, vanilla_fit.defaults(unit, fixed), {"tokens": 0})
    _save(store, "auto", Networks.shipped(unit), {"fit": {"tokens": 0}, "dev": False})


def train_adaptive(store: Store, host: Host, dev: Sequence[Segment] | None) -> None:
    examples = first_tokens(
        examples_from(store, host, dev, _MOST_EXAMPLES), adaptive.TRAINING_TOKENS
    )
    _require_enough(examples, dev)
    evidence = vanilla_fit.gather_evidence(store, host, examples, adaptive.K)
    network = adaptive.fit_meta_k(evidence, load_settings(store.path).temperature)
    _save(store, "adaptive", network, {"tokens": len(evidence.truth)})


TRAINERS = {"auto": train_auto, "adaptive": train_adaptive}
"""Of the controllers that take no recipe."""


def prepare_paec(
    store: Store, host: Host, dev: Sequence[Segment] | None, recipe: Recipe, preset: str
) -> "Training":
    # These bring Numba, SciPy and sacreBLEU.
    from paec_control.controllers.auto.memory_model import fold_size, has_memory_model
    from paec_control.controllers.paper.stages import Training

    if not recipe.temperature:
        recipe = dataclasses.replace(recipe, temperature=load_settings(store.path).temperature)
    wanted = recipe.strategy_tokens + recipe.probing_tokens + recipe.certificate_tokens
    wanted += recipe.dagger_rounds * recipe.dagger_tokens
    # Only the fold is new to `auto`'s memory model.
    is_learned = dev is None and recipe.over_auto and has_memory_model(store)
    most = fold_size(store) if is_learned else _MOST_EXAMPLES
    # The true sensors cost the square of a sentence's length, and longer lines are mostly split.
    short = (
        x for x in examples_from(store, host, dev, most) if 0 < len(x.source) <= PARAGRAPH_PIECES
    )
    least = max(5 * recipe.certificate_tokens, 4 * vanilla_fit.ENOUGH_TOKENS)
    examples = first_tokens(short, max(wanted, least))
    _require_enough(examples, dev)
    return Training(store, host, examples, recipe, store.path / "training" / preset)


def train_paec(
    store: Store, host: Host, dev: Sequence[Segment] | None, recipe: Recipe, preset: str
) -> dict[str, Any]:
    """Returns the certificate, which is saved with the controller."""
    training = prepare_paec(store, host, dev, recipe, preset)
    certificate = training.run()
    facts = {"preset": preset, "certificate": certificate} | training.parts.facts()
    _save(store, "paec", training.parts, facts)
    return certificate


def _save(store: Store, name: str, networks: torch.nn.Module, facts: dict[str, Any]) -> None:
    common = {"format_version": _FORMAT_VERSION, "key_space": store.manifest.key_space}
    save(controller_file(store.path, name), networks.state_dict(), common | facts)


def _require_enough(examples: Sequence[Example], dev: Sequence[Segment] | None) -> None:
    if len(examples) < _FEWEST_EXAMPLES:
        place = "the memory; give a dev set with --dev" if dev is None else "the dev set"
        raise PaecError(
            f"training needs {_FEWEST_EXAMPLES} sentence pairs, "
            f"and found {counted(len(examples), 'usable one')} in {place}"
        )
