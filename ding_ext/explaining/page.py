"""An explanation as one HTML page, with its plots inside."""

import base64
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binned_statistic, binned_statistic_2d

from ding_ext.explaining.explanation import Explanation
from ding_ext.studies.plots import render
from ding_ext.studies.tables import printable

_STYLE = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}
_STATISTICS = "mean", lambda y: np.quantile(y, 0.1), lambda y: np.quantile(y, 0.9)
_COLOURS = {"policy": "#0072b2", "baseline": "#d55e00"}
_LINES = {"policy": {"linewidth": 1.2, "zorder": 3}, "baseline": {"linewidth": 2.5, "alpha": 0.6}}  # they often overlap
_MOST_PANELS, _BINS, _LEAST_IMPORTANCE = 3, 24, 0.05


@matplotlib.rc_context(_STYLE)
def write_page(found: Explanation, title: str, summary: Sequence[str], filters: Mapping[str, Callable]) -> str:
    order = np.argsort(-found.importance, kind="stable")
    inputs = [order[0], *(each for each in order[1:_MOST_PANELS] if found.importance[each] > _LEAST_IMPORTANCE)]
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= filters
    template = templates.from_string(resources.files(__package__).joinpath("explain.html").read_text(encoding="utf-8"))
    plots = {"curves": _curves(found, inputs), "episode": _episode(found, inputs)}
    plots |= {"maps": _maps(found, inputs[:2])} if len(inputs) > 1 else {}
    pictures = {name: base64.b64encode(render(figure, "plot.svg")).decode() for name, figure in plots.items()}
    spans = np.quantile(found.x, [0.05, 0.95], axis=0, method="nearest").T
    return template.render(spans=spans, title=title, summary=summary, found=found, order=order, pictures=pictures)


def _quantities(found: Explanation) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """What can be averaged, with its values for each player: an action, or whether it is one of its commonest."""
    players = {"policy": found.y} | ({} if found.theirs is None else {"baseline": found.theirs})
    for at, column in enumerate(found.table.actions):
        values, counts = np.unique(np.r_[*players.values()][:, at], return_counts=True)
        if found.ordered[at]:
            yield _label(column.name), {who: y[:, at] for who, y in players.items()}
            continue
        for value in values[-1:] if len(values) <= 2 else values[np.argsort(-counts)]:
            label = f"share with {_label(column.name)} = {_label(column.spell(value))}"
            yield label, {who: y[:, at] == value for who, y in players.items()}


def _grid(rows: int, columns: int, height: float, **shared: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(10, 0.5 + height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def _curves(found: Explanation, inputs: Sequence[int]) -> Figure:
    quantities = list(_quantities(found))[:_MOST_PANELS]
    figure, grid = _grid(len(quantities), len(inputs), 2.3, sharex="col", sharey="row")
    for row, (label, players) in zip(grid, quantities, strict=True):
        for axes, at in zip(row, inputs, strict=True):
            x, edges = found.x[:, at], _edges(found.x[:, at])
            centres, counts = (binned_statistic(x, x, each, edges)[0] for each in ("mean", "count"))
            for who, y in players.items():
                mean, low, high = (binned_statistic(x, 1.0 * y, each, edges)[0][counts > 0] for each in _STATISTICS)
                axes.plot(centres[counts > 0], mean, ".-", color=_COLOURS[who], label=who)
                if y.dtype != bool:
                    axes.fill_between(centres[counts > 0], low, high, color=_COLOURS[who], alpha=0.15, linewidth=0)
            axes.set(xlabel=_label(found.table.inputs[at].name), ylabel=label)
            axes.locator_params("x", nbins=6, steps=[1, 2, 5, 10])
            axes.label_outer()
    grid[0, -1].legend(frameon=False)
    return figure


def _maps(found: Explanation, inputs: Sequence[int]) -> Figure:
    label, players = next(_quantities(found))
    x, (figure, grid) = found.x[:, inputs].T, _grid(1, len(players), 2.8, sharex=True, sharey=True)
    edges = [_edges(each) for each in x]
    means = np.array([binned_statistic_2d(*x, y, "mean", edges)[0].T for y in players.values()])
    for axes, who, mean in zip(grid[0], players, means, strict=True):
        mesh = axes.pcolormesh(*edges, mean, vmin=np.nanmin(means), vmax=np.nanmax(means), rasterized=True)
        across, up = (_label(found.table.inputs[at].name) for at in inputs)
        axes.set(title=who, xlabel=across, ylabel=up)
        axes.label_outer()
    figure.colorbar(mesh, ax=grid, label=label)
    return figure


def _episode(found: Explanation, inputs: Sequence[int]) -> Figure:
    panels = [(found.table.inputs[at].name, [each.inputs[:, at] for each in found.episodes]) for at in inputs[:2]]
    for at, column in enumerate(found.table.actions[:2]):
        panels.append((column.name, [each.actions[:, at] for each in found.episodes]))
    if rewards := [each.rewards for each in found.episodes if each.rewards is not None]:
        lead = np.cumsum([ours - theirs for ours, theirs in itertools.zip_longest(*rewards, fillvalue=0)])
        panels.append(("the policy's lead in reward", [lead]))
    figure, grid = _grid(len(panels), 1, 1.15, sharex=True)
    for axes, (name, lines) in zip(grid[:, 0], panels, strict=True):
        for (who, colour), line in zip(_COLOURS.items(), lines, strict=False):
            axes.plot(line, ".-", color=colour, label=who, markersize=3, **_LINES[who])
        axes.set_title(_label(name), loc="left", fontsize=9)
    grid[-1, 0].set_xlabel("step")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return figure


def _edges(values: np.ndarray) -> np.ndarray:
    """Of bins, without the rarest values at each end. Whole numbers lie in their middles."""
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    if (values == values.round()).all() or low == high:
        width = max((high - low) // _BINS, 1)
        return np.arange(low - 0.5, high + width, width)
    return np.linspace(low, high, _BINS + 1)


def _label(name: str) -> str:
    return printable(name if len(name) <= 30 else f"{name[:29]}…")
