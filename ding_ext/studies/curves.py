"""Learning curves with confidence bands."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from ding_ext.core.imports import quiet
from ding_ext.studies.statistics import bootstrap_interval, interquartile_mean
from ding_ext.studies.variants import Run

_MAX_PIXELS = 30_000  # of the picture's height


def aligned_curves(runs: Sequence[Run], axis: str) -> tuple[np.ndarray, np.ndarray]:
    """A shared grid [P], and each run's return on it [P, runs]. A run that has stopped keeps its last value."""
    curves = [([row[axis] for row in run.metrics], [row["eval_return_mean"] for row in run.metrics]) for run in runs]
    grid = np.linspace(max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves), 150)
    return grid, np.transpose([np.interp(grid, x, y) for x, y in curves])


def draw_curves(groups: Mapping[str, Sequence[Run]]) -> bytes:
    """A PNG of each variant's interquartile mean, against steps and against seconds, with a row for each task."""
    tasks: dict[str, dict[str, Sequence[Run]]] = {}
    for name, runs in groups.items():
        if not any(run.metrics for run in runs):
            name += " (no evaluations)"
        tasks.setdefault(runs[0].task, {})[textwrap.fill(name, 65)] = runs
    heights = [4.2 + 0.2 * _legend_lines(list(variants)) for variants in tasks.values()]
    figure = Figure(figsize=(11, sum(heights)), layout="constrained")
    rows = figure.subfigures(len(tasks), squeeze=False, height_ratios=heights).flat
    for row, (task, variants) in zip(rows, tasks.items(), strict=True):
        row.suptitle(task, parse_math=False)
        _draw_task(row, variants)
    with quiet():  # about glyphs that the font lacks
        figure.savefig(picture := io.BytesIO(), format="png", dpi=min(110, _MAX_PIXELS / sum(heights)))
    return picture.getvalue()


def _legend_lines(labels: list[str]) -> int:
    """Those of the longer of its two columns."""
    lines, half = [label.count("\n") + 1 for label in labels], (len(labels) + 1) // 2
    return max(sum(lines[:half]), sum(lines[half:]))


def _draw_task(figure: SubFigure, groups: Mapping[str, Sequence[Run]]) -> None:
    panels = dict(zip(("env_steps", "train_seconds"), figure.subplots(1, 2, sharey=True), strict=True))
    handles = []
    for index, runs in enumerate(groups.values()):
        style: dict[str, Any] = {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}
        evaluated = [run for run in runs if run.metrics]
        for axis, panel in panels.items() if evaluated else ():
            grid, values = aligned_curves(evaluated, axis)
            panel.plot(grid, interquartile_mean(values), marker="o", markevery=[-1], markersize=4, **style)
            panel.fill_between(
                grid, *bootstrap_interval(values, interquartile_mean), color=style["color"], alpha=0.18, lw=0
            )
        handles.append(Line2D([], [], **style))
    panels["env_steps"].set(xlabel="env steps", ylabel="evaluation return")
    panels["env_steps"].xaxis.set_major_formatter(EngFormatter(sep=""))
    panels["train_seconds"].set(xlabel="training seconds")
    for panel in panels.values():
        panel.grid(alpha=0.3)
        panel.set_xlim(left=0)
    legend = figure.legend(handles, list(groups), loc="outside lower center", ncols=2, frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)
