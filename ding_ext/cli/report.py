"""Write the report for a folder of runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ding_ext.cli.common import heavy_imports, short_path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a folder with run folders anywhere below it")


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext.studies.report import write_report

    folder = Path(arguments.folder).expanduser()
    for row in write_report(folder):
        score = "no score" if row.iqm is None else f"interquartile mean {row.iqm:.4g}"
        print(f"{row.variant}: {score}, {row.solved} of {row.runs} solved")
    print(f"Report: {short_path(folder / 'report.html')}")
    return 0
