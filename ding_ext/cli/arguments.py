"""The flags of each command. Imports nothing heavy, so `--help` answers at once."""

import argparse
from collections.abc import Sequence

_COMMANDS = {
    "train": "Train one config.",
    "eval": "Evaluate a trained run on fresh episodes.",
    "sweep": "Train a config over seeds and a grid, and write a report.",
    "report": "Write the report for a folder of runs.",
    "list": "Show the envs, policies, strategies and shipped configs.",
}
_CONFIG = "a .py, .yaml or .json file, or the name of a shipped config"


def parse_arguments(argv: Sequence[str]) -> tuple[str, argparse.Namespace]:
    """The name of a function in `commands`, and its arguments."""
    summary = "\n".join(f"  {name:8}{purpose}" for name, purpose in _COMMANDS.items())
    top = argparse.ArgumentParser("ding-ext", epilog=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
    top.add_argument("command", choices=_COMMANDS)
    command = top.parse_args(argv[:1]).command
    # Not a subparser, since those cannot take overrides anywhere among the flags.
    return f"run_{command}", _parser(command).parse_intermixed_args(argv[1:])


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"ding-ext {command}", description=_COMMANDS[command])
    add = parser.add_argument
    if command == "train":
        add("-c", "--config", help=_CONFIG)
        add("-s", "--seed", type=int, help="short for seed=SEED")
        add("-o", "--output-dir", metavar="DIR", help="the run folder (default: a new one under runs/)")
        add("--resume", action="store_true", help="go on with the run in DIR")
        add("--print-config", action="store_true", help="print the resolved config and stop")
    elif command == "eval":
        add("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
        add("--episodes", type=int, metavar="N", help="default: the run's env.n_evaluator_episode")
        add("--json", action="store_true", help="print one JSON object")
        add("--video", metavar="FILE", help="film one episode as .mp4 or .gif")
    elif command == "sweep":
        add("-c", "--config", required=True, help=_CONFIG)
        add("-o", "--output-dir", required=True, metavar="DIR", help="each cell becomes a run folder below it")
        add("--seeds", default="0-2", help="such as 0-4 or 1,3,7-9 (default: %(default)s)")
        add("--grid", action="append", default=[], metavar="KEY=A,B", help="values to try; repeat it for more keys")
        add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
        add("--ray", metavar="ADDRESS", help="run the cells on your Ray cluster")
    elif command == "report":
        add("folder", metavar="DIR", help="a folder with run folders anywhere below it")
    if command in ("train", "eval", "sweep"):
        add("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="such as env.n_bits=8")
    return parser
