"""Results as text."""

from collections.abc import Sequence
from typing import Any

from esm_sim.evaluation.results import Results
from esm_sim.tasks.task import Column, Task


def align(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def cell(result: dict[str, Any], column: Column) -> str:
    value, interval, digits = result[column.key], result["intervals"][column.key], column.digits
    if value is None:
        return "-"
    if column.key == "mean_k":
        return f"{value:.{digits}f}"
    return f"{value:.{digits}f} ±{(interval[1] - interval[0]) / 2:.{digits}f}"


def difference(paired: dict[str, Any], column: Column) -> str:
    if paired["value"] is None:
        return "-"
    value, low, high = (f"{x:+.{column.digits}f}" for x in (paired["value"], *paired["interval"]))
    return f"{value} ({low} to {high})"


def _latency_cells(result: dict[str, Any]) -> list[str]:
    percentiles = "/".join(f"{result[f'p{percent}_ms']:.2f}" for percent in (50, 90, 99))
    return [f"{result['mean_ms']:.2f}", percentiles]


def rows_of(task: Task, results: Results) -> list[list[str]]:
    """The headings, then a row for each method."""
    timed = "mean_ms" in next(iter(results.values()))
    rows = [["Method", *(column.heading for column in task.columns)]]
    rows[0] += ["Mean ms", "p50/p90/p99"] if timed else []
    for method, result in results.items():
        cells = [cell(result, column) for column in task.columns]
        rows.append([method, *cells, *(_latency_cells(result) if timed else [])])
    return rows


def format_table(task: Task, results: Results) -> str:
    first, main = next(iter(results.values())), task.columns[0]
    lines = align(rows_of(task, results))
    for other, paired in results.get("esm", {}).get("minus", {}).items():
        name = main.heading.removesuffix(" %")
        lines.append(f"{name}, esm minus {other}: {difference(paired[main.key], main)}")
    for method, result in results.items():
        if "escalated" in result:
            lines.append(f"{method} escalated in {result['escalated']:.1f}% of episodes")
    if site := results.get("esm", {}).get("site"):
        lines.append(f"esm repairs the site {site}")
    title = f"{task.name}: {first['episodes']} matched episodes, 95% intervals"
    return "\n".join([title, *lines, first["signature"]])
