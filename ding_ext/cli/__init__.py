"""The `ding-ext` command: argument parsing and printing only."""

import os
import sys
from collections.abc import Sequence

from ding_ext.cli.arguments import parse_arguments
from ding_ext.core.errors import ConfigError, RunError


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when finished, 2 for the user's mistake, 130 when interrupted, and 1 for anything else."""
    command, arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    try:
        status = command.run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader has left, as `head` does. Python would try the pipe again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ConfigError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        return 130
