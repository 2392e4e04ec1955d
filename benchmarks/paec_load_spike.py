"""BLEU, latency and searching while another process takes more and more of the core, and lets go.

    python benchmarks/paec_load_spike.py STORE SOURCE REFERENCE PLOT.png

For Linux. Every phase translates the same lines, one at a time. The latency budget is a multiple
of a step of `none` on the quiet core.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import sacrebleu
import torch
from matplotlib.figure import Figure
from paec_stores import lines_of

from paec._hosts import host_of
from paec_control.controllers.registry import make_controller
from paec_control.decoding.gauges import MeasuredGauge
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.store import Store

PHASES = (0, 0.3, 1, 0)  # the share of the time that the other process wants
BUSY = """
import sys, time
while True:
    end = time.process_time() + 0.002 * float(sys.argv[1])
    while time.process_time() < end: pass
    if float(sys.argv[1]) < 1: time.sleep(0.002 * (1 - float(sys.argv[1])))
"""


class Stopwatch(MeasuredGauge):
    def __init__(self, budget: float | None) -> None:
        super().__init__(budget, None)
        self.milliseconds: list[float] = []

    def advance(self, searched: float) -> None:
        if self._last_step is not None:
            self.milliseconds.append(1000 * (time.perf_counter() - self._last_step))
        super().advance(searched)


@contextmanager
def competing(share: float) -> Iterator[None]:
    rival = subprocess.Popen([sys.executable, "-c", BUSY, str(share)]) if share else None
    try:
        yield
    finally:
        if rival:
            rival.kill()
            rival.wait()


def draw(results: dict[str, list], budget: float, path: Path) -> None:
    figure = Figure(figsize=(10, 3), layout="constrained")
    titles = ("BLEU", "A step's p99, ms", "A step's mean, ms", "Steps that search, %")
    for column, axes in enumerate(figure.subplots(1, len(titles))):
        for (name, rows), marker in zip(results.items(), "xs^o", strict=True):
            axes.plot([row[column] for row in rows], marker=marker, label=name)
        if titles[column].endswith("ms"):
            axes.axhline(budget, color="grey", linestyle=":", label="budget")
            legend = axes.get_legend_handles_labels()
        if column:
            axes.set_ylim(bottom=0)
        axes.set_title(titles[column], fontsize=10)
        axes.set_xticks(range(len(PHASES)), ["quiet", "load", "spike", "quiet"])
    figure.legend(*legend, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("test", type=Path, nargs=2)
    parser.add_argument("plot", type=Path)
    parser.add_argument("--lines", type=int, default=24)
    parser.add_argument("--headroom", type=float, default=1.8)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    pairs = [p for p in zip(*map(lines_of, arguments.test), strict=True) if len(p[0].split()) <= 30]
    sources, references = zip(
        *pairs[:: len(pairs) // arguments.lines][: arguments.lines], strict=True
    )
    store = Store.open(arguments.store)
    host = host_of(store)

    def system(name: str, budget: float | None) -> tuple[TextPipeline, Stopwatch]:
        gauge, controller = Stopwatch(budget), make_controller(store.path, name)
        pipeline = TextPipeline(store, host, controller, 1, 1, exact_matches=False, gauge=gauge)
        pipeline.translate(sources[:1])
        return pipeline, gauge

    plain, _ = system("none", None)
    plain.translate(sources[:8])
    budget = arguments.headroom * 1000 * plain.statistics.decode_seconds / plain.statistics.tokens
    systems = {"vanilla, no budget": system("vanilla", None)}
    systems |= {name: system(name, budget) for name in ("vanilla", "paec", "auto")}
    results = defaultdict(list)
    print(f"Budget: {budget:.1f} ms\n| Load | System | BLEU | p99 | Mean | Searched, % |")
    for share in PHASES:
        with competing(share):
            for name, (pipeline, gauge) in systems.items():
                counts = pipeline.statistics.searches
                counts.steps = counts.searched = 0
                gauge.milliseconds.clear()
                bleu = sacrebleu.corpus_bleu(pipeline.translate(sources), [references], force=True)
                times, searched = gauge.milliseconds, 100 * counts.searched / counts.steps
                results[name].append(
                    row := (bleu.score, np.percentile(times, 99), np.mean(times), searched)
                )
                print(
                    f"| {share} | {name} | {' | '.join(f'{value:.1f}' for value in row)} |",
                    flush=True,
                )
    draw(results, budget, arguments.plot)


if __name__ == "__main__":
    main()
