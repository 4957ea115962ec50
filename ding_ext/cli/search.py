"""Tune a config's settings, and check the best on fresh seeds."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ding_ext.cli.common import (
    add_overrides,
    add_overwrite,
    add_source,
    add_space,
    data_override,
    heavy_imports,
    short_path,
    source,
    typed_ranges,
)
from ding_ext.cli.report import report
from ding_ext.cli.sweep import add_workers


def add_arguments(parser: ArgumentParser) -> None:
    add_source(parser)
    add = parser.add_argument
    add("-o", "--output-dir", required=True, metavar="DIR", help="gets the trials, best.yaml and the report")
    add("--trials", type=int, required=True, metavar="N", help="settings to try, on one seed each")
    add_space(parser, "repeat it for more keys (default: the learner's own ranges)")
    add("--finalists", type=int, default=3, metavar="N", help="best trials to run again (default: %(default)s)")
    add("--repeats", type=int, default=5, metavar="N", help="fresh seeds for each of them (default: %(default)s)")
    add("--no-early-stopping", action="store_true", help="give every trial its whole budget")
    add_workers(parser)
    add_overwrite(parser)
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext.settings.overrides import parse_overrides
        from ding_ext.studies.contrast import in_full
        from ding_ext.studies.plan import check_variant
        from ding_ext.studies.report import check_report_replaceable
        from ding_ext.studies.search import Effort, declared_ranges, search

    effort = Effort(arguments.trials, arguments.finalists, arguments.repeats, not arguments.no_early_stopping)
    ranges = typed_ranges(arguments)
    start = check_variant(source(arguments), parse_overrides(arguments.overrides) | data_override(arguments), {})
    if not ranges and (ranges := declared_ranges(start)):
        print("Searching", *(f"--space {key}={span}" for key, span in ranges.items()))
    root = Path(arguments.output_dir).expanduser()
    overwrite = arguments.overwrite
    check_report_replaceable(root, overwrite)
    record = search(start, ranges, root, effort, arguments.workers, arguments.ray, progress=True, overwrite=overwrite)
    if len(record.trials) < effort.trials:
        print(f"Every point of the space has been tried, in {len(record.trials)} trials.")
    print(f"{record.describe_savings()} On fresh seeds:")
    report(root, y=start.settings.env.judged_by, overwrite=overwrite)
    changes = f" ({in_full(record.best_settings())})" if record.best_settings() else ""
    print(f"Best: {record.best}{changes}, in {short_path(root / 'best.yaml')}")
    return 0
