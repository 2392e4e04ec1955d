"""Train the weights of `auto` that ship with PAEC, on several stores and new text for each.

    python benchmarks/paec_shipped_auto.py WORK --dev STORE DEV... [--dev ...] --foreign SRC REF

DEV is as for `paec train --dev`. The foreign text, such as news, is read against each store of its
language pair, and teaches `auto` to leave it alone. Each store's steps are kept in WORK.
"""

import argparse
from contextlib import closing
from pathlib import Path

from paec_release import pairs_of
from paec_stores import lines_of

from paec._hosts import host_of
from paec_control.controllers.auto.fit import collector_for, gather_steps, train
from paec_control.controllers.auto.networks import SHIPPED, Networks, unit_of_shard
from paec_control.controllers.auto.steps import TrainingSteps
from paec_control.controllers.examples import examples_from, first_tokens, teacher_forced
from paec_control.store.store import Store
from paec_control.store.tensor_files import cached, save
from paec_control.types import Segment

BARE_SHARE, RATE, EPOCHS = 0.35, 0.01, 10


def segments_of(files: list[Path]) -> list[Segment]:
    pairs = pairs_of(files[0]) if len(files) == 1 else zip(*map(lines_of, files), strict=True)
    return [Segment(*pair) for pair in pairs]


def steps_of(path: Path, dev: list[Path], foreign: list[Path], tokens: int) -> TrainingSteps:
    with closing(Store.open(path)) as store:
        host = host_of(store)
        unit = unit_of_shard(store.shard)
        collector = collector_for(store, host, unit)
        examples = first_tokens(examples_from(store, host, segments_of(dev), tokens), tokens)
        parts = list(gather_steps(store, host, collector, examples, BARE_SHARE))
        if foreign[1].suffix == f".{store.manifest.model.target_language}":
            others = segments_of(foreign)[len(examples) :]  # each store gets other sentences
            examples = first_tokens(examples_from(store, host, others, tokens), tokens // 4)
            for batch in teacher_forced(host, examples):
                parts += [each.as_foreign() for each in collector.in_domain(batch, BARE_SHARE)]
        return TrainingSteps.join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--dev", type=Path, nargs="+", action="append", required=True)
    parser.add_argument("--foreign", type=Path, nargs=2, required=True)
    parser.add_argument("--tokens", type=int, default=12_000, help="of each dev set")
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    parts = []
    for store, *dev in arguments.dev:
        inputs = store, dev, arguments.foreign, arguments.tokens
        path = arguments.work / f"{store.name}.safetensors"
        columns = cached(path, str(inputs), lambda inputs=inputs: steps_of(*inputs)._asdict())
        parts.append(TrainingSteps(**columns))
    networks, steps = Networks(), TrainingSteps.join(parts)
    train(networks, steps, RATE, EPOCHS)
    save(arguments.output, networks.state_dict(), {"steps": len(steps.truth)})


if __name__ == "__main__":
    main()
