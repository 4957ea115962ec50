"""The flags and the wording that several commands share."""

import contextlib
import gc
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError


def add_source(parser: ArgumentParser) -> None:
    parser.add_argument("-c", "--config", help="a .py, .yaml or .json file, or the name of a shipped config")
    examples = "LunarLander-v3, module:Class, dm_control/cheetah-run, bsuite/catch/0 or recsim/interest_evolution"
    parser.add_argument("--env", metavar="NAME", help=f"such as {examples}. Without -c, the learner is picked for you")
    parser.add_argument("--data", metavar="FILE", help="learn from a log of episodes or clicks: CSV, Parquet or Minari")


def source(arguments: Namespace) -> str | dict[str, Any]:
    """The config that -c or --env gives."""
    if not arguments.config and not arguments.env:
        if arguments.data:
            return {}
        raise ConfigError("Name a config with -c, or an env with --env. `ding-ext list` shows the choices.")
    return arguments.config or {"env": arguments.env}


def data_override(arguments: Namespace) -> dict[str, Any]:
    return {"data.path": str(Path(arguments.data).expanduser().absolute())} if arguments.data else {}


def add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="such as env.n_bits=8")


def add_space(parser: ArgumentParser, more_help: str, required: bool = False) -> None:
    about = f"0.8..1.0, log:1e-4..1e-2 or 64,128,256; {more_help}"
    parser.add_argument("--space", action="append", default=[], required=required, metavar="KEY=RANGE", help=about)


def typed_ranges(arguments: Namespace) -> dict[str, str]:
    from ding_ext.settings.overrides import split_assignment

    if len(ranges := dict(map(split_assignment, arguments.space))) < len(arguments.space):
        raise ConfigError("--space gives one key two ranges.")
    return ranges


def add_trust(parser: ArgumentParser) -> None:
    parser.add_argument("--trust", action="store_true", help="run the code that someone else's run folder names")


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace output files even if they are not ding_ext's")


@contextlib.contextmanager
def heavy_imports() -> Iterator[None]:
    """Imports leave millions of objects and no garbage, so collecting during or after them is wasted time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def short_path(path: str | Path) -> str:
    return os.path.relpath(path) if Path(path).absolute().is_relative_to(Path.cwd()) else str(path)
