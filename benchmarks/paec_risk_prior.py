"""Makes the shipped risk models, paec_control/pipeline/risk/shipped.json.

    python benchmarks/paec_risk_prior.py STORE...

Segments held out of each store's memory are translated with `auto`, for the model of large
memories, and with `none`, for that of small ones. No dev or test text is read.
"""

import argparse
import json
from contextlib import closing
from pathlib import Path

import numpy as np

from paec._hosts import host_of
from paec_control.controllers.registry import make_controller
from paec_control.pipeline import risk
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.pipeline.risk.features import MEMORY_FEATURES
from paec_control.pipeline.risk.labels import BAD_CHRF, auc, chrfs_of
from paec_control.pipeline.risk.model import RiskModel
from paec_control.store.holdout import held_out
from paec_control.store.store import Store
from paec_control.types import Unit

STIFFNESS = 3.0
MODELS = {"large": ("auto", set()), "small": ("none", MEMORY_FEATURES)}


def labelled(path, characters):
    """For each model, the features and the chrF of each held-out machine translation."""
    with closing(Store.open(path)) as store:
        host, sample = host_of(store), store.segments.sample(500)
        length = sum(len(segment.source) for _, segment in sample) / len(sample)
        count = min(int(characters / length), store.manifest.segments // 8)
        with held_out(store, count) as (folder, test), closing(Store.open(folder)) as view:
            for name, (controller, _) in MODELS.items():
                pipeline = TextPipeline(view, host, make_controller(folder, controller))
                found = pipeline.translate_units([Unit(segment.source) for segment in test])
                chrfs = chrfs_of(found, [segment.target for segment in test])
                rows = [(t.features, c) for t, c in zip(found, chrfs, strict=True) if t.features]
                yield name, rows


def fitted(rows, left_out):
    zeros = {name: 0.0 for name in [*rows[0][0], "bias"] if name not in left_out}
    return RiskModel(zeros).refitted([f for f, _ in rows], [chrf for _, chrf in rows], STIFFNESS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="+", type=Path)
    parser.add_argument("--characters", type=int, default=30_000, help="of source, for each store")
    arguments = parser.parse_args()
    data = {path: dict(labelled(path, arguments.characters)) for path in arguments.stores}
    shipped = {}
    for name, (_, left_out) in MODELS.items():
        shipped[name] = fitted([r for own in data.values() for r in own[name]], left_out).weights
        for path, own in data.items():
            if others := [r for p, rows in data.items() if p != path for r in rows[name]]:
                model = fitted(others, left_out)
                risks = [model.risk(features) for features, _ in own[name]]
                bad = np.array([chrf < BAD_CHRF for _, chrf in own[name]])
                print(f"{name}, {path.name}: {bad.sum()} of {len(bad)} bad", end="; ")
                print(f"AUC {auc(risks, bad):.3f} when fitted on the others")
    Path(risk.__file__).with_name("shipped.json").write_text(json.dumps(shipped, indent=2) + "\n")


if __name__ == "__main__":
    main()
