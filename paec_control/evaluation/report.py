"""The paper's evaluation, as one self-contained HTML page."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from sacrebleu.metrics import CHRF

from paec_control.controllers.paper.certificate import correlation
from paec_control.controllers.paper.sensors.state import FAILURE
from paec_control.controllers.paper.verdict import findings, verdict
from paec_control.evaluation import energy_statistics, plots
from paec_control.evaluation.comparison import Result
from paec_control.evaluation.energies import EnergyMeter
from paec_control.progress import log
from paec_control.store.store import Store
from paec_control.types import Segment

_EXAMPLES = 2  # at each extreme


class Report:
    """Making one adds V, the failure rate and the correlations with chrF to each result's scores.

    `results` must have been traced. Lines with an empty source are left out.
    """

    def __init__(
        self,
        store: Store,
        meter: EnergyMeter,
        test: Sequence[Segment],
        results: Mapping[str, Result],
    ) -> None:
        log.info("Measuring V")
        self._store, self._results, self._meter = store, results, meter
        self._lines = [number for number, pair in enumerate(test) if pair.source.strip()]
        self._test, sources = test, [test[line].source for line in self._lines]
        self._energies: dict[str, np.ndarray] = {}
        chrf = CHRF()
        for name, result in results.items():
            outputs, traces = self._kept(result.hypotheses), self._kept(result.traces)
            self._energies[name] = energies = self._meter.at_end(sources, outputs, traces)
            pairs = zip(outputs, self._kept(test), strict=True)
            scores = [chrf.sentence_score(output, [pair.target]).score for output, pair in pairs]
            result.scores["mean_energy"] = float(energies.mean())
            result.scores["failure_rate"] = 100 * float((energies > FAILURE).mean())
            result.scores["energy_chrf_correlation"] = correlation(energies, scores)
            risks = self._kept(result.risks.tolist())
            result.scores["risk_chrf_correlation"] = correlation(risks, scores)
        self._start = self._meter.at_start(sources, self._kept(next(iter(results.values())).traces))

    def html(self, title: str, settings: str, certificate: dict[str, Any] | None) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        failures = {name: energies > FAILURE for name, energies in self._energies.items()}
        return environment.get_template("report.html").render(
            title=title,
            settings=settings,
            manifest=self._store.manifest,
            lines=len(self._lines),
            scores={name: result.scores for name, result in self._results.items()},
            tests={
                (a, b): energy_statistics.mcnemar(failures[a], failures[b])
                for a, b in itertools.combinations(failures, 2)
            },
            coverage=plots.coverage_plot({n: (r.risks, r.bad) for n, r in self._results.items()}),
            strata=self._strata(),
            examples=self._examples(),
            verdict=certificate and verdict(certificate),
            findings=certificate and findings(certificate),
        )

    def _kept(self, values: Sequence[Any]) -> list[Any]:
        return [values[line] for line in self._lines]

    def _strata(self) -> dict[str, dict[str, Any]]:
        names, energies = list(self._energies), np.stack(list(self._energies.values()))
        return {
            title: {
                "lines": int(chosen.sum()),
                "start": self._start.energy[chosen].mean(),
                "ends": dict(zip(names, energies[:, chosen], strict=True)),
                "plot": plots.rank_plot(names, energy_statistics.rank_shares(energies[:, chosen])),
            }
            for title, chosen in energy_statistics.strata(self._start).items()
            if chosen.any()
        }

    def _examples(self) -> list[dict[str, Any]]:
        """The lines on which `paec`, or else the last system, is furthest below and above the
        first in V. Only those that every system decoded in one piece can be drawn."""
        names, results = list(self._results), self._results
        subject = "paec" if "paec" in names[1:] else names[-1]
        lead = self._energies[names[0]] - self._energies[subject]
        whole = [
            place
            for place in np.argsort(-lead, kind="stable")
            if all(len(result.traces[self._lines[place]]) == 1 for result in results.values())
        ]
        examples = []
        for place in dict.fromkeys(whole[:_EXAMPLES] + whole[-_EXAMPLES:]):
            line = self._lines[place]
            pair, traces = self._test[line], {n: r.traces[line][0] for n, r in results.items()}
            curves = {n: (self._meter.along(pair.source, t), t.steps) for n, t in traces.items()}
            examples.append(
                {
                    "line": line + 1,
                    "remark": f"V ends at {self._energies[subject][place]:.2f} with {subject}, "
                    f"and at {self._energies[names[0]][place]:.2f} with {names[0]}",
                    "pair": pair,
                    "outputs": {name: result.hypotheses[line] for name, result in results.items()},
                    "plot": plots.sentence_plot(curves),
                }
            )
        return examples
