"""Fitting the risk model on the memory itself, by translating segments that are held out of it."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from paec_control.decoding.controller import Controller
from paec_control.models.host import Host
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.pipeline.risk.features import SMALL_MEMORY
from paec_control.pipeline.risk.labels import BAD_CHRF, chrfs_of
from paec_control.pipeline.risk.model import FILE, save_model, shipped_model
from paec_control.pipeline.word_index import WordIndex
from paec_control.progress import log, progress_bar
from paec_control.store.holdout import held_out
from paec_control.store.store import Store
from paec_control.types import Unit

_MOST_SEGMENTS, _MOST_CHARACTERS, _FEWEST_SEGMENTS = 500, 30_000, 50
_STIFFNESS = 20.0
"""How hard the weights are drawn to the shipped ones, in segments."""


def fit_risk(store: Store, host: Host, controller_of: Callable[[Path], Controller]) -> None:
    """Save the store's own model. `controller_of` gives a store's default controller."""
    WordIndex(store)  # made now, so that the first translation need not wait for it
    size = store.manifest.segments
    sample = [segment for _, segment in store.segments.sample(min(_MOST_SEGMENTS, size // 10))]
    # Binarised data has no plain text that the model is sure to read.
    if size < SMALL_MEMORY or any(segment.source_pieces for segment in sample):
        log.info("There is too little plain text to fit risk on, so the shipped model serves")
        (store.path / FILE).unlink(missing_ok=True)
        return
    mean_length = sum(len(segment.source) for segment in sample) / len(sample)
    count = min(max(int(_MOST_CHARACTERS / mean_length), _FEWEST_SEGMENTS), len(sample))
    with held_out(store, count) as (path, test), closing(Store.open(path)) as view:
        view.device = store.device
        pipeline = TextPipeline(view, host, controller_of(path))
        with progress_bar("Fitting risk", len(test), "segments") as bar:
            found = pipeline.translate_units([Unit(each.source) for each in test], bar.update)
    chrfs = chrfs_of(found, [segment.target for segment in test])
    scored = [(t.features, chrf) for t, chrf in zip(found, chrfs, strict=True) if t.features]
    model = shipped_model(size)
    if len(scored) >= _FEWEST_SEGMENTS:
        model = model.refitted([f for f, _ in scored], [chrf for _, chrf in scored], _STIFFNESS)
    bad = sum(int(chrf < BAD_CHRF) for _, chrf in scored)
    save_model(store.path, model, {"segments": len(scored), "bad": bad})
