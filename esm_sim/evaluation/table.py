"""Results as text."""

from typing import Any

from esm_sim.evaluation.results import Results
from esm_sim.tasks.task import Column, Task


def _cell(result: dict[str, Any], column: Column) -> str:
    value, interval, digits = result[column.key], result["intervals"][column.key], column.digits
    if value is None:
        return "-"
    if column.key == "mean_k":
        return f"{value:.{digits}f}"
    return f"{value:.{digits}f} ±{(interval[1] - interval[0]) / 2:.{digits}f}"


def _latency_cells(result: dict[str, Any]) -> list[str]:
    percentiles = "/".join(f"{result[f'p{percent}_ms']:.1f}" for percent in (50, 90, 99))
    return [f"{result['mean_ms']:.1f}", percentiles]


def format_table(task: Task, results: Results) -> str:
    first = next(iter(results.values()))
    timed = "mean_ms" in first
    rows = [["Method", *(column.heading for column in task.columns)]]
    rows[0] += ["Mean ms", "p50/p90/p99"] if timed else []
    for method, result in results.items():
        cells = [_cell(result, column) for column in task.columns]
        rows.append([method, *cells, *(_latency_cells(result) if timed else [])])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    for other, difference in results.get("esm", {}).get("minus", {}).items():
        value, (low, high) = difference["success"]["value"], difference["success"]["interval"]
        lines.append(f"Success, esm minus {other}: {value:+.1f} ({low:+.1f} to {high:+.1f})")
    title = f"{task.name}: {first['episodes']} matched episodes, 95% intervals"
    return "\n".join([title, *lines, first["signature"]])
