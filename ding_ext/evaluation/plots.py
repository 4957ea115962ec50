"""Pictures of a comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import quiet
from ding_ext.evaluation.episodes import Metrics
from ding_ext.runs.files import atomic
from ding_ext.runs.outputs import check_replaceable, output

_MOST_LABELS = 50  # of items


def check_plot(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ConfigError(f"--plot {path} must end in .png, .svg or .pdf.")
    check_replaceable(path, overwrite)


def draw(results: Sequence[Metrics], path: Path, overwrite: bool) -> None:
    """On the left the spread of the returns, and on the right what pairing leaves of it. Below them, any items."""
    from matplotlib.figure import Figure

    itemised = [result for result in results if "item_gains" in result]
    heights = [1.3 + 0.6 * len(results), *[3] * len(itemised)]
    figure = Figure(figsize=(9, sum(heights)), layout="constrained")
    top, *panels = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for panel, result in zip(panels, itemised, strict=True):
        _plot_items(panel.subplots(), result["item_gains"], f"gain with {result['name'][-40:]}")
    spread, gains = top.subplots(1, 2, sharey=True)
    for row, result in enumerate(results):
        if result["mean"] is None:
            spread.annotate("episodes did not end", (0.02, row), xycoords=("axes fraction", "data"), va="center")
            continue
        options = dict(positions=[row], whis=(5, 95), widths=0.5, showfliers=False, medianprops={"color": "C0"})
        spread.boxplot(result["returns"], orientation="horizontal", **options)
        if row and result["difference_low"] is not None:
            gains.plot([result["difference_low"], result["difference_high"]], [row, row], "C0|-")
            gains.plot(result["difference"], row, "C0o")
    spread.locator_params("x", nbins=4)
    gains.axvline(0, color="0.3", linestyle=":")
    spread.set_yticks(range(len(results)), [result["name"][-40:] for result in results], parse_math=False)
    spread.set(xlabel="returns: 5%, quartiles, 95%", ylim=(len(results) - 0.5, -0.5))
    gains.set_xlabel("difference from the first, 95% interval")
    with output(path, overwrite) as file, quiet():  # about glyphs that the font lacks
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)


def draw_items(gains: Metrics, path: Path) -> None:
    """A run's `item_gains`, as a PNG file in its folder."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    _plot_items(figure.subplots(), gains, "gain over the baseline")
    with atomic(path) as file:
        figure.savefig(file, format="png", dpi=120)


def _plot_items(axes: Any, gains: Metrics, title: str) -> None:
    order = np.argsort(gains["gain"])
    gain, low, high = (np.array(gains[name])[order] for name in ("gain", "low", "high"))
    better, worse, are_few = np.isin(order, gains["better"]), np.isin(order, gains["worse"]), len(order) <= _MOST_LABELS
    for label, colour, rows in ("gain", "C0", better), ("lose", "C3", worse), ("not shown", "0.6", ~better & ~worse):
        places = np.flatnonzero(rows)
        axes.vlines(places, low[rows], high[rows], colour, alpha=1 if are_few else 0.2, linewidth=1)
        axes.plot(places, gain[rows], ".", color=colour, label=f"{label}: {len(places):,}")
    if are_few:
        axes.set_xticks(range(len(order)), order, fontsize=7)
    axes.axhline(0, color="0.3", linestyle=":")
    axes.set(xlabel="items, in order of their gain", ylabel="an episode")
    axes.set_title(f"Each item's {title}, with joint 95% intervals", fontsize=10, parse_math=False)
    axes.legend(frameon=False)
