"""The page, the tables and the pictures for a folder of runs."""

import base64
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from ding_ext.core.errors import ConfigError, suggest
from ding_ext.runs.outputs import check_replaceable, output, remove_if_ours
from ding_ext.studies.contrast import in_short
from ding_ext.studies.curves import make_panel
from ding_ext.studies.plots import assign_lines, draw_aggregate, draw_curves, render
from ding_ext.studies.reading import RETURN, STEP_REWARDS, Run, read_runs
from ding_ext.studies.record import FINAL, Record
from ding_ext.studies.summary import Summary, aggregate, final_interval, ranked, summarise
from ding_ext.studies.tables import as_csv, as_latex, number
from ding_ext.studies.variants import find_variants

AXES = {"steps": "env_steps", "seconds": "train_seconds"}
_TITLES = {"env_steps": "env steps", "train_seconds": "training seconds", RETURN: "evaluation return"}
_PAGE, _CSV, _TEX = "report.html", "summary.csv", "summary.tex"
_CURVES, _AGGREGATE = ([f"{stem}.{suffix}" for suffix in ("png", "svg", "pdf")] for stem in ("curves", "aggregate"))


def check_report_replaceable(root: Path, overwrite: bool, with_aggregate: bool = False) -> None:
    for name in _PAGE, _CSV, _TEX, *_CURVES, *(_AGGREGATE if with_aggregate else ()):
        check_replaceable(root / name, overwrite)


def write_report(
    root: Path, x: str | None = None, y: str = RETURN, labels: Mapping[str, str] | None = None, overwrite: bool = False
) -> list[Summary]:
    """`x` is steps, seconds or None for both. `labels` renames a metric, or what has a KEY=VALUE."""
    labels, search = dict(labels or {}), Record.read(root)
    if search is not None and not (root / FINAL).exists():
        raise ConfigError(f"The search in {root} has not reached its fresh seeds. Its trials are in {root}/trials.")
    runs = read_runs(root if search is None else root / FINAL)  # a trial's own score is flattered by luck
    if search is not None:
        labels = {f"exp_name={name}": name for run in runs if (name := run.config.get("exp_name"))} | labels
    y = _logged_metric(y, runs, "--y")
    if y == RETURN:  # where no run has one, the reward per step is all there is to show
        y = next((name for name in (RETURN, *STEP_REWARDS) if any(run.curve("env_steps", name)[1] for run in runs)), y)
    titles = {y: y.replace("eval_", "evaluation ").replace("_", " ")} | _TITLES
    titles |= {_logged_metric(name, runs, "--label"): title for name, title in labels.items() if "=" not in name}

    problems = ranked(find_variants(runs, {setting: name for setting, name in labels.items() if "=" in setting}))
    variants = [variant for ranking in problems.values() for variant in ranking]
    rows = [summarise(variant, problems[variant.problem]) for variant in variants]
    finals = [None if y == RETURN else final_interval(variant, y) for variant in variants]
    extra = {titles[y]: finals} if any(finals) else {}
    overall = aggregate(list(problems.values()))
    check_report_replaceable(root, overwrite, with_aggregate=bool(overall))

    axes = list(AXES.values()) if x is None else [AXES[x]]
    panels = [make_panel(ranking, axis, y) for ranking in problems.values() for axis in axes]
    lines = assign_lines(variant.label for variant in variants)
    columns = 2 if x is None else min(len(panels), 3)
    curves = draw_curves(panels, columns, titles, y, lines, alone=True)
    overall_figure = draw_aggregate(overall, lines) if overall else None

    page = _template().render(
        title=root.resolve().name,
        entries=list(zip(variants, rows, finals, strict=True)),
        problems=problems,
        estimated={variant.problem for variant in variants if variant.estimated},
        extra_title=next(iter(extra), None),
        pictures=[(panel, _inline(draw_curves([panel], 1, titles, y, lines, alone=False))) for panel in panels],
        overall=overall,
        overall_picture=overall_figure and _inline(overall_figure),
        lines=lines,
        titles=titles,
        y=y,
        search=search,
    )
    texts = {_CSV: as_csv(rows), _TEX: as_latex(rows, extra, overall), _PAGE: page}
    files = {name: text.encode() for name, text in texts.items()} | {name: render(curves, name) for name in _CURVES}
    for name in _AGGREGATE:
        if overall_figure is None:
            remove_if_ours(root / name)
        else:
            files[name] = render(overall_figure, name)
    for name, content in files.items():
        with output(root / name, overwrite) as file:
            file.write(content)
    return rows


def _logged_metric(name: str, runs: Sequence[Run], flag: str) -> str:
    """`success` will do for `eval_success`."""
    logged = {RETURN, *AXES.values(), *(key for run in runs for row in run.metrics for key in row)}
    for candidate in name, f"eval_{name}", f"eval_{name}_mean":
        if candidate in logged:
            return candidate
    raise ConfigError(f"{flag} {name}: no run logs this metric. {suggest(name, logged)}")


def _inline(figure: Any) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render(figure, "inline.svg")).decode()


def _template() -> jinja2.Template:
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"number": number, "in_short": in_short}
    return templates.from_string(resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
