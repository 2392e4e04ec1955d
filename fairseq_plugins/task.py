"""`--task knn_translation`: fairseq's translation task, with a store."""

# ruff: noqa: UP045

import copy
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, Optional

from fairseq.search import BeamSearch
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from omegaconf import II

from fairseq_plugins.dictionaries import vocabulary_of
from fairseq_plugins.exits import exit_on_bad_input
from fairseq_plugins.generator import (
    RetrievalEnsemble,
    RetrievalGenerator,
    RetrievalGeneratorWithAlignment,
)
from fairseq_plugins.review import Ranked, Reviewer
from fairseq_plugins.tokenizer import FairseqTokenizer
from fairseq_plugins.wrapped import WrappedModel, WrappedPieces
from paec_control.controllers.registry import make_controller
from paec_control.decoding.controller import NoRetrieval
from paec_control.decoding.retrieval import Retrieval
from paec_control.devices import CPU
from paec_control.errors import PaecError
from paec_control.languages import base_language
from paec_control.models.fingerprint import fingerprint
from paec_control.models.host import ModelView
from paec_control.store.input_files import require_safe_output
from paec_control.store.manifest import MODEL_FILES
from paec_control.store.store import Store
from paec_control.text.vocabulary import Tokenizer, Vocabulary
from paec_control.types import ModelSpec

_REFUSED = {
    "score_reference": "it scores without searching, so the store would be skipped",
    "print_step": "it is for iterative refinement",
    "retain_iter_history": "it is for iterative refinement",
    "iter_decode_force_max_iter": "it is for iterative refinement",
    "iter_decode_with_external_reranker": "it is for iterative refinement",
}
_RETRY_BEAM = 8


def _flag(text: str) -> Any:
    return field(default=None, metadata={"help": text})


# fairseq and its omegaconf do not understand "X | None".
@dataclass
class KnnTranslationConfig(TranslationConfig):
    knn_store: Optional[str] = _flag("the store that paec build made")
    knn_controller: Optional[str] = _flag("a built-in controller, or module:Class")
    knn_k: Optional[int] = _flag("neighbours (default: fitted)")
    knn_lambda: Optional[float] = _flag("their weight, 0 to 1 (default: fitted)")
    knn_temperature: Optional[float] = _flag("of distances (default: fitted)")
    knn_index: Optional[str] = _flag("exact, hnsw or ivfpq (default: the store's)")
    knn_latency_budget: Optional[float] = _flag("milliseconds for a decoding step")
    knn_memory_budget: Optional[float] = _flag("gigabytes")
    knn_report: Optional[str] = _flag("a file for each sentence's status, risk and reasons")
    knn_checkpoint: Optional[str] = II("common_eval.path")


