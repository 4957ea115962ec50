"""A bar on a terminal, and plain lines in a pipe."""

import contextlib
import sys

from tqdm import tqdm


class Progress:
    def __init__(self, total: int, unit: str, show: bool, done: int = 0) -> None:
        terminal = sys.stdout.isatty() and sys.stderr.isatty()
        self._lines = sys.stdout if show and not terminal else None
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
        elif self._lines is not None:
            with contextlib.suppress(BrokenPipeError):  # a reader that has left is no reason to lose the run
                print(line, file=self._lines, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
