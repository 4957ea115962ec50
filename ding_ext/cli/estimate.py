"""Estimate a trained run's value from a log."""

import functools
import json
from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overrides, heavy_imports


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("--data", required=True, metavar="FILE", help="a log, as CSV or Parquet")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext import api
        from ding_ext.recommenders.logs.commands import estimate
        from ding_ext.settings.overrides import parse_overrides

    load = functools.partial(api.load_run, arguments.run_dir)
    found = estimate(load, arguments.data, parse_overrides(arguments.overrides))
    if arguments.json:
        print(json.dumps({name: {"value": e.value, "low": e.low, "high": e.high} for name, e in found.items()}))
        return 0
    print(f"{'Estimate':22}{'Value':>10}   95% interval")
    for name, e in found.items():
        label = name if name in ("step_reward", "return") else f"  {name}"
        print(f"{label:22}{e.value:>10.4g}   {e.low:.4g} to {e.high:.4g}")
    return 0