@register_task("knn_translation", dataclass=KnnTranslationConfig)
class KnnTranslationTask(TranslationTask):
    """Translate with retrieval from a PAEC store. For generation only."""

    def __init__(self, cfg: KnnTranslationConfig, src_dict: Any, tgt_dict: Any) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self._vocabularies = vocabulary_of(src_dict), vocabulary_of(tgt_dict)
        self._wrapped: WrappedModel | None = None
        with exit_on_bad_input():
            if not cfg.knn_store:
                raise PaecError("--task knn_translation needs --knn-store")
            if cfg.eval_bleu:
                raise PaecError("--eval-bleu is for training, which --task knn_translation is not")
            self.store = Store.open(Path(cfg.knn_store))
            self.controller = make_controller(
                self.store.path,
                cfg.knn_controller,
                k=cfg.knn_k,
                mix_weight=cfg.knn_lambda,
                temperature=cfg.knn_temperature,
                index=cfg.knn_index,
                latency_budget=cfg.knn_latency_budget,
                memory_budget=cfg.knn_memory_budget,
            )
            if self.controller.uses_memory:
                self.store.require_keys("fairseq-generate")
            self._check_languages()
            self._report = Path(cfg.knn_report) if cfg.knn_report else None
            if self._report:
                _check_report(self._report, self.store.path)

    def build_generator(self, models: list[Any], args: Any, **options: Any) -> Any:
        uses_memory = self.controller.uses_memory
        extra_pieces = self.store.extra_pieces if uses_memory else []
        with exit_on_bad_input():
            _check_options(args, bool(extra_pieces))
            keyed = self._keyed_model(models)
            self.store.device = next((weight.device for weight in keyed.parameters()), CPU)
            view = self._view_of(keyed)
            retrieval = Retrieval(self.store, self.controller, view)
            self._reviewer = Reviewer(self.store, view, self._report)
        self._wrapped = keyed if isinstance(keyed, WrappedModel) else None

        # Output can be printed with the extra pieces, but references and constraints,
        # which are looked up in `indices`, still read them as unknown.
        size = len(self._vocabularies[1])
        if len(self.tgt_dict) == size:
            self.tgt_dict.symbols += extra_pieces
            self.tgt_dict.count += [1] * len(extra_pieces)

        def generator(settings: Any, retrieval: Retrieval, uses_memory: bool) -> Any:
            ensemble = RetrievalEnsemble(
                models,
                keyed,
                self.store.manifest.model.key_layer,
                view.tokenizer.target_vocabulary,
                lambda sources, beam, scores: retrieval.step(sources, beam, scores=scores),
            )
            extra = dict(options.get("extra_gen_cls_kwargs") or {}, ensemble=ensemble)
            extra |= {
                "vocabulary_size": size + len(extra_pieces) * uses_memory,
                "patient": uses_memory,
            }
            kind = RetrievalGenerator
            if alignment := getattr(settings, "print_alignment", None):
                kind, extra["print_alignment"] = RetrievalGeneratorWithAlignment, alignment
            own = options | {"seq_gen_cls": kind, "extra_gen_cls_kwargs": extra}
            return TranslationTask.build_generator(self, models, settings, **own)

        main, self._retries = generator(args, retrieval, uses_memory), []
        if uses_memory and isinstance(main.search, BeamSearch):
            wider = copy.deepcopy(args)
            wider.beam = max(_RETRY_BEAM, main.beam_size)
            alone = Retrieval(self.store, NoRetrieval(self.controller.settings), view)
            if wider.beam > main.beam_size:
                self._retries.append(generator(wider, retrieval, uses_memory=True))
            self._retries.append(generator(wider, alone, uses_memory=False))
        return main

    def build_bpe(self, args: Any) -> Any:
        bpe = super().build_bpe(args)
        return WrappedPieces(self._wrapped) if bpe is None and self._wrapped else bpe

    def inference_step(
        self,
        generator: Any,
        models: Any,
        sample: dict[str, Any],
        prefix_tokens: Any = None,
        constraints: Any = None,
    ) -> list[Ranked]:
        """A sentence whose hypotheses all fail the checks is decoded again with a wider beam, then
        without the memory. With no memory at all, the output stays that of stock fairseq."""
        inputs = sample["net_input"]

        def search(used: Any, rows: list[int]) -> tuple[list[Ranked], RetrievalEnsemble]:
            own, prefixes = sample, prefix_tokens
            if used is not generator:
                own = {"net_input": {name: value[rows] for name, value in inputs.items()}}
                prefixes = None if prefix_tokens is None else prefix_tokens[rows]
            step = TranslationTask.inference_step
            return step(self, used, models, own, prefixes, constraints), used.model

        with exit_on_bad_input():
            return self._reviewer.review(
                [functools.partial(search, used) for used in (generator, *self._retries)],
                size=len(inputs["src_tokens"]),
                ids=sample["id"].tolist() if "id" in sample else None,
                reorders=self.controller.uses_memory,
            )

    def train_step(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise SystemExit(
            "paec: error: --task knn_translation only generates; use --task translation"
        )

    valid_step = train_step

    def _check_languages(self) -> None:
        """One model may serve several pairs, so the fingerprint cannot tell."""
        model = self.store.manifest.model
        built = model.source_language, model.target_language
        asked = self.cfg.source_lang, self.cfg.target_lang
        if [*map(base_language, built)] != [*map(base_language, asked)]:
            raise PaecError(
                f"{self.store.path} translates {' to '.join(built)}, "
                f"but the data is {' to '.join(asked)}"
            )

    def _view_of(self, keyed: Any) -> ModelView:
        if isinstance(keyed, WrappedModel):
            return keyed.host
        return _NativeView(self.store, self._vocabularies, keyed)

    def _keyed_model(self, models: list[Any]) -> Any:
        """The member of the ensemble that made the store's keys."""
        manifest = self.store.manifest
        for model in models:
            if isinstance(model, WrappedModel):
                name, found = model.spec.name, model.host.fingerprint
                model.host.key_layer = manifest.model.key_layer
            else:
                name = self.cfg.knn_checkpoint or "this checkpoint"
                found = fingerprint(model, *self._vocabularies)
            if found == manifest.fingerprint:
                break
        manifest.require_model(self.store.path, name, found)
        if isinstance(model, WrappedModel) and _task_of(model.spec) != _task_of(manifest.model):
            raise PaecError(
                f"{self.cfg.knn_checkpoint} has other languages or another --prefix than "
                f"{self.store.path}; make it with paec prepare"
            )
        return model


class _NativeView:
    def __init__(
        self, store: Store, vocabularies: tuple[Vocabulary, Vocabulary], model: Any
    ) -> None:
        spec, folder = store.manifest.model, store.path / MODEL_FILES
        self.tokenizer: Tokenizer = FairseqTokenizer(spec, folder, *vocabularies)
        self.target_embeddings = model.decoder.embed_tokens.weight


def _task_of(spec: ModelSpec) -> tuple[object, ...]:
    return base_language(spec.source_language), base_language(spec.target_language), spec.options


def _check_report(report: Path, store: Path) -> None:
    require_safe_output(report, store)
    if not report.resolve().parent.is_dir() or report.is_dir():
        raise PaecError(f"cannot write {report}: it is a folder, or its folder is missing")
    if report.is_file() and report.stat().st_size:
        with report.open("rb") as file:
            if not file.readline(16).startswith(b'{"id": '):
                raise PaecError(
                    f"{report} exists and is not an earlier report; choose another name"
                )


def _check_options(args: Any, has_extra_pieces: bool) -> None:
    for name, reason in _REFUSED.items():
        if getattr(args, name, None):
            raise PaecError(f"--{name.replace('_', '-')} does not work with retrieval: {reason}")
    if getattr(args, "iter_decode_with_beam", 1) > 1:
        raise PaecError("--iter-decode-with-beam does not work with retrieval; use --beam")
    if has_extra_pieces and getattr(args, "lm_path", None):
        raise PaecError(
            "--lm-path does not work with this store: it holds pieces that the dictionary lacks"
        )
