"""The report's plots as PNG, SVG and PDF. Text stays text in the last two."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from ding_ext.core.imports import quiet
from ding_ext.core.statistics import Interval
from ding_ext.studies.curves import Panel
from ding_ext.studies.tables import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers, with grey in place of their yellow.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"
_DASHES = "solid", "dashed", "dotted"  # as both matplotlib and CSS name them
_PANEL_WIDTH, _PANEL_HEIGHT, _LINE_HEIGHT = 4.2, 3.0, 0.2  # inches
_CHARACTERS_PER_INCH = 11
_MAX_PIXELS = 30_000  # of a PNG's height
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ding_ext",  # so that the same runs give the same file
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.titlesize": "medium",
    "grid.alpha": 0.3,
}


class Line(NamedTuple):
    color: str
    linestyle: str


def assign_lines(labels: Iterable[str]) -> dict[str, Line]:
    """A label looks the same in every problem."""
    styles = [Line(colour, dash) for dash in _DASHES for colour in _COLOURS]
    return {label: styles[index % len(styles)] for index, label in enumerate(dict.fromkeys(labels))}


@matplotlib.rc_context(_STYLE)
def draw_curves(
    panels: Sequence[Panel], columns: int, titles: Mapping[str, str], y: str, lines: Mapping[str, Line], alone: bool
) -> Figure:
    """`titles` names the axes. A figure that stands `alone` has headings and a legend, which the page has otherwise."""
    width, rows = columns * _PANEL_WIDTH, math.ceil(len(panels) / columns)
    drawn = dict.fromkeys(label for panel in panels for label in panel.curves) if alone else {}
    entries = [_wrapped(label, width - 0.8) for label in drawn]
    entry_width = 0.8 + max(map(len, entries), default=0) / _CHARACTERS_PER_INCH
    legend_columns = max(int(width / entry_width), 1)
    legend_lines = math.ceil(sum(entry.count("\n") + 1 for entry in entries) / legend_columns)
    figure = Figure(figsize=(width, rows * _PANEL_HEIGHT + legend_lines * _LINE_HEIGHT), layout="constrained")
    for index, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set(xlabel=printable(titles[panel.x]), ylabel=_wrapped(titles[y], _PANEL_HEIGHT))
        axes.set_title(_wrapped(panel.title, _PANEL_WIDTH) if alone else "")
        _draw_panel(axes, panel, lines)
    if entries:
        handles = [Line2D([], [], **lines[label]._asdict()) for label in drawn]
        figure.legend(handles, entries, loc="outside lower center", ncols=legend_columns, frameon=False)
    return figure


def _draw_panel(axes: Any, panel: Panel, lines: Mapping[str, Line]) -> None:
    for label, curve in panel.curves.items():
        axes.plot(curve.x, curve.iqm, marker="o", markevery=[-1], markersize=4, **lines[label]._asdict())
        axes.update_datalim([(curve.x[0], curve.seeds.min()), (curve.x[0], curve.seeds.max())])
    axes.set_ylim(axes.get_ylim())  # the runs set the scale, since the bands of a few seeds would dwarf the curves
    for label, curve in panel.curves.items():
        axes.fill_between(curve.x, *curve.band, color=lines[label].color, alpha=0.15, linewidth=0)
    if panel.x == "env_steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params(nbins=6)
    axes.set_xlim(left=0)
    axes.grid()


@matplotlib.rc_context(_STYLE)
def draw_aggregate(scores: Mapping[str, Interval], lines: Mapping[str, Line]) -> Figure:
    labels = [_wrapped(label, 1.8) for label in scores]
    row_height = _LINE_HEIGHT * (1.6 + max(label.count("\n") for label in labels))
    figure = Figure(figsize=(_PANEL_WIDTH, 0.7 + row_height * len(labels)), layout="constrained")
    axes = figure.subplots()
    for row, (label, (value, low, high)) in enumerate(scores.items()):
        if low is not None and high is not None:
            axes.plot([low, high], [row, row], color=lines[label].color, alpha=0.4, lw=8, solid_capstyle="butt")
        axes.plot(value, row, "o", color=lines[label].color)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="normalised return", ylim=(len(labels) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x")
    return figure


@matplotlib.rc_context(_STYLE)
def render(figure: Figure, name: str) -> bytes:
    suffix = name.rpartition(".")[2]
    dpi = min(130, _MAX_PIXELS / figure.get_figheight())
    with quiet():  # about glyphs that the font lacks
        figure.savefig(content := io.BytesIO(), format=suffix, dpi=dpi, metadata=_UNDATED[suffix])
    return content.getvalue()


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(printable(text), int(inches * _CHARACTERS_PER_INCH))
