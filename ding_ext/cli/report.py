"""Write the report for a folder of runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ding_ext.cli.common import add_overwrite, heavy_imports, short_path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="a folder with run folders anywhere below it")
    add("--x", choices=("steps", "seconds"), help="the curves' x axis (default: both)")
    add("--y", default="return", metavar="METRIC", help="any key of metrics.jsonl, such as success")
    add(
        "--label",
        action="append",
        default=[],
        nargs=2,
        metavar=("KEY=VALUE", "NAME"),
        help="call the variants or problems with this setting NAME. A metric in place of KEY=VALUE names its axis",
    )
    add_overwrite(parser)


def run(arguments: Namespace) -> int:
    folder = Path(arguments.folder).expanduser()
    report(folder, x=arguments.x, y=arguments.y, labels=dict(arguments.label), overwrite=arguments.overwrite)
    return 0


def report(folder: Path, **options: Any) -> None:
    with heavy_imports():
        from ding_ext.studies.report import write_report

    rows = write_report(folder, **options)
    for index, row in enumerate(rows):
        if index == 0 or row.problem != rows[index - 1].problem:
            print(row.problem)
        score = "no return" if row.no_return else "no score"
        if row.iqm is not None:
            interval = "" if row.iqm_low is None else f" (95%: {row.iqm_low:.4g} to {row.iqm_high:.4g})"
            score = f"interquartile mean {row.iqm:.4g}{interval}"
        solved = "" if row.solved is None else f", {row.solved} of {row.runs} solved"
        print(f"  {row.label}: {score}{solved}")
    print(f"Report: {short_path(folder / 'report.html')}")
