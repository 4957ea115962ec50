"""A bar on a terminal, and plain lines in a pipe."""

import contextlib
import sys

from tqdm import tqdm


def say(line: str) -> None:
    with contextlib.suppress(OSError):  # a reader that has left, or a full disk, is no reason to lose the run
        print(line, flush=True)


class Progress:
    def __init__(self, total: int, unit: str, show: bool, done: int = 0) -> None:
        terminal = sys.stdout.isatty() and sys.stderr.isatty()
        self._lines = show and not terminal
        self._bar = None
        if show and terminal:
            self._bar = tqdm(total=total, initial=done, unit=f" {unit}", unit_scale=total > 9999, leave=False)

    def advance(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(min(done, self._bar.total) - self._bar.n)

    def report(self, line: str, short: str) -> None:
        """`line` goes to a pipe, and `short` stands beside the bar."""
        if self._bar is not None:
            self._bar.set_postfix_str(short, refresh=False)
        elif self._lines:
            say(line)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
