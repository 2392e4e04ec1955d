"""A Hugging Face model as a fairseq model. Its checkpoint holds only the model's name."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import (
    FairseqEncoder,
    FairseqEncoderDecoderModel,
    FairseqIncrementalDecoder,
    register_model,
)
from torch import Tensor

from fairseq_plugins.dictionaries import Renumbering
from fairseq_plugins.exits import exit_on_bad_input
from paec_control.errors import PaecError
from paec_control.models.generation import NEVER
from paec_control.models.prompts import as_built
from paec_control.store.manifest import check_version
from paec_control.text.normal_forms import normalise
from paec_control.types import ModelSpec

ARCHITECTURE = "paec_huggingface"
FORMAT_VERSION = 1
_UNSUPPORTED = ("print_alignment", "replace_unk", "retain_dropout", "score_reference")


@dataclass
class WrappedConfig(FairseqDataclass):
    format_version: int = field(default=FORMAT_VERSION, metadata={"help": "of this checkpoint"})
    spec: str = field(default="", metadata={"help": "the model and its languages, as JSON"})


def save_checkpoint(spec: ModelSpec, path: Path) -> None:
    # Escaped, as omegaconf would read "${" as an interpolation.
    text = json.dumps(dataclasses.asdict(spec)).replace("$", "\\u0024")
    model = {"_name": ARCHITECTURE, "format_version": FORMAT_VERSION, "spec": text}
    state = {
        "cfg": {"model": model, "task": {"_name": "translation"}},
        "model": {},
        "optimizer_history": [{"lr_scheduler_state": {}}],
        "extra_state": {},
    }
    torch.save(state, path)


class _Encoder(FairseqEncoder):
    """Its output is the decoder's run, which holds the encoded sources and follows the beams."""

    def __init__(self, host: Any, source: Renumbering) -> None:
        super().__init__(source.dictionary)
        self.host, self.renumbering = host, source
        self.watch_attention = False

    def content(self, src_tokens: Tensor) -> list[list[int]]:
        """The model's own ids, without padding or the end mark."""
        marks = self.dictionary.pad(), self.dictionary.eos()
        to_model = self.renumbering.to_model
        rows = src_tokens.cpu()
        return [to_model[row[(row != marks[0]) & (row != marks[1])]].tolist() for row in rows]

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None) -> dict[str, Any]:
        return {"run": self.host.start(self.content(src_tokens), self.watch_attention)}

    def reorder_encoder_out(self, encoder_out: dict[str, Any], new_order: Tensor) -> dict[str, Any]:
        encoder_out["run"].reorder(new_order.cpu())
        return encoder_out

    def max_positions(self) -> int:
        return self.host.max_source_length + 1


class _Decoder(FairseqIncrementalDecoder):
    def __init__(self, host: Any, target: Renumbering) -> None:
        super().__init__(target.dictionary)
        self.host, self.renumbering = host, target
        self.key_tap = torch.nn.Identity()
        """The retrieval keys pass through this, for a hook to read."""

    def forward(
        self, tokens: Tensor, encoder_out: dict[str, Any], incremental_state: object = None
    ) -> tuple[Tensor, None]:
        written = self.renumbering.tokens_to_model(tokens[:, 1:].cpu())
        logits, keys = self.host.predict(encoder_out["run"], written)
        rules = self.host.rules
        if rules.bans_words:
            logits = rules.restrict(rules.log_probs(logits), written, NEVER)
        self.key_tap(keys.to(tokens.device)[None])
        return self.renumbering.scores_to_fairseq(logits.to(tokens.device))[:, None], None

    def max_positions(self) -> int:
        return self.host.max_target_length + 1


@register_model(ARCHITECTURE, dataclass=WrappedConfig)
class WrappedModel(FairseqEncoderDecoderModel):
    """For generation only. The network runs on the CPU in float32, outside `parameters()`."""

    @classmethod
    def build_model(cls, cfg: WrappedConfig, task: Any) -> "WrappedModel":
        from paec_control.models.huggingface import (
            TransformersHost,  # native checkpoints need not wait
        )

        with exit_on_bad_input():
            check_version(Path("the checkpoint"), cfg.format_version, FORMAT_VERSION)
            spec = ModelSpec(**json.loads(cfg.spec))
            host = as_built(TransformersHost, spec)
            source = Renumbering(host.tokenizer.source_vocabulary, host.pad)
            target = Renumbering(host.tokenizer.target_vocabulary, host.pad)
            given = task.source_dictionary.symbols, task.target_dictionary.symbols
            if given != (source.dictionary.symbols, target.dictionary.symbols):
                raise PaecError(
                    f"the dictionaries in {task.cfg.data} are not those of {spec.name}; "
                    "make the data with paec prepare"
                )
        model = cls(_Encoder(host, source), _Decoder(host, target))
        model.host, model.spec = host, spec
        return model

    def prepare_for_inference_(self, cfg: Any) -> None:
        asked = [name for name in _UNSUPPORTED if cfg.generation[name]]
        asked += [name for name in ("fp16", "bf16") if cfg.common[name]]
        with exit_on_bad_input():
            if asked:
                flag = "--" + asked[0].replace("_", "-")
                raise PaecError(f"{flag} does not work with a wrapped Hugging Face model")
        super().prepare_for_inference_(cfg)


class WrappedPieces:
    """Stands in for `--bpe`, so that fairseq reads and prints plain text."""

    def __init__(self, model: WrappedModel) -> None:
        self._tokenizer = model.host.tokenizer

    def encode(self, text: str) -> str:
        return " ".join(self._tokenizer.split_source(normalise(text)))

    def decode(self, text: str) -> str:
        # --post-process may have joined the pieces already.
        return self._tokenizer.join(text.split(" ")) if "▁" in text else text
