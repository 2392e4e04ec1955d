"""Giving a translation, and each of its passages, a risk, a status and reasons."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from paec_control.pipeline.risk.calibration import (
    DRIFT_SIGNALS,
    Settings,
    calibrated_at,
    load_calibrations,
    signals_of,
)
from paec_control.pipeline.risk.features import Evidence, evidence_of
from paec_control.pipeline.risk.model import load_model
from paec_control.pipeline.word_index import FuzzyMatch, WordIndex
from paec_control.progress import log
from paec_control.store.store import Store
from paec_control.store.tensor_files import digest
from paec_control.text.terms import Glossary
from paec_control.types import Match, Passage, Status, Translation

_RECENT_SEGMENTS = 200  # in which a drift of the text is looked for
_DIGITS = 4
_KINDS = {"model": "a machine translation", "adapted": "an adapted match", "copied": "a copy"}


class Assessor:
    """`settings` are those of decoding. A calibration counts only if it was made with the same."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._decoding, self._warned = store, settings, set[str]()
        self._recent = {name: deque[float](maxlen=_RECENT_SEGMENTS) for name in DRIFT_SIGNALS}
        self._read_at: tuple[int, int] | None = None

    def load(self, index: WordIndex, glossary: Glossary) -> None:
        """Before the first use, and whenever the store has changed."""
        self._index, self._glossary, self._read_at = index, glossary, None
        self.refresh()

    def refresh(self) -> None:
        """Take in a calibration or a risk model that any process has saved."""
        store, now = self._store, calibrated_at(self._store.path)
        if now == self._read_at:
            return
        self._read_at = now
        self._model = load_model(store.path, store.manifest.segments)
        self.settings = self._decoding | {
            "model": store.manifest.key_space,
            "risk model": digest(self._model.weights)[:16],
        }
        known = load_calibrations(store.path)
        self.calibration = next((each for each in known if each.settings == self.settings), None)
        self._mismatch = [
            name
            for name, value in self.settings.items()
            if known and not self.calibration and known[-1].settings.get(name) != value
        ]

    def assess(self, source: str, translation: Translation) -> Translation:
        """`translation` has its passages, with their findings."""
        passages, match = translation.passages, self._index.nearest(source)
        status, risk, reasons, evidence = self._verdict(passages, match)
        if evidence:
            for name, value in signals_of(risk, evidence.features).items():
                self._recent[name].append(value)
        verdicts = [(status, risk, reasons, evidence)]
        if len(passages) != 1:
            verdicts = [self._verdict([p], self._index.nearest(p.source)) for p in passages]
        if translation.exact and (stored := self._store.segments.find(passages[0].segment or 0)):
            match = FuzzyMatch(passages[0].segment or 0, stored, 100)  # of its context
        return translation._replace(
            passages=tuple(
                passage._replace(status=own[0], risk=own[1], reasons=own[2])
                for passage, own in zip(passages, verdicts, strict=True)
            ),
            status=status,
            risk=risk,
            reasons=reasons,
            match=match and Match(match.segment.source, match.segment.target, match.percent),
            features=evidence.features if evidence else None,
        )

    def drift(self) -> list[str]:
        """Why the calibration may not hold for what has been translated."""
        return list(self._drifts().values())

    def warn_of_drift(self) -> None:
        """Once for each kind."""
        for kind, reason in self._drifts().items():
            if kind not in self._warned:
                self._warned.add(kind)
                log.warning("The calibration may not hold: %s. Run paec calibrate again", reason)

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """While a new calibration is made, the drift from the old one is no news."""
        self._warned.update(("settings", "store", "text"))
        try:
            yield
        finally:
            self._warned.clear()
            for recent in self._recent.values():
                recent.clear()

    def _drifts(self) -> dict[str, str]:
        if self.calibration:
            signals = {name: list(values) for name, values in self._recent.items()}
            found = {
                "store": self.calibration.store_drift(self._store),
                "text": self.calibration.text_drift(signals),
            }
            return {kind: reason for kind, reason in found.items() if reason}
        if names := ", ".join(self._mismatch):
            return {"settings": f"it was made with other settings ({names}), so it is not used"}
        return {}

    def _verdict(
        self, passages: Sequence[Passage], match: FuzzyMatch | None
    ) -> tuple[Status, float, tuple[str, ...], Evidence | None]:
        """There is evidence only for a machine translation that has not failed."""
        findings = [finding for passage in passages for finding in passage.findings]
        reasons = [finding.reason for finding in sorted(findings, key=lambda f: not f.fatal)]
        if any(finding.fatal for finding in findings):
            return "failed", 1.0, tuple(dict.fromkeys(reasons)), None
        if not findings and all(map(_needs_no_review, passages)):
            return "ok", 0.0, (), None
        evidence = evidence_of(passages, match, self._index, self._glossary)
        risk = round(self._model.risk(evidence.features), _DIGITS)
        if self.calibration and risk < self.calibration.threshold and not findings:
            return "ok", risk, (), evidence
        reasons += evidence.doubts
        if not reasons and self.calibration:
            reasons = [f"its risk is not below {self.calibration.threshold:.3g}, the threshold"]
        elif not reasons:
            kind = next((p.how for p in passages if not _needs_no_review(p)), "model")
            reasons = [f"it is {_KINDS[kind]}, and no calibration covers it"]
        return "review", risk, tuple(dict.fromkeys(reasons)), evidence


def _needs_no_review(passage: Passage) -> bool:
    """A person's translation, or a copy of what has no letters."""
    is_copy = passage.how == "copied" and not any(map(str.isalpha, passage.source))
    return passage.how == "exact" or is_copy
