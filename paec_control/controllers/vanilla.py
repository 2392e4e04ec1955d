"""`vanilla`: fixed k, λ and temperature (Khandelwal et al. 2021), and the file that holds them."""

import json
from pathlib import Path

from paec_control.decoding.controller import Controller, RetrievalSettings
from paec_control.errors import PaecError, first_line
from paec_control.files import write_json
from paec_control.store.manifest import check_version, damaged

FORMAT_VERSION = 1
_FILE = "controllers/vanilla.json"
_FIELDS = ("k", "mix_weight", "temperature")


class Vanilla(Controller):
    continuous_batching = True

    def __init__(self, settings: RetrievalSettings) -> None:
        super().__init__(settings)
        self.uses_memory = settings.mix_weight > 0


def save_settings(store: Path, settings: RetrievalSettings, fit: dict[str, float]) -> None:
    """`fit` records how the constants were found."""
    constants = {name: getattr(settings, name) for name in _FIELDS}
    (store / _FILE).parent.mkdir(exist_ok=True)
    content = {"format_version": FORMAT_VERSION, **constants, "fit": fit}
    write_json(store / _FILE, content)


def load_settings(store: Path) -> RetrievalSettings:
    try:
        content = json.loads((store / _FILE).read_bytes())
        version = int(content["format_version"])
        if version <= FORMAT_VERSION:
            settings = RetrievalSettings(**{name: content[name] for name in _FIELDS})
    except (OSError, ValueError, KeyError, TypeError, PaecError) as error:
        raise damaged(store, f"{_FILE}: {first_line(error)}") from error
    check_version(store / _FILE, version, FORMAT_VERSION)
    return settings
