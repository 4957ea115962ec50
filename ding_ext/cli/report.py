"""Write the report for a folder of runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ding_ext.cli.common import heavy_imports, short_path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="a folder with run folders anywhere below it")
    add("--x", choices=("steps", "seconds"), help="the curves' x axis (default: both)")
    add("--y", default="return", metavar="FIGURE", help="any figure of metrics.jsonl, such as success")
    add(
        "--label",
        action="append",
        default=[],
        nargs=2,
        metavar=("KEY=VALUE", "NAME"),
        help="call the variants or problems with this setting NAME. A figure in place of KEY=VALUE names its axis",
    )


def run(arguments: Namespace) -> int:
    report(Path(arguments.folder).expanduser(), x=arguments.x, y=arguments.y, labels=dict(arguments.label))
    return 0


def report(folder: Path, **options: Any) -> None:
    with heavy_imports():
        from ding_ext.studies.report import write_report

    rows = write_report(folder, **options)
    for index, row in enumerate(rows):
        if index == 0 or row.problem != rows[index - 1].problem:
            print(row.problem)
        score = "no score" if row.iqm is None else f"interquartile mean {row.iqm:.4g}"
        solved = "" if row.solved is None else f", {row.solved} of {row.runs} solved"
        print(f"  {row.label}: {score}{solved}")
    print(f"Report: {short_path(folder / 'report.html')}")
