"""Setting the `ok` threshold from reviewed translations."""

from typing import Any

from paec._engine import Engine
from paec._memories import Memory
from paec_control.errors import PaecError, is_finite_number
from paec_control.pipeline.risk.bound import CONFIDENCE, fewest_segments, threshold_for
from paec_control.pipeline.risk.calibration import (
    DRIFT_SIGNALS,
    Calibration,
    quantiles_of,
    save_calibration,
    signals_of,
)
from paec_control.pipeline.risk.labels import auc, chrfs_of
from paec_control.progress import counted, log, progress_bar
from paec_control.store.store import Store
from paec_control.types import Unit


def check_bound(max_error: float, bad_chrf: float) -> None:
    if not (is_finite_number(max_error) and 0 < max_error < 1):
        raise PaecError(
            f"the max error is a share between 0 and 1, such as 0.05, got {max_error!r}"
        )
    if not (is_finite_number(bad_chrf) and 0 < bad_chrf <= 100):
        raise PaecError(f"the bad chrF must be above 0 and at most 100, got {bad_chrf!r}")


def calibrate(
    engine: Engine, reviewed: Memory, *, max_error: float, bad_chrf: float, encoding: str
) -> dict[str, Any]:
    """Save a calibration for the engine's settings, and return what `--json` prints."""
    check_bound(max_error, bad_chrf)
    with engine.current():
        store, assessor = engine.store, engine.pipeline.assessor
        references = _new_segments(store, reviewed, encoding)
        _require_enough(len(references), max_error, reviewed)
        with progress_bar("Translating", len(references), "segments") as bar, assessor.quiet():
            translations = engine.translate(list(references), bar.update)
        bad = chrfs_of(translations, list(references.values())) < bad_chrf
        scored = [(t, t.features, b) for t, b in zip(translations, bad, strict=True) if t.features]
        # One with a finding is never ok, whatever its risk.
        eligible = [(t.risk, b) for t, _, b in scored if not any(p.findings for p in t.passages)]
        _require_enough(len(eligible), max_error, reviewed)
        threshold = threshold_for([r for r, _ in eligible], [b for _, b in eligible], max_error)
        passed = [is_bad for risk, is_bad in eligible if risk < threshold]
        signals = [signals_of(each.risk, features) for each, features, _ in scored]
        calibration = Calibration(
            settings=assessor.settings,
            threshold=threshold,
            max_error=float(max_error),
            bad_chrf=float(bad_chrf),
            reviewed=len(references),
            passed=len(passed),
            bad_passed=int(sum(passed)),
            memory=(store.manifest.segments, store.segments.last_id()),
            quantiles={name: quantiles_of([s[name] for s in signals]) for name in DRIFT_SIGNALS},
        )
        save_calibration(store.path, calibration)
    return {
        **calibration.summary(),
        "confidence": CONFIDENCE,
        "bad": int(bad.sum()),
        "auc": auc([each.risk for each in translations], bad),
    }


def _new_segments(store: Store, reviewed: Memory, encoding: str) -> dict[Unit, str]:
    """Each source once, with its last translation. The memory's own would flatter the bound."""
    deliveries = reviewed.deliveries(store.manifest.model.languages, encoding)
    given = {
        Unit(segment.source, segment.context, segment.plural): segment.target
        for delivery in deliveries
        for segment in delivery.segments
        if segment.source.strip() and segment.target.strip()
    }
    new = {
        unit: target for unit, target in given.items() if not store.segments.with_source(unit.text)
    }
    if known := len(given) - len(new):
        log.warning("Left out %s that the memory has", counted(known, "segment"))
    return new


def _require_enough(count: int, max_error: float, reviewed: Memory) -> None:
    if count < (fewest := fewest_segments(max_error)):
        raise PaecError(
            f"too few segments: a bound of {100 * max_error:g}% needs at least {fewest:,} that are "
            f"not in the memory and pass the checks, and found {count:,} in {reviewed}"
        )
