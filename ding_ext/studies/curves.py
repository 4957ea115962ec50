"""Learning curves with confidence bands."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from ding_ext.core.imports import quiet
from ding_ext.studies.statistics import bootstrap_interval, interquartile_mean
from ding_ext.studies.variants import Run


def aligned_curves(runs: Sequence[Run], axis: str) -> tuple[np.ndarray, np.ndarray]:
    """A shared grid [P], and each run's return on it [P, runs]. A run that has stopped keeps its last value."""
    curves = [([row[axis] for row in run.metrics], [row["eval_return_mean"] for row in run.metrics]) for run in runs]
    grid = np.linspace(max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves), 150)
    return grid, np.transpose([np.interp(grid, x, y) for x, y in curves])


def draw_curves(groups: Mapping[str, Sequence[Run]]) -> bytes:
    """A PNG of each variant's interquartile mean, against steps and against seconds."""
    figure = Figure(figsize=(11, 4.2 + 0.11 * min(len(groups), 200)), layout="constrained")
    panels = dict(zip(("env_steps", "train_seconds"), figure.subplots(1, 2, sharey=True), strict=True))
    handles, labels = [], []
    for index, (name, runs) in enumerate(groups.items()):
        style: dict[str, Any] = {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}
        evaluated = [run for run in runs if run.metrics]
        for axis, panel in panels.items() if evaluated else ():
            grid, values = aligned_curves(evaluated, axis)
            panel.plot(grid, interquartile_mean(values), marker="o", markevery=[-1], markersize=4, **style)
            panel.fill_between(
                grid, *bootstrap_interval(values, interquartile_mean), color=style["color"], alpha=0.18, lw=0
            )
        handles.append(Line2D([], [], **style))
        labels.append(textwrap.fill(name if evaluated else f"{name} (no evaluations)", 70))
    panels["env_steps"].set(xlabel="env steps", ylabel="evaluation return")
    panels["env_steps"].xaxis.set_major_formatter(EngFormatter(sep=""))
    panels["train_seconds"].set(xlabel="training seconds")
    for panel in panels.values():
        panel.grid(alpha=0.3)
        panel.set_xlim(left=0)
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)
    with quiet():  # about glyphs that the font lacks
        figure.savefig(picture := io.BytesIO(), format="png", dpi=110)
    return picture.getvalue()
