"""`esm evaluate --report`: one self-contained HTML page."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np

from esm_sim import storage
from esm_sim.evaluation.ablations import Groups, group_rows
from esm_sim.evaluation.page import charts
from esm_sim.evaluation.page.checklist import checklist
from esm_sim.evaluation.page.log import Log
from esm_sim.evaluation.results import Results
from esm_sim.evaluation.table import difference, rows_of
from esm_sim.evaluation.variants import RANK_SWEEP
from esm_sim.methods.source import Source

__all__: list[str] = []

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2228; background: #fff;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d8dce1 }
div { overflow-x: auto } img { max-width: 100% } code { overflow-wrap: anywhere }
table { border-collapse: collapse; margin: .8rem 0; font-size: 13px;
        font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; white-space: nowrap; vertical-align: top;
         border-bottom: 1px solid #e6e9ed }
th:first-child, td:first-child, .prose th, .prose td { text-align: left }
.prose td:last-child { white-space: normal } figure { margin: 1rem 0 } figcaption { color: #555e68 }
"""
_DIAGNOSTICS = {
    "activation": ("Gate open", ".1%"),
    "mean_budget": ("Mean K", ".2f"),
    "saturation": ("Saturated", ".1%"),
    "rejection": ("Rejected", ".1%"),
    "gain_ratio": ("Gain ratio", ".2f"),
    "condition": ("Condition", ".3g"),
    "spread": ("Spread", ".3g"),
    "captured_energy": ("Captured", ".1%"),
    "mean_hard_run": ("Mean run", ".1f"),
    "longest_hard_run": ("Longest", "d"),
}


def _table(rows: Sequence[Sequence[str]], kind: str = "figures") -> str:
    def line(tag: str, row: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in row)}</tr>"

    body = "\n".join([line("th", rows[0]), *(line("td", row) for row in rows[1:])])
    return f'<div><table class="{kind}">{body}</table></div>' if len(rows) > 1 else ""


def _figure(source: str | None, caption: str) -> str:
    image = f'<img src="{source}" alt="{escape(caption)}">'
    return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>" if source else ""


def _number(value: float | None, form: str) -> str:
    return format(value, form) if value is not None and math.isfinite(value) else "-"


def _differences(source: Source, results: Results) -> list[list[str]]:
    others, rows = results.get("esm", {}).get("minus", {}), []
    columns = [c for c in source.task.columns if any(c.key in each for each in others.values())]
    for name, paired in others.items():
        rows.append([name, *(difference(paired[column.key], column) for column in columns)])
    return [["esm minus", *(column.heading for column in columns)], *rows]


def _diagnostics(logs: Mapping[str, Log]) -> list[list[str]]:
    rows = [["Method", *(heading for heading, _ in _DIAGNOSTICS.values())]]
    for method, log in logs.items():
        figures = log.statistics.summary()._asdict()
        rows.append([method, *(_number(figures[k], form) for k, (_, form) in _DIAGNOSTICS.items())])
    return rows


def _displacements(logs: Mapping[str, Log]) -> list[list[str]]:
    rows = [["Method", "Median", "p95", "Greatest", "Euclidean cap active", "Metric cap active"]]
    for method, log in logs.items():
        if (opened := log.steps["budget"] > 0).any():
            moves, euclidean = (log.steps[k][opened] for k in ("displacement", "euclidean_capped"))
            caps = euclidean.mean(), (log.steps["saturated"][opened] & ~euclidean).mean()
            sizes = np.quantile(moves, [0.5, 0.95, 1])
            rows.append([method, *(f"{x:.2f}" for x in sizes), *(f"{x:.1%}" for x in caps)])
    return rows


def _seeds(source: Source, results: Results) -> list[list[str]]:
    first = next(iter(results.values()))["by_seed"]
    rows = [["Method and figure", *(f"Seed {seed}" for seed in first)]]
    for column in source.task.columns:
        for method, result in results.items():
            if column.key in next(iter(first.values())):
                cells = (
                    _number(own[column.key], f".{column.digits}f")
                    for own in result["by_seed"].values()
                )
                rows.append([f"{method}: {column.heading}", *cells])
    return rows


def _sections(
    source: Source, results: Results, logs: Mapping[str, Log], ablations: Groups
) -> dict[str, list[str]]:
    task, main = source.task, logs.get("esm") or next(iter(logs.values()), None)
    healths = [logs[name] for name in ("esm", "sketch") if name in logs] or [*logs.values()][:1]
    return {
        "Results": [
            _table(rows_of(task, results)),
            _table(_differences(source, results)),
            _figure(
                charts.against_latency(task.columns[0], results),
                "Quality against the mean time of a step at batch size one, with 95% intervals.",
            ),
        ],
        "Where the work goes": [
            _figure(charts.budgets(logs), "The share of steps that got each budget."),
            _figure(charts.places(main) if main else None, "Where and when the gate opens."),
            _figure(
                charts.bursts(main) if main else None,
                "The timeline of an episode with many repairs.",
            ),
        ],
        "Health of the repair": [
            _table(_diagnostics(logs)),
            *(
                _figure(charts.health(log), f"The metric of {log.method}, step by step.")
                for log in healths
            ),
        ],
        "Committed displacement, on steps with the gate open": [_table(_displacements(logs))],
        "Results by seed": [_table(_seeds(source, results))],
        "Ablations": [
            *(_table(group_rows(task, title, group)) for title, group in ablations.items()),
            _figure(charts.ranks(ablations.get(RANK_SWEEP)), "Quality against the sketch's rank."),
        ],
        "Checklist": [_table(checklist(source, results, logs, ablations), "prose")],
    }


def is_page(path: Path) -> bool:
    """Whether `write_page` wrote the file."""
    with path.open("rb") as file:
        start = file.read(256)
    return start.startswith(b"<!doctype html>") and b"<title>ESM on " in start


def write_page(
    path: Path, source: Source, results: Results, logs: Mapping[str, Log], ablations: Groups
) -> None:
    first, title = next(iter(results.values())), escape(f"ESM on {source.task.name}")
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        f"<p>{first['episodes']} matched test episodes. Each ± is half of a 95% bootstrap interval "
        f"over seeds and episodes.<br><code>{escape(first['signature'])}</code></p>",
    ]
    if site := results.get("esm", {}).get("site"):
        parts.append(f"<p>ESM repairs the site <code>{escape(site)}</code>.</p>")
    if source.task.scenario:
        parts.append(f"<p>Scenario: {escape(source.task.scenario.summary)}.</p>")
    for heading, contents in _sections(source, results, logs, ablations).items():
        if any(contents):
            parts += [f"<h2>{heading}</h2>", *contents]
    storage.write_atomically(path, "\n".join([*parts, "</html>\n"]).encode())
