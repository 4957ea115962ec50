"""The ways in which a command can stop early or warn, and help for misspelt names."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """The user's mistake, found before any work starts. Exit status 2."""


class RunError(RuntimeError):
    """A run cannot go on, for a cause that the message names. Exit status 1."""


class Diverged(RunError):
    """A learner's loss or output is no longer finite."""


class EnvError(RunError):
    """The env raised, or gave a value that is not finite or does not fit. The learner never saw that step."""


class NoLegalActionError(EnvError, ValueError):
    """The env's fault in a run, and a bad argument where a policy or a strategy is called directly."""

    def __init__(self, message: str = "The action mask leaves no legal action.") -> None:
        super().__init__(message)


class Interrupted(KeyboardInterrupt):
    """A signal, such as Ctrl-C, stopped a run, and its progress is saved. Exit status 130."""


class Notice(UserWarning):
    """Something that the user should know, and that stops nothing."""


def describe(error: BaseException) -> str:
    """One phrase for any exception. Ours explain themselves; the others need their type."""
    if isinstance(error, SystemExit):
        return f"It called sys.exit({error.code!r})."
    if model_traceback := vars(error).get("model_traceback"):  # from a SimulationEnv
        return f"\n{model_traceback}"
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
