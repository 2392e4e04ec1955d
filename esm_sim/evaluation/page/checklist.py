"""The checklist of Table 11. Each verdict comes from this run, or says what is missing."""

from collections.abc import Mapping

from esm_sim.evaluation.ablations import Groups
from esm_sim.evaluation.page.log import Log
from esm_sim.evaluation.results import Results
from esm_sim.evaluation.table import difference
from esm_sim.evaluation.variants import PARTS
from esm_sim.methods.registry import ATTENTION
from esm_sim.methods.source import Source
from esm_sim.tasks.task import Column

Verdict = tuple[bool | None, str]  # None: the evidence was not gathered
_WORDS = {True: "Shown", False: "Not shown", None: "Not run"}


def _bounded(source: Source, own: dict, log: Log) -> Verdict:
    if "p99_ms" not in own:
        return None, "Needs --latency-steps above 0."
    settings = source.settings("esm")
    metric = f"a rank-{settings.rank} sketch" if settings.metric == "sketch" else "one Jacobian"
    text = f"At most {log.steps['budget'].max()} microsteps and {metric} a step."
    return True, f"{text} p99 {own['p99_ms']:.2f} ms, greatest {own['max_ms']:.2f} ms."


def _elastic(results: Results, column: Column, log: Log) -> Verdict:
    if not {"frozen", "always-on"} <= results.keys():
        return None, "Needs the methods frozen and always-on."
    key, frozen = column.key, results["frozen"]
    gain, most = (column.sign * (results[m][key] - frozen[key]) for m in ("esm", "always-on"))
    activation = log.statistics.summary().activation
    text = (
        f"The gate opens on {activation:.0%} of steps and gains {gain:.1f}; always-on, {most:.1f}."
    )
    return activation < 0.5 and gain > 0 and gain >= 0.9 * most, text


def _beats(own: dict, column: Column, rivals: tuple[str, str]) -> Verdict:
    paired = {name: own["minus"][name][column.key] for name in rivals if name in own["minus"]}
    if not paired:
        return None, f"Needs the methods {' and '.join(rivals)}."
    text = "; ".join(f"esm minus {name}: {difference(d, column)}" for name, d in paired.items())
    ends = [end for each in paired.values() for end in each["interval"] or [0]]
    return all(column.sign * end > 0 for end in ends), f"{text}."


def _trust(ablations: Groups) -> Verdict:
    parts, key = ablations.get(PARTS, {}), "violations_per_1000"
    if not {"ESM", "No trust region"} <= parts.keys():
        return None, "Needs --ablations, from `esm ablate`."
    within, without = parts["ESM"], parts["No trust region"]
    text = f"Violations per 1,000 steps: {within[key]:.1f} with it, {without[key]:.1f} without."
    return without[key] > within["intervals"][key][1], text


def _calibrated(log: Log) -> Verdict:
    summary = log.statistics.summary()
    if not summary.activation:
        return None, "The gate never opened."
    return summary.gain_ratio > 0.5 and summary.rejection < 0.25, (
        f"{summary.gain_ratio:.0%} of the predicted gain is realised, and "
        f"{summary.rejection:.1%} of microsteps are rejected. "
        f"The condition number reaches {summary.worst_condition:.3g}."
    )


def _attention(results: Results) -> Verdict:
    if not any("mean_ms" in results.get(name, {}) for name in ATTENTION):
        return None, f"Needs the method {' or '.join(ATTENTION)}, with its latency."
    return True, (
        "Quality is plotted against latency. The attention models run in eager PyTorch, and do not "
        "get the repair loss; --eager puts ESM on the same path."
    )


def checklist(
    source: Source, results: Results, logs: Mapping[str, Log], ablations: Groups
) -> list[list[str]]:
    rows = [["Claim", "Verdict", "Evidence"]]
    if "esm" not in logs:
        return [*rows, ["All", _WORDS[None], "Needs the method esm."]]
    own, log, main = results["esm"], logs["esm"], source.task.columns[0]
    verdicts = {
        "Bounded streaming compute": _bounded(source, own, log),
        "Elastic, not always on": _elastic(results, main, log),
        "The metric matters": _beats(own, main, ("euclidean", "static")),
        "The trust region matters": _trust(ablations),
        "The decoder is calibrated enough": _calibrated(log),
        "The attention comparison is fair": _attention(results),
    }
    if "site" in own:  # a user's task
        verdicts["The site matters"] = _beats(own, main, ("output-correction", "command-pi"))
    return rows + [[claim, _WORDS[holds], text] for claim, (holds, text) in verdicts.items()]
