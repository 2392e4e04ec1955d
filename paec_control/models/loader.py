"""Loading a model and its tokenizer from the Hugging Face hub or from a folder."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.utils import logging as transformers_logging

from paec_control.errors import PaecError, first_line
from paec_control.models.layouts import LAYOUTS

_SUPPORTED = "PAEC runs T5, Marian, M2M100, NLLB, mBART and instruction-tuned decoder-only models"


def is_chat_model(name: str) -> bool:
    """Whether it is decoder-only. Raises if PAEC has no host for it."""
    return _load_config(name).model_type not in LAYOUTS


def load_config_and_tokenizer(name: str) -> tuple[Any, Any]:
    config, tokenizer = _load_config(name), _load(AutoTokenizer, name, trust_remote_code=False)
    if config.model_type not in LAYOUTS:
        if not tokenizer.chat_template:
            raise PaecError(
                f"{name} is a {config.model_type} model with no chat template; {_SUPPORTED}"
            )
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise PaecError(f"PAEC cannot run {name}: its tokenizer needs a tokenizer.json")
    return config, tokenizer


def load_weights(name: str) -> Any:
    return _load_model(AutoModelForSeq2SeqLM, name, torch.float32)


def load_chat_weights(name: str) -> Any:
    """In the checkpoint's own precision, as a large model may not fit in float32."""
    return _load_model(AutoModelForCausalLM, name, "auto")


def restore_ties(model: Any) -> None:
    """Share the embeddings as the model was trained to, whatever copies its checkpoint holds.

    transformers 5 keeps the stale output layer of some OPUS-MT checkpoints, and some of its
    releases give the encoder of MADLAD, a T5, the output layer for embeddings.
    """
    embeddings = model.get_decoder().embed_tokens.weight
    if model.config.model_type in ("t5", "mt5"):  # their configs always claim a tied output layer
        model.get_encoder().embed_tokens.weight = embeddings
    elif model.config.tie_word_embeddings:
        model.lm_head.weight = embeddings


def _load_config(name: str) -> Any:
    if Path(name).is_absolute() and not Path(name).exists():
        raise PaecError(f"there is no model at {name}; if it has moved, say where with --model")
    config = _load(AutoConfig, name, trust_remote_code=False)
    is_causal = config.model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    if config.model_type not in LAYOUTS and (config.is_encoder_decoder or not is_causal):
        raise PaecError(f"{name} is a {config.model_type} model; {_SUPPORTED}")
    return config


def _load_model(kind: Any, name: str, dtype: object) -> Any:
    model, report = _load(
        kind, name, dtype=dtype, output_loading_info=True, trust_remote_code=False
    )
    if missing := sorted(key for key in report["missing_keys"] if "embed_positions" not in key):
        raise PaecError(f"cannot load the model {name}: its weights lack {missing[0]}")
    return model.eval().requires_grad_(False)


def _load(kind: Any, name: str, **options: Any) -> Any:
    """A copy in the local cache is used as it is: a newer one would not fit the store."""
    with quiet_transformers():
        try:
            if _is_cached(name):
                return kind.from_pretrained(name, local_files_only=True, **options)
        except Exception:  # only some of its files are there
            pass
        try:
            return kind.from_pretrained(name, **options)
        except (
            Exception
        ) as error:  # the hub, JSON, safetensors and SentencePiece each have their own
            raise PaecError(f"cannot load the model {name}: {first_line(error)}") from error


def _is_cached(name: str) -> bool:
    """Whether the weights are, which come last: a tokenizer loads, wrongly, without its files."""
    files = ("model.safetensors", "pytorch_model.bin")
    names = (file + suffix for file in files for suffix in ("", ".index.json"))
    return any(isinstance(try_to_load_from_cache(name, file), str) for file in names)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    verbosity = transformers_logging.get_verbosity()
    bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()
