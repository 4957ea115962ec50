"""The three ways in which a command can stop early, and help for misspelt names."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """The user's mistake, found before any work starts. Exit status 2."""


class RunError(RuntimeError):
    """A run cannot go on, for a cause that the message names. Exit status 1."""


class EnvError(RunError):
    """The env raised, or gave a value that is not finite. The learner has not seen that step."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, and its progress is saved. Exit status 130."""


def describe(error: BaseException) -> str:
    """One phrase for any exception. Ours explain themselves; the others need their type."""
    ours = isinstance(error, ConfigError | RunError)
    return str(error) if ours else f"{type(error).__name__}: {error}"


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or lists them."""
    names = sorted(known)

    def nearest(count: int, cutoff: float) -> list[str]:
        folded = {other.lower(): other for other in names}
        return [folded[match] for match in difflib.get_close_matches(str(name).lower(), folded, count, cutoff)]

    if near := nearest(3, 0.7):
        return f"Did you mean {' or '.join(near)}?"
    if len(names) > 30:
        return f"The nearest are: {', '.join(nearest(10, 0))}."
    return f"The choices are: {', '.join(names)}."
