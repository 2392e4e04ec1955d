"""The checks and the risk, in fairseq's commands: choosing among hypotheses, and the report."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fairseq_plugins.generator import RetrievalEnsemble
from paec_control.models.host import ModelView
from paec_control.pipeline.checks import Job, findings_of
from paec_control.pipeline.hypotheses import Hypothesis
from paec_control.pipeline.risk.assessor import Assessor
from paec_control.pipeline.word_index import WordIndex
from paec_control.store.store import Store
from paec_control.text.normal_forms import skeleton
from paec_control.text.oov.restoration import restore
from paec_control.text.oov.splitter import STAND_IN
from paec_control.text.terms import Glossary
from paec_control.text.vocabulary import speller
from paec_control.types import Finding, Passage, Translation, Unit

Ranked = list[dict[str, Any]]
"""fairseq's hypotheses of one sentence, the best first."""
Search = Callable[[list[int]], tuple[list[Ranked], RetrievalEnsemble]]
"""Decodes those rows of the batch, and gives the ensemble that recorded it."""

_UNKNOWN = Finding("unknown", "it has a character that the model's vocabulary lacks")


class Reviewer:
    """`report` is a file for one line of JSON a sentence."""

    def __init__(self, store: Store, model: ModelView, report: Path | None) -> None:
        languages, tokenizer = store.manifest.model.languages, model.tokenizer
        self._job = Job(languages, Glossary((), *languages), repairs_fuzzy_matches=False)
        self._index, self._report, self._seen = WordIndex(store), report, 0
        # No calibration has these settings: it is made with the text layer, which fairseq lacks.
        self._assessor = Assessor(store, {"command": "fairseq"})
        self._assessor.load(self._index, self._job.glossary)
        self._source_pieces = tokenizer.source_vocabulary.printable()
        self._spell_source = speller(tokenizer, self._source_pieces)
        self._tokenizer, self._spellings = tokenizer, store.segments.spellings()
        self._pieces = tokenizer.target_vocabulary.printable(store.extra_pieces)
        self._pieces[tokenizer.target_vocabulary.unk] = STAND_IN
        self._spell = speller(tokenizer, self._pieces)
        if report:
            report.write_bytes(b"")

    def review(
        self, searches: Sequence[Search], size: int, ids: Sequence[int] | None, reorders: bool
    ) -> list[Ranked]:
        """Decode a batch of `size` sentences, each later search only those that still fail.

        Args:
            ids: as fairseq prints them. Without them, sentences count in the order they come.
            reorders: the best hypothesis that passes the checks is moved to the front.
        """
        chosen: dict[int, tuple[Ranked, Hypothesis]] = {}
        pending = list(range(size))
        for search in searches:
            found, ensemble = search(pending)
            for place, (row, ranked) in enumerate(zip(pending, found, strict=True)):
                for rank, entry in enumerate(ranked if reorders else ranked[:1]):
                    hypothesis = self._checked(ensemble, place, entry)
                    if row not in chosen or not hypothesis.has_failed:
                        chosen[row] = [entry, *ranked[:rank], *ranked[rank + 1 :]], hypothesis
                    if not hypothesis.has_failed:
                        break
            if not (
                pending := [row for row in pending if row in chosen and chosen[row][1].has_failed]
            ):
                break
        numbers = ids or range(self._seen, self._seen + size)
        self._seen += size
        self._write([(numbers[row], hypothesis) for row, (_, hypothesis) in chosen.items()])
        return [chosen[row][0] if row in chosen else [] for row in range(size)]

    def _checked(
        self, ensemble: RetrievalEnsemble, place: int, entry: dict[str, Any]
    ) -> Hypothesis:
        tokens, ids = ensemble.model_tokens(entry["tokens"][:-1]), ensemble.sources[place]
        source, text = self._spell_source(ids), self._spell(tokens)
        hypothesis = Hypothesis(Unit(source), source, text.replace(STAND_IN, ""), "model")
        hypothesis.pieces = [piece for token in ids if (piece := self._source_pieces[token])]
        hypothesis.follows_memory = ensemble.uses_memory
        hypothesis.confidence = ensemble.scores.confidence(place, tokens, self._spell)
        if nearest := self._index.nearest(source):
            hypothesis.fuzzy_match = nearest.id, nearest.segment
        hypothesis.findings = findings_of(hypothesis, self._job) + self._misspelt(tokens, text)
        hypothesis.text = text.replace(STAND_IN, "<unk>")
        return hypothesis

    def _misspelt(self, tokens: list[int], text: str) -> list[Finding]:
        """fairseq prints tokens, so a letter that the vocabulary lacks cannot be put right."""
        pieces = [piece for token in tokens if (piece := self._pieces[token])]
        right = restore((), pieces, self._tokenizer, self._spellings, self._job.languages[1])
        printed = {skeleton(word) for word in text.replace(STAND_IN, "").split()}
        if word := next((w for w in right.split() if skeleton(w) not in printed), None):
            return [Finding("letter", f"it cannot spell “{word}”", fatal=True)]
        return [_UNKNOWN] * (STAND_IN in text)

    def _write(self, hypotheses: list[tuple[int, Hypothesis]]) -> None:
        """fairseq's log goes to stdout, which must keep its format, so warnings go to stderr."""
        lines = []
        for number, each in hypotheses:
            if each.has_failed:
                reason = next(finding.reason for finding in each.findings if finding.fatal)
                print(f"paec: sentence {number} failed: {reason}", file=sys.stderr)
            if self._report:
                passage = Passage(
                    each.source,
                    each.text,
                    "model",
                    confidence=each.confidence,
                    findings=tuple(each.findings),
                )
                assessed = self._assessor.assess(
                    each.source, Translation(each.text, passages=(passage,))
                )
                record = {"id": number, **assessed.record(each.source)}
                lines.append(json.dumps(record, ensure_ascii=False) + "\n")
        if self._report:
            with self._report.open("a", encoding="utf-8") as file:
                file.writelines(lines)
