"""The `ding-ext` command: argument parsing and printing only."""

import contextlib
import errno
import functools
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ding_ext.cli.arguments import parse_arguments
from ding_ext.core.errors import ConfigError, Notice, RunError


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when finished, 2 for the user's mistake, 3 for a missed limit, 130 when interrupted, or else 1."""
    command, arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = functools.partial(_show_warning, warnings.showwarning)
            status = command.run(arguments)
        sys.stdout.flush()
        return status
    except (ConfigError, RunError) as error:
        _complain(f"error: {error}")
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt as interrupt:
        _complain(str(interrupt) or "Interrupted.")
        return 130
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EIO, errno.EFBIG) or error.filename:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would try it again on exit
        if error.errno != errno.EPIPE:  # there the reader has just left, as `head` does
            _complain(f"error: Cannot write to standard output: {error.strerror}. A run's folder is not affected.")
        return 1


def _show_warning(show_other: Callable[..., None], message: Warning | str, category: type, *rest: Any) -> None:
    if category is Notice:
        _complain(f"warning: {message}")
    else:
        show_other(message, category, *rest)


def _complain(line: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may have hung up
        print(line, file=sys.stderr)
