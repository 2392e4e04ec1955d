"""How each model family is told which languages to translate between."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from paec_control.errors import PaecError
from paec_control.languages import base_language, match_language
from paec_control.types import ModelSpec

_LISTED_LANGUAGES = 12


class Prompt(NamedTuple):
    before_source: list[int]
    after_source: list[int]
    before_target: list[int]


def prompt_for(config: Any, tokenizer: Any, spec: ModelSpec) -> Prompt:
    """Raises if the model lacks a language."""
    prefix = spec.options.get("prefix")
    if config.model_type in ("t5", "mt5"):
        text = _t5_prefix(config, spec) if prefix is None else prefix
        before = tokenizer.encode(text.strip(), add_special_tokens=False)
        return Prompt(before, [tokenizer.eos_token_id], [config.decoder_start_token_id])
    if prefix is not None:
        raise PaecError(
            f"--prefix is for T5 models, and {spec.name} is a {config.model_type} model"
        )
    if config.model_type == "marian":
        before = tokenizer.convert_tokens_to_ids(_marian_tags(tokenizer, spec))
        return Prompt(before, [tokenizer.eos_token_id], [config.decoder_start_token_id])

    tags = getattr(tokenizer, "lang_code_to_id", None) or {
        piece: tokenizer.convert_tokens_to_ids(piece)
        for piece in tokenizer.all_special_tokens
        # Such as de_DE or deu_Latn.
        if re.fullmatch(r"[a-z]{2,3}_[A-Za-z]{2,4}", piece)
    }
    tokenizer.src_lang = _choose(spec, spec.source_language, tags, "from")
    target = tags[_choose(spec, spec.target_language, tags, "into")]
    before, after = list(tokenizer.prefix_tokens), list(tokenizer.suffix_tokens)
    # The first mBART puts a language tag after the source, and starts decoding from one.
    starts_from_tag = config.model_type == "mbart" and not before
    return Prompt(before, after, [target] if starts_from_tag else [tokenizer.eos_token_id, target])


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
    wanted = base_language(spec.source_language), base_language(spec.target_language)
    if wanted not in prefixes:
        raise PaecError(
            f"{spec.name} does not translate {spec.source_language} to {spec.target_language}; "
            f"it has {', '.join(' to '.join(pair) for pair in prefixes)}"
        )
    return prefixes[wanted]


def _marian_tags(tokenizer: Any, spec: ModelSpec) -> list[str]:
    """A model with several targets takes a tag such as >>de<<."""
    tags = {tag.strip("<>"): tag for tag in tokenizer.supported_language_codes}
    sides = [(tokenizer.source_lang, spec.source_language, "from")]
    if not tags:
        sides.append((tokenizer.target_lang, spec.target_language, "into"))
    for declared, wanted, direction in sides:
        if declared and len(base_language(declared)) == 2:  # longer codes may name whole families
            _choose(spec, wanted, [declared], direction)
    return [tags[_choose(spec, spec.target_language, tags, "into")]] if tags else []


def _choose(spec: ModelSpec, wanted: str, offered: Iterable[str], direction: str) -> str:
    codes = sorted(offered)
    if code := match_language(wanted, codes):
        return code
    listed = ", ".join(codes[:_LISTED_LANGUAGES])
    more = f" and {len(codes) - _LISTED_LANGUAGES} more" if len(codes) > _LISTED_LANGUAGES else ""
    raise PaecError(f"{spec.name} does not translate {direction} {wanted}; it has {listed}{more}")
