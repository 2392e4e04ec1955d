"""Loading a model and its tokenizer from the Hugging Face hub or from a folder."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.utils import logging as transformers_logging

from paec_control.errors import PaecError, first_line
from paec_control.models.layouts import LAYOUTS


def load_config_and_tokenizer(name: str) -> tuple[Any, Any]:
    if Path(name).is_absolute() and not Path(name).exists():
        raise PaecError(f"there is no model at {name}; if it has moved, say where with --model")
    config = _load(AutoConfig, name, trust_remote_code=False)
    if config.model_type not in LAYOUTS:
        raise PaecError(
            f"{name} is a {config.model_type} model; PAEC runs T5, Marian, M2M100, NLLB and mBART"
        )
    return config, _load(AutoTokenizer, name, trust_remote_code=False)


def load_weights(name: str) -> Any:
    model, report = _load(
        AutoModelForSeq2SeqLM, name, dtype=torch.float32, output_loading_info=True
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
