"""Column names, which are compared without regard to letter case or to spaces for underscores."""

import fnmatch
from collections.abc import Iterable


def fold(name: str) -> str:
    return "_".join(name.lower().split())


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in map(fold, patterns))


def natural(text: str) -> tuple[int, str]:
    """Sorts as people do: user_2 before user_10."""
    return len(text), text
