"""`prompt`: the memory's text without its keys. `auto` is this for a chat model, unless a trial
has shown that retrieval at each token adds something to the matches in the prompt."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paec_control.decoding.controller import Controller, Decision, Observation
from paec_control.errors import first_line
from paec_control.files import write_json
from paec_control.store.manifest import check_version, damaged

if TYPE_CHECKING:  # paec info reads the trial, and loads no PyTorch
    from paec_control.models.host import ModelView
    from paec_control.store.store import Store

FORMAT_VERSION = 1
FILE = "controllers/prompt.json"


class Prompt(Controller):
    needs_keys = False
    repairs_fuzzy_matches = True

    def attach_store(self, store: "Store", model: "ModelView") -> None:
        pass

    def decide(self, observation: Observation) -> Decision:
        return Decision(0)


def save_trial(store: Path, retrieval_helps: bool, record: dict[str, int]) -> None:
    content = {"format_version": FORMAT_VERSION, "retrieval_helps": retrieval_helps, **record}
    write_json(store / FILE, content)


def load_trial(store: Path) -> dict[str, Any] | None:
    """None unless the store's model is a chat model."""
    if not (store / FILE).exists():
        return None
    try:
        content = json.loads((store / FILE).read_bytes())
        check_version(store / FILE, int(content["format_version"]), FORMAT_VERSION)
        return content | {"retrieval_helps": bool(content["retrieval_helps"])}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(store, f"{FILE}: {first_line(error)}") from error


def is_prompt_enough(store: Path) -> bool:
    trial = load_trial(store)
    return trial is not None and not trial["retrieval_helps"]
