"""How each model family is told which languages to translate between."""

import dataclasses
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from paec_control.errors import PaecError
from paec_control.languages import base_language, match_language
from paec_control.models.tokenizer import TokenizerData
from paec_control.progress import log
from paec_control.types import ModelSpec

_LISTED_LANGUAGES = 12
Loaded = TypeVar("Loaded")


class Prompt(NamedTuple):
    before_source: list[int]
    after_source: list[int]
    before_target: list[int]


class OtherScript(PaecError):
    """The model has the language, but not in the script that is wanted."""

    def __init__(self, name: str, direction: str, wanted: str, offered: list[str]) -> None:
        super().__init__(name, direction, wanted, offered)
        self.name, self.direction, self.wanted, self.offered = name, direction, wanted, offered

    def __str__(self) -> str:
        return (
            f"{self.name} does not translate {self.direction} {self.wanted}; it has "
            f"{', '.join(self.offered)}, in another script"
        )


def as_built(load: Callable[[ModelSpec], Loaded], spec: ModelSpec) -> Loaded:
    """Load the model of a store that exists. It may have been keyed in another script, which no
    build accepts now."""
    try:
        return load(spec)
    except OtherScript as error:
        log.warning("%s. The store was built with that; a model for your script is better", error)
        side = "source_language" if error.direction == "from" else "target_language"
        changes: dict[str, Any] = {side: error.offered[0]}
        return as_built(load, dataclasses.replace(spec, **changes))


def prompt_for(config: Any, tokenizer: TokenizerData, spec: ModelSpec) -> Prompt:
    """Raises if the model lacks a language."""
    prefix, eos = spec.options.get("prefix"), tokenizer.source_ids([tokenizer.eos])
    if config.model_type in ("t5", "mt5"):
        text = _t5_prefix(config, spec) if prefix is None else prefix
        before = tokenizer.source_ids(tokenizer.split[0](text.strip()))
        return Prompt(before, eos, [config.decoder_start_token_id])
    if prefix is not None:
        raise PaecError(
            f"--prefix is for T5 and chat models, and {spec.name} is a {config.model_type} model"
        )
    if config.model_type == "marian":
        before = tokenizer.source_ids(_marian_tags(tokenizer, spec))
        return Prompt(before, eos, [config.decoder_start_token_id])

    tags = tokenizer.tags
    before, after = tokenizer.frames[_choose(spec, spec.source_language, tokenizer.frames, "from")]
    target = tags[_choose(spec, spec.target_language, tags, "into")]
    # The first mBART puts a language tag after the source, and starts decoding from one.
    starts_from_tag = config.model_type == "mbart" and not before
    return Prompt(before, after, [target] if starts_from_tag else [*eos, target])


def with_forced_start(prompt: Prompt, generation: Any, tokenizer: TokenizerData) -> Prompt:
    """With the first tokens that the model's `generation_config` names. A language tag that
    follows from `--to` stays: the config can name only one of the model's languages."""
    first, forced = generation.decoder_start_token_id, generation.forced_bos_token_id
    start, tags = list(prompt.before_target), tokenizer.tags.values()
    if start[0] not in tags and isinstance(first, int) and first not in tags:
        start[0] = first
    if forced is not None and forced not in tags and len(start) == 1:
        start.append(forced)
    return prompt._replace(before_target=start)


def _t5_prefix(config: Any, spec: ModelSpec) -> str:
    tasks = getattr(config, "task_specific_params", None) or {}
    prefixes = {
        match.groups(): task.get("prefix", "")
        for name, task in tasks.items()
        # Such as translation_en_to_de.
        if (match := re.fullmatch(r"translation_(\w+?)_to_(\w+)", name))
    }
    if not prefixes:
        raise PaecError(
            f"{spec.name} lists no translation task; give the words it expects before a "
            "sentence with --prefix, or --prefix '' if there are none"
        )
    source = match_language(spec.source_language, {pair[0] for pair in prefixes}, reading=True)
    targets = [pair[1] for pair in prefixes if pair[0] == source]
    if not (target := match_language(spec.target_language, targets)):
        raise PaecError(
            f"{spec.name} does not translate {spec.source_language} to {spec.target_language}; "
            f"it has {', '.join(' to '.join(pair) for pair in prefixes)}"
        )
    return prefixes[source, target]


def _marian_tags(tokenizer: TokenizerData, spec: ModelSpec) -> list[str]:
    """A model with several targets takes a tag such as >>de<<."""
    tags = {tag.strip("<>"): tag for tag in tokenizer.target_tags}
    sides = [(tokenizer.languages[0], spec.source_language, "from")]
    if not tags:
        sides.append((tokenizer.languages[1], spec.target_language, "into"))
    for declared, wanted, direction in sides:
        if declared and len(base_language(declared)) == 2:  # longer codes may name whole families
            _choose(spec, wanted, [declared], direction)
    return [tags[_choose(spec, spec.target_language, tags, "into")]] if tags else []


def _choose(spec: ModelSpec, wanted: str, offered: Iterable[str], direction: str) -> str:
    codes = sorted(offered)
    if code := match_language(wanted, codes, reading=direction == "from"):
        return code
    if others := [code for code in codes if base_language(code) == base_language(wanted)]:
        raise OtherScript(spec.name, direction, wanted, others)
    listed = ", ".join(codes[:_LISTED_LANGUAGES])
    more = f" and {len(codes) - _LISTED_LANGUAGES} more" if len(codes) > _LISTED_LANGUAGES else ""
    raise PaecError(f"{spec.name} does not translate {direction} {wanted}; it has {listed}{more}")
