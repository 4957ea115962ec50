"""Train a config over seeds and a grid, and write a report."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ding_ext.cli.common import add_overrides, add_overwrite, add_source, data_override, heavy_imports, source
from ding_ext.cli.report import report


def add_arguments(parser: ArgumentParser) -> None:
    add_source(parser)
    add = parser.add_argument
    add("-o", "--output-dir", required=True, metavar="DIR", help="each run gets a folder below it")
    add("--seeds", default="0-2", help="such as 0-4 or 1,3,7-9 (default: %(default)s)")
    add("--grid", action="append", default=[], metavar="KEY=A,B", help="values to try; repeat it for more keys")
    add_workers(parser)
    add_overwrite(parser)
    add_overrides(parser)


def add_workers(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="runs at a time (default: one for each core)")
    parser.add_argument("--ray", metavar="ADDRESS", help="run on your Ray cluster")


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext.settings.overrides import parse_overrides
        from ding_ext.studies.contrast import defines_problem
        from ding_ext.studies.plan import parse_grid, parse_seeds, plan_jobs
        from ding_ext.studies.report import check_report_replaceable
        from ding_ext.studies.sweep import sweep

    seeds, grid = parse_seeds(arguments.seeds), parse_grid(arguments.grid)
    jobs = plan_jobs(source(arguments), parse_overrides(arguments.overrides) | data_override(arguments), grid, seeds)
    root = Path(arguments.output_dir).expanduser()
    check_report_replaceable(root, arguments.overwrite, with_aggregate=any(map(defines_problem, grid)))
    failures = sweep(jobs, root, arguments.workers, arguments.ray, progress=True)
    report(root, overwrite=arguments.overwrite)
    for name, error in failures.items():
        print(f"error: {name}: {error}", file=sys.stderr)
    return 1 if failures else 0
