"""Write a log of what a run, a rule or `random` does."""

from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overrides, add_overwrite, add_trust, heavy_imports


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="POLICY", help="a run folder, a checkpoint, module:function or random")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a .csv or .parquet file")
    parser.add_argument("--env", metavar="NAME", help="default: the run's own")
    parser.add_argument("--episodes", type=int, metavar="N", help="default: env.n_evaluator_episode")
    add_trust(parser)
    add_overwrite(parser)
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext.log_commands import collect
        from ding_ext.settings.overrides import parse_overrides

    options = {name: getattr(arguments, name) for name in ("env", "episodes", "trust", "overwrite")}
    log = collect(arguments.source, arguments.output, parse_overrides(arguments.overrides), **options)
    episodes = f"{log.episodes:,} {'sessions' if log.of_slates else 'episodes'}"
    print(f"Wrote {log.rows:,} rows of {episodes} to {arguments.output}, with seed={log.seed}.")
    return 0
