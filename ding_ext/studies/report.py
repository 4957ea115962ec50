"""report.html, summary.csv and curves.png for a folder of runs."""

import base64
import csv
import dataclasses
import io
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from ding_ext.runs.files import atomic, write_text
from ding_ext.studies.curves import draw_curves
from ding_ext.studies.variants import Summary, group_runs, read_runs, summarise


def write_report(root: Path) -> list[Summary]:
    groups = group_runs(read_runs(root))
    rows = summarise(groups)
    groups = {row.variant: groups[row.variant] for row in rows}
    picture = draw_curves(groups)
    with atomic(root / "curves.png") as file:
        file.write(picture)
    write_text(root / "summary.csv", _csv(rows))
    templates = jinja2.Environment(autoescape=True, trim_blocks=True)
    templates.filters["number"] = _number
    page = templates.from_string(resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    content = {"title": root.resolve().name, "rows": rows, "groups": groups}
    write_text(root / "report.html", page.render(**content, picture=base64.b64encode(picture).decode()))
    return rows


def _number(value: float | None, style: str = ".4g") -> str:
    return format(value, style) if isinstance(value, int | float) else "\N{EN DASH}"


def _csv(rows: Sequence[Summary]) -> str:
    writer = csv.writer(content := io.StringIO())
    writer.writerow(field.name for field in dataclasses.fields(Summary))
    writer.writerows(map(_cell, dataclasses.astuple(row)) for row in rows)
    return content.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
