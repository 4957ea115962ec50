"""Write a log of a trained run's slates."""

from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overrides, heavy_imports


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a new .csv or .parquet file")
    parser.add_argument("--episodes", type=int, metavar="N", help="default: the run's env.n_evaluator_episode")
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext import api
        from ding_ext.recommenders.logs.commands import collect
        from ding_ext.settings.overrides import parse_overrides

    experiment, policy = api.load_run(arguments.run_dir, parse_overrides(arguments.overrides))
    episodes, rows = collect(experiment, policy, arguments.output, arguments.episodes)
    print(f"Wrote {rows:,} rows of {episodes:,} sessions to {arguments.output}.")
    return 0
