"""Finding the command and its flags. A command's module imports nothing heavy until it runs, so `--help` is quick."""

import argparse
import importlib
import json
from collections.abc import Sequence
from types import ModuleType

COMMANDS = (
    "train",
    "eval",
    "compare",
    "tune",
    "explain",
    "export",
    "collect",
    "check",
    "estimate",
    "sweep",
    "search",
    "report",
    "list",
)


def parse_arguments(argv: Sequence[str]) -> tuple[ModuleType, argparse.Namespace]:
    """The command's module, and the arguments for its `run`."""
    modules = {name: importlib.import_module(f"ding_ext.cli.{name}") for name in COMMANDS}
    summary = "\n".join(f"  {name:10}{module.__doc__}" for name, module in modules.items())
    top = argparse.ArgumentParser("ding-ext", epilog=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
    top.add_argument("command", choices=COMMANDS)
    name = top.parse_args(argv[:1]).command
    # Not a subparser, since those cannot take overrides anywhere among the flags.
    parser = argparse.ArgumentParser(f"ding-ext {name}", description=modules[name].__doc__)
    modules[name].add_arguments(parser)
    arguments = parser.parse_intermixed_args(argv[1:])
    if getattr(arguments, "env", None) and (getattr(arguments, "config", None) or getattr(arguments, "resume", False)):
        arguments.overrides.insert(0, f"env={json.dumps(arguments.env)}")  # beside a config, --env is an override
    return modules[name], arguments
