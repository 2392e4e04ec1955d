"""The fairseq host, as the `paec` command uses it: native checkpoints and their ensembles."""

import math
import os
import pickle
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.data import Dictionary
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from torch import Tensor

from fairseq_plugins.dictionaries import dictionary_name, load_dictionary, vocabulary_of
from fairseq_plugins.generator import RetrievalEnsemble, RetrievalGenerator
from fairseq_plugins.keys import captured_keys, decoder_layers
from fairseq_plugins.tokenizer import FairseqTokenizer
from fairseq_plugins.wrapped import ARCHITECTURE
from paec_control.devices import CPU
from paec_control.errors import PaecError, first_line
from paec_control.models.batches import padded
from paec_control.models.fingerprint import fingerprint
from paec_control.models.host import Forced, Sequences, Step, length_limit, resolve_key_layer
from paec_control.text.vocabulary import Tokenizer
from paec_control.types import ModelSpec


class FairseqHost:
    """The first checkpoint of an ensemble makes the keys. `folder` is what `collect` filled."""

    def __init__(self, spec: ModelSpec, folder: Path, device: torch.device = CPU) -> None:
        self.device, self.precision = device, "float32"
        # fairseq's attention passes PyTorch two kinds of mask, which still works.
        warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")
        self._source = load_dictionary(folder / dictionary_name(spec.source_language))
        self._target = load_dictionary(folder / dictionary_name(spec.target_language))
        vocabularies = vocabulary_of(self._source), vocabulary_of(self._target)
        self.tokenizer: Tokenizer = FairseqTokenizer(spec, folder, *vocabularies)
        self._models = [self._load(Path(name), spec) for name in spec.name.split(os.pathsep)]
        self.target_embeddings: Tensor = self._models[0].decoder.embed_tokens.weight
        self.key_layer = resolve_key_layer(spec.key_layer, len(decoder_layers(self._models[0])))
        self.fingerprint = fingerprint(self._models[0], *vocabularies)
        self.max_source_length = min(model.encoder.max_positions() for model in self._models) - 1
        self.max_target_length = min(model.decoder.max_positions() for model in self._models) - 1

    @torch.no_grad()
    def teacher_force(self, sources: Sequences, targets: Sequences, score: bool = False) -> Forced:
        inputs = self._encoder_inputs(sources)
        previous, wanted = padded([[self._target.eos(), *t] for t in targets], self._target.pad())
        previous, log_probs = previous.to(self.device), []
        with captured_keys(self._models[0], self.key_layer) as captured:
            for model in self._models if score else self._models[:1]:
                encoded = model.encoder(**inputs)
                features, _ = model.decoder(previous, encoder_out=encoded, features_only=True)
                if score:
                    output = model.decoder.output_layer(features[wanted][None]), None
                    log_probs.append(model.get_normalized_probs(output, log_probs=True)[0].cpu())
        keys = captured[-1].transpose(0, 1)[wanted].cpu()
        if not score:
            return Forced(keys, None)
        return Forced(keys, torch.stack(log_probs).logsumexp(0) - math.log(len(log_probs)))

    def decode(self, sources: Sequences, step: Step, beam: int) -> list[list[int]]:
        size = len(self._target)
        if beam >= size:
            raise PaecError(f"beam must be below the size of the vocabulary, {size}, got {beam}")
        limits = [length_limit(source, self.max_target_length) for source in sources]
        ensemble = RetrievalEnsemble(
            self._models,
            self._models[0],
            self.key_layer,
            self.tokenizer.target_vocabulary,
            lambda *_: step,
        )
        ensemble.limits = torch.tensor(limits, device=self.device).repeat_interleave(beam)
        generator = RetrievalGenerator(
            self._models,
            self._target,
            beam_size=beam,
            max_len_b=max(limits),
            ensemble=ensemble,
            vocabulary_size=size + step.extra_pieces,
            patient=step.uses_memory,
        )
        found = generator.generate(self._models, {"net_input": self._encoder_inputs(sources)})
        return [hypotheses[0]["tokens"][:-1].tolist() if hypotheses else [] for hypotheses in found]

    def _encoder_inputs(self, sources: Sequences) -> dict[str, Tensor]:
        tokens, present = padded([[*s, self._source.eos()] for s in sources], self._source.pad())
        return {"src_tokens": tokens.to(self.device), "src_lengths": present.sum(1).to(self.device)}

    def _load(self, path: Path, spec: ModelSpec) -> Any:
        state = _read_checkpoint(path)
        if state["cfg"].model._name == ARCHITECTURE:
            raise PaecError(
                f"{path} only wraps a Hugging Face model; give --model that model's name"
            )
        _check_dictionary(state, "encoder", self._source, path, spec.source_language)
        _check_dictionary(state, "decoder", self._target, path, spec.target_language)
        config = TranslationConfig(dataset_impl=None, required_seq_len_multiple=1)
        task = TranslationTask(config, self._source, self._target)
        try:
            (model,), _, _ = checkpoint_utils.load_model_ensemble_and_task(
                [str(path)], task=task, state=state
            )
        except Exception as error:  # unknown architectures, missing weights, ...
            raise PaecError(f"cannot load the checkpoint {path}: {first_line(error)}") from error
        decoder_layers(model)
        model.make_generation_fast_(need_attn=False)
        return model.requires_grad_(False).to(self.device)


def _read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise PaecError(
            f"there is no checkpoint at {path}; if it has moved, say where with --model"
        )
    try:
        return checkpoint_utils.load_checkpoint_to_cpu(str(path))
    except pickle.UnpicklingError as error:
        # PyTorch names the class that it refused after the word GLOBAL.
        unsafe = re.search(r"GLOBAL (\S+)", str(error))
        reason = f"it holds a {unsafe[1]}, which is not safe to load" if unsafe else "it is damaged"
        raise PaecError(f"cannot load the checkpoint {path}: {reason}") from error
    except Exception as error:  # a file that is no checkpoint fails in many ways
        raise PaecError(f"{path} is not a fairseq checkpoint: {first_line(error)}") from error


def _check_dictionary(
    state: dict[str, Any], part: str, dictionary: Dictionary, path: Path, language: str
) -> None:
    weight = state["model"].get(f"{part}.embed_tokens.weight")
    if weight is not None and len(weight) != len(dictionary):
        raise PaecError(
            f"the {part} of {path} knows {len(weight):,} pieces, "
            f"but {dictionary_name(language)} gives {len(dictionary):,}"
        )
