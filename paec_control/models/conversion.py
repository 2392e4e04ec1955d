"""A model's first load: from its Hugging Face files to a `Checkpoint`, through transformers."""

from typing import Any

import torch
from torch import Tensor

from paec_control.models.checkpoint import Checkpoint, modules_of
from paec_control.models.fingerprint import fingerprint
from paec_control.models.loader import load_config_and_tokenizer, load_weights, restore_ties
from paec_control.models.prompts import prompt_for, with_forced_start
from paec_control.models.tokenizer import HuggingFaceTokenizer, TokenizerData
from paec_control.types import ModelSpec


def convert(spec: ModelSpec, source: list[int], target: list[int]) -> tuple[Checkpoint, Tensor]:
    """Also returns transformers' own logits before and after each token of `target`."""
    config, loaded = load_config_and_tokenizer(spec.name)
    data = TokenizerData.of(loaded)
    prompt = prompt_for(config, data, spec)  # a wrong language shows before the weights download
    model = load_weights(spec.name)
    sizes = len(model.get_encoder().embed_tokens.weight), len(model.lm_head.weight)
    tokenizer = HuggingFaceTokenizer(data, *sizes)
    found = fingerprint(model, tokenizer.source_vocabulary, tokenizer.target_vocabulary)
    restore_ties(model)  # after the fingerprint, which is that of the files
    before, after, start = with_forced_start(prompt, model.generation_config, data)
    with torch.inference_mode():
        logits = model(
            input_ids=torch.tensor([[*before, *source, *after]]),
            decoder_input_ids=torch.tensor([[*start, *target]]),
        ).logits[0, len(start) - 1 :]
    modules, tensors = modules_of(model)
    checkpoint = Checkpoint(
        config=_settings(model.config) | {"model_type": config.model_type},
        generation=_settings(model.generation_config),
        modules=modules,
        tensors=tensors,
        tokenizer=data,
        fingerprint=found,
    )
    return checkpoint, logits


def _settings(config: Any) -> dict[str, Any]:
    """Those that JSON can hold."""
    return {
        name: value
        for name, value in config.to_dict().items()
        if isinstance(value, int | float | str | list | dict | None)
    }
