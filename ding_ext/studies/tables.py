"""The summary as CSV and as LaTeX. Users' text stays text in both."""

import csv
import dataclasses
import io
from collections.abc import Mapping, Sequence
from typing import Any

from ding_ext.core.statistics import Interval
from ding_ext.studies.summary import Summary

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def printable(text: str) -> str:
    """Without control characters, which neither XML nor LaTeX can hold."""
    return "".join(character if character.isprintable() else " " for character in text)


def number(value: float | None, style: str = ".4g") -> str:
    if not isinstance(value, int | float):
        return "\N{EN DASH}"
    return format(value, ",.0f" if style == ".4g" and 9999 < abs(value) < 1e12 else style)


def as_csv(rows: Sequence[Summary]) -> str:
    writer = csv.writer(content := io.StringIO())
    writer.writerow(field.name for field in dataclasses.fields(Summary))
    writer.writerows(map(_csv_cell, dataclasses.astuple(row)) for row in rows)
    return content.getvalue()


def _csv_cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def as_latex(
    rows: Sequence[Summary], metrics: Mapping[str, Sequence[Interval | None]], overall: Mapping[str, Interval]
) -> str:
    """A `tabular` for the booktabs package. `metrics` are further columns, with a value for each row."""
    columns = {"Variant": [_text(row.label) for row in rows], "Runs": [str(row.runs - row.failed) for row in rows]}
    columns["Return"] = [_return(row) for row in rows]
    columns |= {_text(title): [_interval(value) for value in values] for title, values in metrics.items()}
    if any(row.solved is not None for row in rows):
        columns["Solved"] = ["--" if row.solved is None else f"{row.solved}/{row.runs}" for row in rows]
        columns["Steps to solve"] = [_math(row.steps_to_solve, ",.0f") for row in rows]

    sections: dict[str, list[Sequence[str]]] = {}
    for row, cells in zip(rows, zip(*columns.values(), strict=True), strict=True):
        sections.setdefault(_text(row.problem), []).append(cells)
    if overall:
        blanks = [""] * (len(columns) - 3)
        sections["All problems, normalised"] = [[_text(k), "", _interval(v), *blanks] for k, v in overall.items()]

    lines = [rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}", r"\toprule", " & ".join(columns) + r" \\"]
    for title, section in sections.items():
        lines += [r"\midrule", rf"\multicolumn{{{len(columns)}}}{{l}}{{\itshape {title}}} \\"]
        lines += [" & ".join(cells) + r" \\" for cells in section]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _return(row: Summary) -> str:
    if row.iqm is None:
        return "no return" if row.no_return else "--"
    return _interval((row.iqm, row.iqm_low, row.iqm_high)) + (" (estimate)" if row.estimated else "")


def _text(text: str) -> str:
    """In braces, or a leading [ or * would belong to the line break before it."""
    return "{" + printable(text).translate(_LATEX).replace("--", "-{}-") + "}"


def _math(value: float | None, style: str = ".4g") -> str:
    if value is None:
        return "--"
    digits, _, exponent = number(value, style).replace(",", "{,}").partition("e")
    return rf"${digits} \cdot 10^{{{int(exponent)}}}$" if exponent else f"${digits}$"


def _interval(interval: tuple[float | None, float | None, float | None] | None) -> str:
    value, low, high = interval or (None, None, None)
    return _math(value) if low is None else f"{_math(value)} [{_math(low)}, {_math(high)}]"
