"""From a controller's name to the controller."""

import dataclasses
import importlib
import inspect
import runpy
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from paec_control.controllers.adaptive import Adaptive
from paec_control.controllers.auto.controller import Auto
from paec_control.controllers.paper.controller import Paec, PaecOnline
from paec_control.controllers.prompt import Prompt, is_prompt_enough
from paec_control.controllers.trained import TrainedController, trained_names
from paec_control.controllers.vanilla import Vanilla, load_settings
from paec_control.decoding.controller import Controller, NoRetrieval, RetrievalSettings
from paec_control.errors import PaecError, first_line
from paec_control.progress import log
from paec_control.store.database import Database

_BUILT_IN: dict[str, type[Controller]] = {
    "none": NoRetrieval,
    "vanilla": Vanilla,
    "adaptive": Adaptive,
    "paec": Paec,
    "paec-online": PaecOnline,
    "prompt": Prompt,
    "auto": Auto,
}


def available_controllers(store: Path, **options: Any) -> dict[str, Controller]:
    """The built-in ones that the store can use as it is. It raises if one is damaged."""
    with closing(Database.open(store)) as database:
        trained, key_space = trained_names(store), database.manifest().key_space
    controllers = {
        name: make_controller(store, name, **options)
        for name, kind in _BUILT_IN.items()
        if kind is not Prompt
        and (not issubclass(kind, TrainedController) or kind.trained_as in trained)
    }
    return {
        name: each
        for name, each in controllers.items()
        if not isinstance(each, TrainedController) or each.suits(key_space)
    }


def make_controller(
    store: Path,
    name: str | type[Controller] | None = None,
    *,
    k: int | None = None,
    mix_weight: float | None = None,
    temperature: float | None = None,
    index: str | None = None,
    latency_budget: float | None = None,
    memory_budget: float | None = None,
) -> Controller:
    """`name` is built in, "module:Class", "file.py:Class" or a class. None keeps a default."""
    given: dict = {"k": k, "mix_weight": mix_weight, "temperature": temperature, "index": index}
    given |= {"latency_budget": latency_budget, "memory_budget": memory_budget}
    changes = {field: value for field, value in given.items() if value is not None}
    settings = dataclasses.replace(load_settings(store), **changes)
    constants = [field for field in ("k", "mix_weight", "temperature") if field in changes]
    if name is None:  # a store from before auto has none
        name = "auto" if "auto" in trained_names(store) and not constants else "vanilla"
    if name == "auto" and is_prompt_enough(store):
        name = "prompt"
    kind = _find(name) if isinstance(name, str) else name
    if not (isinstance(kind, type) and issubclass(kind, Controller)):
        raise PaecError(f"controller {name!r} is not a subclass of paec.Controller")
    if not issubclass(kind, TrainedController):
        return _construct(kind, settings)
    if constants:
        log.warning(
            "%s was trained to choose for itself, and ignores %s", name, ", ".join(constants)
        )
    return kind.load(store, settings)


def _construct(kind: type[Controller], settings: RetrievalSettings) -> Controller:
    try:
        inspect.signature(kind).bind(settings)
    except TypeError:
        raise PaecError(
            f"controller {kind.__name__}: __init__ must take one argument, the settings"
        ) from None
    controller = kind(settings)
    if not hasattr(controller, "settings"):
        controller.settings = settings
    return controller


def _find(name: str) -> object:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    location, _, attribute = name.rpartition(":")
    if not location:
        raise PaecError(
            f"unknown controller {name!r}; choose {', '.join(_BUILT_IN)} or your own module:Class"
        )
    try:
        if location.endswith(".py"):
            members = runpy.run_path(location)
        else:
            if str(Path.cwd()) not in sys.path:  # a console script does not look there by itself
                sys.path.append(str(Path.cwd()))
            members = vars(importlib.import_module(location))
    except Exception as error:  # the user's module may raise anything
        raise PaecError(f"cannot load controller {name!r}: {first_line(error)}") from error
    if attribute not in members:
        raise PaecError(f"cannot load controller {name!r}: {location} has no {attribute}")
    return members[attribute]
