"""The search for the site and the gains that meet a task's goals best."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache, partial

import torch
from torch import Tensor

from esm_sim.policies.candidates import Candidate, PairedTrials, edge_warning
from esm_sim.policies.episodes import Bias, Condition, goal_metric
from esm_sim.policies.sensitivity import Identification, Identified
from esm_sim.policies.sites import Site
from esm_sim.policies.steering import Gains, Steered
from esm_sim.policies.verdict import Comparison
from esm_sim.tasks.task import Episodes
from esm_sim.workers import Workers

# The values of each gain, among them its default.
LADDERS = {
    "radius": (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0),
    "integral": (0.02, 0.04, 0.075, 0.15, 0.3, 0.6, 1.2),
    "proportional": (0.0, 0.3, 0.8, 2.0, 5.0),
    "margin": (0.0, 0.1, 0.3, 0.6),
    "deadband": (0.01, 0.1, 0.3, 0.6, 1.2),
    "wait": (0.0, 1.0, 2.0, 4.0, 8.0),
}
_GENTLER = (Gains(integral=0.04, proportional=0.0), Gains(deadband=0.1, wait=4.0))
_BIAS_SIZES = (0.06, 0.1, 0.16, 0.25, 0.4, 0.65, 1.0, 1.6)  # as `Gains.radius`
_FIRST_BIAS = 0.25
_BIAS_EPISODES = 12
_BIAS_ERROR = 1.8  # times the error with no fault: a bias need cause no more, or one deviation
# A site's search stops at this many simulated steps, within the least and the most trials.
_STEPS, _LEAST_TRIALS, _MOST_TRIALS = 160_000, 12, 40
_log = logging.getLogger(__name__)


def _bias(few: PairedTrials, site: Site, directions: Tensor, deviations: list[float]) -> Condition:
    """A random bias at the site, large enough to spoil the goals and too small to end episodes."""
    task = few.task
    keys = [goal_metric(goal).record for goal in task.given.goals]
    pairs = zip(keys, deviations, strict=True)
    levels = {key: max(_BIAS_ERROR * few.frozen[key].mean(), least) for key, least in pairs}

    def under(size: float) -> Condition:
        bias = Bias(site, size * directions)
        return Condition(f"{site.name} bias", task.conditions[0].make_env, bias)

    @cache
    def episodes(size: float) -> Episodes:
        return replace(few, task=replace(task, conditions=(under(size),))).frozen

    def is_fatal(size: float) -> bool:
        more = episodes(size)["terminated"].sum() > few.frozen["terminated"].sum()
        return more and task.given.termination_is_failure

    def is_felt(size: float) -> bool:
        return any(episodes(size)[key].mean() > level for key, level in levels.items())

    sizes, rung = _BIAS_SIZES, _BIAS_SIZES.index(_FIRST_BIAS)
    while rung + 1 < len(sizes) and not (is_fatal(sizes[rung]) or is_felt(sizes[rung])):
        rung += 1
    while rung and is_fatal(sizes[rung]):
        rung -= 1
    _log.info("A random %s bias of size %g stands in for a fault.", site.name, sizes[rung])
    return under(sizes[rung])


def _try(trials: PairedTrials, model: Steered) -> Comparison:
    return trials.compare(partial(trials.task.stream, model, model.settings(), model.gate()))


class GoalSearch:
    """Every site has the same trials and the same ladders, whether it is ours or a rival's.

    Attributes:
        trials: on the task's scenarios. With none, a steady random bias of the observation, and
            one of the output, stand in for faults.
    """

    def __init__(self, trials: PairedTrials, sites: Sequence[Site], workers: Workers) -> None:
        task, self._workers = trials.task, workers
        self._identification = Identification(
            replace(task, conditions=task.conditions[:1]), trials.seed
        )
        self._identified: dict[Site, Identified] = {}
        if len(task.conditions) == 1:
            biases = self._biases(replace(trials, episodes=_BIAS_EPISODES), sites)
            task = replace(task, conditions=(*task.conditions, *biases))
        self.trials = replace(
            trials, task=task, episodes=max(trials.episodes, len(task.conditions))
        )
        self._results: dict[tuple[Site, Gains], Comparison] = {}

    def screen(self, site: Site) -> float | None:
        """The site's merit under the default gains, or the first gentler ones that do no harm."""
        if self._identify(site).response is None:
            return None
        merits = []
        for gains in (Gains(), *_GENTLER):
            merits.append(self._results_of(site, [gains])[0].merit())
            if merits[-1] > 0:
                break
        return max(merits)

    def tune(self, site: Site) -> Candidate | None:
        """Climb each gain's ladder in turn; twice over, if the default gains did harm."""
        if self.screen(site) is None:
            return None
        is_easy = self._results[site, Gains()].merit() > 0
        starts = [Gains()] if is_easy else [Gains(), *_GENTLER]
        results = dict(zip(starts, self._results_of(site, starts), strict=True))
        best = max(starts, key=lambda gains: max(results[gains].merit(), 0.0))
        has_limits = any(goal.is_limit for goal in self.trials.task.given.goals)
        names = ["integral", "proportional", *["margin"] * has_limits]
        for name in names if is_easy else ["radius", *names, "deadband", "wait"] * 2:
            best = self._climb(site, best, name)
        best = self._widened(site, best)
        model, radii = self._model(site, best), LADDERS["radius"]
        fit = self._identify(site).fit
        record = {"fit": fit, "gains": asdict(best), "merit": self._results[site, best].merit()}
        warnings = []
        if best.radius in (radii[0], radii[-1]):
            warnings.append(edge_warning(best.radius, best.radius == radii[-1]))
        if lost := int((model.weights == 0).sum()):
            warnings.append(f"{site.name} cannot move {lost} of the {len(fit)} measured numbers")
        return Candidate(site.name, model, model.settings(), model.gate(), record, tuple(warnings))

    def _biases(self, few: PairedTrials, sites: Sequence[Site]) -> Iterator[Condition]:
        """Half of each lies along what moves the measurements, and half along anything at all."""
        for site in sites:
            if site.name in ("observation", "output") and (found := self._identify(site).response):
                halves = found.directions, self._identification.directions(site)
                directions = torch.cat([half / (2 * len(half)) ** 0.5 for half in halves])
                yield _bias(few, site, directions, self._identification.goal_deviations)

    def _climb(self, site: Site, best: Gains, name: str) -> Gains:
        ladder = LADDERS[name]
        steps = int(self.trials.frozen["steps"].sum())
        allowed = min(max(_STEPS // steps, _LEAST_TRIALS), _MOST_TRIALS)
        while sum(own == site for own, _ in self._results) < allowed:
            rung = ladder.index(getattr(best, name))
            near = [replace(best, **{name: v}) for v in ladder[max(rung - 1, 0) : rung + 2]]
            results = dict(zip(near, self._results_of(site, near), strict=True))
            top = max(near, key=lambda gains: results[gains].merit())
            if not results[top].beats(results[best]):
                break
            best = top
        return best

    def _widened(self, site: Site, best: Gains) -> Gains:
        """Double a radius that binds, unless that does harm. Then once more, for larger faults."""
        has_bound = False
        for radius in [each for each in LADDERS["radius"] if each > best.radius]:
            current = self._results[site, best]
            binds = bool(current.repaired["saturated"].any())
            if not (binds or has_bound):
                break
            wider = self._results_of(site, [replace(best, radius=radius)])[0]
            if wider.merit() <= 0 or current.beats(wider):
                break
            best, has_bound = replace(best, radius=radius), binds
        return best

    def _identify(self, site: Site) -> Identified:
        if site not in self._identified:
            self._identified[site] = identified = self._identification.identify(site)
            fits = ", ".join(f"{fit:.2f}" for fit in identified.fit)
            _log.info("%s: held-out R² of the sensitivity %s", site.name, fits)
        return self._identified[site]

    def _model(self, site: Site, gains: Gains) -> Steered:
        task, response = self.trials.task, self._identify(site).response
        assert response is not None
        widths = task.instruments.widths
        return Steered(task.given.model, task.given.goals, widths, site, response, gains)

    def _results_of(self, site: Site, candidates: Sequence[Gains]) -> list[Comparison]:
        new = [self._model(site, g) for g in candidates if (site, g) not in self._results]
        frozen = self.trials.frozen  # once, and not on each worker
        for model, result in self._workers.completed(partial(_try, self.trials), new):
            result = self._results[site, model.gains] = replace(result, frozen=frozen)
            harms = "".join(f"; {harm}" for harm in result.harms(proven=False))
            gains = ", ".join(f"{name} {value:g}" for name, value in asdict(model.gains).items())
            _log.info("%s, %s: gain %.3g%s", site.name, gains, result.gain.mean, harms)
        return [self._results[site, gains] for gains in candidates]
