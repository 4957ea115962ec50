"""Write a log of a trained run's slates."""

import functools
from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overrides, add_overwrite, add_trust, heavy_imports


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a .csv or .parquet file")
    parser.add_argument("--episodes", type=int, metavar="N", help="default: the run's env.n_evaluator_episode")
    add_trust(parser)
    add_overwrite(parser)
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext.recommenders.logs.commands import collect
        from ding_ext.resolve.stored import load_run
        from ding_ext.settings.overrides import parse_overrides

    load = functools.partial(load_run, arguments.run_dir, trust=arguments.trust)
    overrides = parse_overrides(arguments.overrides)
    sessions, rows, seed = collect(load, arguments.output, arguments.episodes, overrides, arguments.overwrite)
    print(f"Wrote {rows:,} rows of {sessions:,} sessions to {arguments.output}, with seed={seed}.")
    return 0
