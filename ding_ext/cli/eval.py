"""Evaluate a trained run on fresh episodes."""

import json
import os
from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overrides, describe_figures, heavy_imports


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("--episodes", type=int, metavar="N", help="default: the run's env.n_evaluator_episode")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--video", metavar="FILE", help="film one episode as .mp4 or .gif")
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext import api
        from ding_ext.settings.overrides import parse_overrides

    overrides = parse_overrides(arguments.overrides)
    if arguments.video:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # pygame would look for a display, and print an error
    figures = api.evaluate(arguments.run_dir, overrides, episodes=arguments.episodes, video=arguments.video)
    if arguments.json:
        print(json.dumps(figures))
    else:
        print(describe_figures(figures))
        if arguments.video:
            print(f"Video: {arguments.video}")
    return 0
