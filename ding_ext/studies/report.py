"""The page, the tables and the figures for a folder of runs."""

import base64
import warnings
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from ding_ext.core.errors import ConfigError, Notice, suggest
from ding_ext.runs.files import atomic, write_text
from ding_ext.studies.contrast import in_short
from ding_ext.studies.curves import make_panel
from ding_ext.studies.figures import assign_lines, draw_aggregate, draw_curves, render
from ding_ext.studies.reading import RETURN, Run, read_runs
from ding_ext.studies.record import FINAL, Record
from ding_ext.studies.summary import Summary, aggregate, final_estimate, ranked, summarise
from ding_ext.studies.tables import as_csv, as_latex, number
from ding_ext.studies.variants import Variant, find_variants

AXES = {"steps": "env_steps", "seconds": "train_seconds"}
_TITLES = {"env_steps": "env steps", "train_seconds": "training seconds", RETURN: "evaluation return"}
_FORMATS = "png", "svg", "pdf"


def write_report(
    root: Path, x: str | None = None, y: str = RETURN, labels: Mapping[str, str] | None = None
) -> list[Summary]:
    """`x` is steps, seconds or None for both. `labels` renames a logged figure, or what has a KEY=VALUE."""
    labels, search = dict(labels or {}), Record.read(root)
    if search is not None and not (root / FINAL).exists():
        raise ConfigError(f"The search in {root} has not reached its fresh seeds. Its trials are in {root}/trials.")
    runs = read_runs(root if search is None else root / FINAL)  # a trial's own score is flattered by luck
    if search is not None:
        labels = {f"exp_name={name}": name for run in runs if (name := run.config.get("exp_name"))} | labels
    y = _logged_figure(y, runs, "--y")
    titles = {y: y.replace("eval_", "evaluation ").replace("_", " ")} | _TITLES
    titles |= {_logged_figure(name, runs, "--label"): title for name, title in labels.items() if "=" not in name}

    problems = ranked(find_variants(runs, {setting: name for setting, name in labels.items() if "=" in setting}))
    variants = [variant for ranking in problems.values() for variant in ranking]
    _warn_of_repeats(variants)
    rows = [summarise(variant, problems[variant.problem]) for variant in variants]
    finals = [None if y == RETURN else final_estimate(variant, y) for variant in variants]
    figures = {titles[y]: finals} if any(finals) else {}
    overall = aggregate(list(problems.values()))
    write_text(root / "summary.csv", as_csv(rows))
    write_text(root / "summary.tex", as_latex(rows, figures, overall))

    axes = list(AXES.values()) if x is None else [AXES[x]]
    panels = [make_panel(ranking, axis, y) for ranking in problems.values() for axis in axes]
    lines = assign_lines(variant.label for variant in variants)
    columns = 2 if x is None else min(len(panels), 3)
    _save(root / "curves", draw_curves(panels, columns, titles, y, lines, alone=True))
    overall_figure = draw_aggregate(overall, lines) if overall else None
    _save(root / "aggregate", overall_figure)

    page = _template().render(
        title=root.resolve().name,
        entries=list(zip(variants, rows, finals, strict=True)),
        problems=problems,
        estimated={variant.problem for variant in variants for run in variant.runs if run.result.get("estimated")},
        extra_title=next(iter(figures), None),
        pictures=[(panel, _inline(draw_curves([panel], 1, titles, y, lines, alone=False))) for panel in panels],
        overall=overall,
        overall_picture=overall_figure and _inline(overall_figure),
        lines=lines,
        titles=titles,
        y=y,
        search=search,
    )
    write_text(root / "report.html", page)
    return rows


def _warn_of_repeats(variants: Sequence[Variant]) -> None:
    if repeats := [runs for variant in variants for runs in variant.repeats()]:
        others = f", as do {len(repeats) - 1} more groups of runs" if repeats[1:] else ""
        warnings.warn(
            f"{' and '.join(run.name for run in repeats[0])} have the same settings and seed{others}. "
            "They are counted as independent, which makes intervals too narrow. Keep one run of each seed.",
            Notice,
            stacklevel=3,
        )


def _logged_figure(name: str, runs: Sequence[Run], flag: str) -> str:
    """`success` will do for `eval_success`."""
    logged = {RETURN, *AXES.values(), *(key for run in runs for row in run.metrics for key in row)}
    for candidate in name, f"eval_{name}", f"eval_{name}_mean":
        if candidate in logged:
            return candidate
    raise ConfigError(f"{flag} {name}: no run logs this figure. {suggest(name, logged)}")


def _save(stem: Path, figure: Any) -> None:
    """Without a figure, removes that of an earlier report."""
    for suffix in _FORMATS:
        path = stem.with_suffix(f".{suffix}")
        if figure is None:
            path.unlink(missing_ok=True)
        else:
            with atomic(path) as file:
                file.write(render(figure, suffix))


def _inline(figure: Any) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render(figure, "svg")).decode()


def _template() -> jinja2.Template:
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"number": number, "in_short": in_short}
    return templates.from_string(resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
