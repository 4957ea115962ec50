"""Dotted keys: reading KEY=VALUE, and getting, setting and comparing by key."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ding_ext.core.errors import ConfigError
from ding_ext.settings import text


def split_assignment(argument: str) -> tuple[str, str]:
    key, _, value = argument.partition("=")
    if not value.strip() or not all(key.strip().split(".")):
        raise ConfigError(f"{argument!r} must have the form KEY=VALUE, such as env.n_bits=8.")
    return key.strip(), value


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    pairs = [split_assignment(argument) for argument in arguments]
    return {key: text.parse(value, f"{key}={value}") for key, value in pairs}


def flatten(
    tree: Mapping[str, Any], is_leaf: Callable[[str], bool] = lambda key: False, at: str = ""
) -> dict[str, Any]:
    """Each value by its dotted key. An empty section is a value, and so is one whose key `is_leaf`."""
    flat = {}
    for name, value in tree.items():
        key = f"{at}{name}"
        descend = isinstance(value, Mapping) and value and not is_leaf(key)
        flat.update(flatten(value, is_leaf, f"{key}.") if descend else {key: value})
    return flat


def get(tree: Any, key: str, default: Any = None) -> Any:
    for name in key.split("."):
        if not isinstance(tree, Mapping) or name not in tree:
            return default
        tree = tree[name]
    return tree


def assign(tree: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for depth, name in enumerate(sections, 1):
        if tree.get(name) is None:
            tree[name] = {}
        tree = tree[name]
        if not isinstance(tree, dict):
            raise ConfigError(f"Cannot set {key}: {'.'.join(sections[:depth])} is {tree!r}, not a section.")
    tree[last] = value


def keep_only(section: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """The part of `section` whose dotted keys are among `keys`. A kept key with no known children is kept whole."""
    known, kept = set(keys), {}
    for name, value in section.items():
        children = [key.removeprefix(f"{name}.") for key in known if key.startswith(f"{name}.")]
        if children and isinstance(value, Mapping):
            kept[name] = keep_only(value, children)
        elif name in known:
            kept[name] = value
    return kept


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    before, after = flatten(old), flatten(new)
    return {key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)}
