"""The search for the site, the settings and the gate that serve a task's loss best."""

import logging
from dataclasses import replace

from esm_sim.correction import Settings
from esm_sim.policies.candidates import Candidate, PairedTrials, edge_warning
from esm_sim.policies.sites import Offset, Site
from esm_sim.training import calibration
from esm_sim.training.gate import train_gate
from esm_sim.workers import Workers

_log = logging.getLogger(__name__)


class LossSearch:
    """The site "latent" is the model's own; any other is an offset around the model."""

    def __init__(self, trials: PairedTrials, mean_budget: float, workers: Workers) -> None:
        self.trials, self._mean_budget, self._workers = trials, mean_budget, workers

    def screen(self, site: Site) -> float | None:
        """The site's merit with no caps and no gate; None if the loss has no gradient by it."""
        try:
            merit = calibration.screen(self._trials_at(site))
        except ValueError as error:
            if site.part == "latent":
                raise
            _log.info("%s is left out: %s", site.name, error)
            return None
        _log.info("%s: gain %.3g", site.name, merit)
        return merit

    def tune(self, site: Site) -> Candidate | None:
        try:
            trials = self._trials_at(site)
            settings, record = calibration.calibrate(trials, "esm", self._workers)
        except ValueError as error:
            if site.part == "latent":
                raise
            _log.info("%s is left out: %s", site.name, error)
            return None
        gate = train_gate(trials, settings, record["median_loss"], self._mean_budget)[0]
        tried = {trial["settings"]["euclidean_radius"] for trial in record["trials"]}
        radii, radius = sorted(tried - {calibration.UNCAPPED}), settings.euclidean_radius
        at_edge = len(radii) > 1 and radius in (radii[0], radii[-1])
        warnings = (edge_warning(radius, radius == radii[-1]),) if at_edge else ()
        return Candidate(site.name, trials.model, settings, gate, record, warnings)

    def _trials_at(self, site: Site) -> PairedTrials:
        if site.part == "latent":
            return self.trials
        task, model = self.trials.task, Offset(self.trials.model, site)
        task.stream(model, Settings.paper(), 1, batch_size=2, example=task.example(2))  # checks it
        return replace(self.trials, model=model)
