"""Evaluate a trained run on fresh episodes."""

import json
import os
from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overrides, add_overwrite, add_trust, heavy_imports
from ding_ext.cli.wording import describe_evaluation


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("--episodes", type=int, metavar="N", help="default: the run's env.n_evaluator_episode")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--video", metavar="FILE", help="record one episode as .mp4 or .gif")
    add_trust(parser)
    add_overwrite(parser)
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext import api
        from ding_ext.settings.overrides import parse_overrides

    overrides = parse_overrides(arguments.overrides)
    if arguments.video:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # pygame would look for a display, and print an error
    options = {name: getattr(arguments, name) for name in ("episodes", "video", "trust", "overwrite")}
    metrics = api.evaluate(arguments.run_dir, overrides, **options)
    if arguments.json:
        print(json.dumps(metrics))
    else:
        print(describe_evaluation(metrics))
        if arguments.video:
            print(f"Video: {arguments.video}")
    return 0
