"""From a traced translation to plain data."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.store import Store
from paec_control.terminology.records import used_records
from paec_control.text.vocabulary import Tokenizer
from paec_control.types import Passage, TracedStep, Translation

Json = dict[str, Any]
END = "<end>"
_DIGITS = 4


def explain(
    store: Store,
    tokenizer: Tokenizer,
    pipeline: TextPipeline,
    source: str,
    translation: Translation,
) -> Json:
    """The memory's part in `translation`, which `pipeline` made with a trace.
    docs/paec-explain.md lists the keys."""
    explainer, model = _Explainer(store, tokenizer, pipeline), store.manifest.model
    passages = [explainer.passage(p) for p in translation.passages if p.source.strip()]
    return {
        **translation.record(source),
        "source_language": model.source_language,
        "target_language": model.target_language,
        "passages": passages,
    }


def verdict(result: Translation | Passage) -> Json:
    return {"status": result.status, "risk": result.risk, "reasons": list(result.reasons)}


class _Explainer:
    def __init__(self, store: Store, tokenizer: Tokenizer, pipeline: TextPipeline) -> None:
        self._segments, self._tokenizer = store.segments, tokenizer
        self._terms, self._glossary = pipeline.terms, pipeline.glossary
        self._vocabulary, self._extra_pieces = tokenizer.target_vocabulary, store.extra_pieces

    def passage(self, passage: Passage) -> Json:
        tokens = list(self._tokens(passage))
        weights: dict[int, float] = {} if passage.segment is None else {passage.segment: 1.0}
        examples = list(passage.traced.examples) if passage.traced and tokens else []
        weights |= dict.fromkeys(examples, 0.0)
        for token in tokens:
            for vote in token["votes"]:
                share = vote["share"] / len(tokens) if vote["agrees"] else 0.0
                weights[vote["segment"]] = weights.get(vote["segment"], 0.0) + share
        return {
            "source": passage.source,
            "translation": passage.text,
            **verdict(passage),
            "how": passage.how,
            "terms": self._used_terms(passage),
            "examples": examples,
            "tokens": tokens,
            "segments": [self._segment(*weighed) for weighed in _largest_first(weights)],
        }

    def _used_terms(self, passage: Passage) -> list[Json]:
        if passage.status == "failed":
            return []
        texts = passage.source, passage.text
        return used_records(self._segments, self._terms, self._glossary, *texts)

    def _tokens(self, passage: Passage) -> Iterator[Json]:
        if passage.traced and passage.status != "failed":
            tokens, texts = [*passage.traced.tokens, self._vocabulary.eos], [*passage.pieces, END]
            # The end has no step if the length limit came first.
            for token, text, step in zip(tokens, texts, passage.traced.steps, strict=False):
                yield self._token(token, text, step)

    def _token(self, token: int, text: str, step: TracedStep) -> Json:
        def spelled(other: int) -> str:
            return text.strip() if other == token else self._spelled(other)

        shares = defaultdict[tuple[int, int], float](float)
        for vote in step.votes:
            shares[vote.segment, vote.token] += vote.share
        votes = [
            {
                "segment": segment,
                "text": spelled(voted),
                "share": round(share, _DIGITS),
                "agrees": voted == token,
            }
            for (segment, voted), share in _largest_first(shares)
        ]
        return {
            "text": text,
            "end": token == self._vocabulary.eos,
            "action": "skip" if step.index is None else "search",
            "index": step.index,
            "k": step.k,
            "mix_weight": round(step.mix_weight, _DIGITS),
            "model_choice": spelled(step.model_choice),
            "changed": token != step.model_choice and any(vote["agrees"] for vote in votes),
            "votes": votes,
        }

    def _spelled(self, token: int) -> str:
        vocabulary = self._vocabulary
        if token >= len(vocabulary):
            return self._tokenizer.join([self._extra_pieces[token - len(vocabulary)]])
        if token in vocabulary.special:
            return END if token == vocabulary.eos else vocabulary.pieces[token]
        return self._tokenizer.join([vocabulary.pieces[token]])

    def _segment(self, number: int, weight: float) -> Json:
        """A segment that has been removed since it voted keeps only its id and weight."""
        segment = self._segments.find(number)
        return {
            "id": number,
            "weight": round(weight, _DIGITS),
            "source": segment and segment.source,
            "target": segment and segment.target,
            "context": segment and segment.context,
            "plural": segment and segment.plural,
            "date": segment and segment.date,
            "file": (segment and segment.origin) or None,
            "line": (segment and segment.line) or None,
        }


def _largest_first(shares: dict[Any, float]) -> list[tuple[Any, float]]:
    return sorted(shares.items(), key=lambda item: -item[1])
