"""List all that is wrong with a log, and say how it is read."""

import json
from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overrides, data_override, heavy_imports
from ding_ext.core.errors import ConfigError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="FILE", help="a log, as CSV or Parquet, or a Minari folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    """Returns 0 if `train` would take the file."""
    with heavy_imports():
        from ding_ext.settings.overrides import parse_overrides
        from ding_ext.sources import resolve
        from ding_ext.sources.log import LogSource
        from ding_ext.tables.problems import Problem, Problems

    overrides, refusal = parse_overrides(arguments.overrides) | data_override(arguments), ""
    try:
        source = resolve({}, overrides).source
        notes, problems = source.describe() if isinstance(source, LogSource) else [], list[Problem]()
    except Problems as error:
        notes, problems, refusal = [*error.notes], [*error.problems], str(error)
    except ConfigError as error:  # of the settings, or of a file that cannot be read at all
        message, _, remedy = str(error).partition(". ")
        notes, problems, refusal = [], [Problem("file", 0, [], message, remedy or message)], str(error)
    if arguments.json:
        print(json.dumps({"problems": [problem._asdict() for problem in problems], "notes": notes}))
    else:
        print(*notes, refusal or "No problems.", sep="\n")
    return 2 if problems else 0
