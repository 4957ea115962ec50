"""How deep and how large a config may be. A few hundred bytes of aliases can stand for gigabytes."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import yaml

from ding_ext.core.errors import ConfigError

MAX_DEPTH = 32
MAX_SIZE = 2**20  # values and characters of text, each counted as often as it is referred to


def check_depth(depth: int, source: str) -> None:
    if depth > MAX_DEPTH:
        raise ConfigError(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels, or contains itself.")


def check_size(tree: Any, source: str) -> None:
    """Takes values or YAML nodes. A part that is referred to many times is measured once, so a refusal is quick."""
    sizes: dict[tuple[int, int], int] = {}

    def measure(value: Any, depth: int) -> int:
        if (parts := _parts(value)) is None:
            return _leaf_size(value)
        check_depth(depth, source)
        if (id(value), depth) not in sizes:
            sizes[id(value), depth] = 1 + sum(measure(part, depth + 1) for part in parts)
        return sizes[id(value), depth]

    if measure(tree, 1) > MAX_SIZE:
        raise ConfigError(f"{source} is larger than the limit of 1 MiB for a config, once it is written out in full.")


def _parts(value: Any) -> Iterable[Any] | None:
    if isinstance(value, yaml.MappingNode):
        return itertools.chain.from_iterable(value.value)
    if isinstance(value, yaml.SequenceNode):
        return value.value
    if isinstance(value, Mapping):
        return itertools.chain(value, value.values())
    return value if isinstance(value, list | tuple) else None


def _leaf_size(value: Any) -> int:
    if isinstance(value, yaml.ScalarNode):
        value = value.value
    if isinstance(value, np.ndarray):
        return value.size
    return 1 + len(value) if isinstance(value, str | bytes) else 1
