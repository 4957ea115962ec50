"""Dotted keys: reading KEY=VALUE, and getting, setting and comparing by key."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ding_ext.core.errors import ConfigError
from ding_ext.settings import text
from ding_ext.settings.limits import check_depth


def split_assignment(argument: str) -> tuple[str, str]:
    key, _, value = argument.partition("=")
    if not value.strip() or not all(key.strip().split(".")):
        raise ConfigError(f"{argument!r} must have the form KEY=VALUE, such as env.n_bits=8.")
    return key.strip(), value


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """All of them apply. Where two set the same thing, the later one wins."""
    overrides: dict[str, Any] = {}
    for key, typed in map(split_assignment, arguments):
        overrides = combine(overrides, {key: _parse_value(key, typed.strip())})
    return overrides


def _parse_value(key: str, typed: str) -> Any:
    is_bare = not typed.startswith(("'", '"', "!!"))
    if is_bare and key == text.FREE_TEXT:
        return typed
    value = text.parse(typed, f"{key}={typed}"[:200])
    return typed if is_bare and isinstance(value, str) else value  # YAML would drop " #1" as a comment


def combine(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Two sets of overrides as one, in which `later` wins however either of them spells a setting."""
    winners = {_setting(key): value for key, value in flatten(later).items() if not isinstance(value, Mapping)}
    cleared = tuple(f"{key}." for key, value in winners.items() if value is None)

    def remainder(section: Mapping[str, Any], at: str) -> dict[str, Any]:
        kept = {}
        for name, value in section.items():
            key = f"{at}{name}"
            if _setting(key) in winners or key.startswith(cleared):
                continue
            if not isinstance(value, Mapping) or not value:
                kept[name] = value
            elif rest := remainder(value, f"{key}."):
                kept[name] = rest
        return kept

    combined = remainder(earlier, "")
    for key, value in later.items():
        combined[key] = _joined(combined.get(key), value)
    return combined


def _setting(key: str) -> str:
    """`policy.exploration=ucb` is short for `policy.exploration.path=ucb`. The user's own `path` names a file."""
    is_file = key.startswith(("env.", "data.")) or "kwargs." in key
    return key if is_file else key.removesuffix(".path")


def _joined(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, str) and isinstance(later, Mapping):
        earlier = {"path": earlier}
    return merge(earlier, later) if isinstance(earlier, Mapping) and isinstance(later, Mapping) else later


def merge(base: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in other.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def nest(section: Mapping[str, Any], at: str = "") -> dict[str, Any]:
    """Spells out the dotted keys of a file. Those within `kwargs` or an env's setting are the user's own data."""
    nested: dict[str, Any] = {}
    for key, value in section.items():
        name, dot, rest = key.partition(".") if isinstance(key, str) else (key, "", "")
        if dot:
            check_depth(key.count("."), f"The key {key[:40]}")
            value = {rest: value}
        is_data = at == "env." or str(name).endswith("kwargs")
        if isinstance(value, Mapping) and (dot or not is_data):
            value = nest(value, f"{at}{name}.")
        nested[name] = _united(nested[name], value, f"{at}{name}") if name in nested else value
    return nested


def _united(first: Any, second: Any, key: str) -> dict[str, Any]:
    if isinstance(first, str) != isinstance(second, str):  # a component's name, and settings for it
        first, second = ({"path": part} if isinstance(part, str) else part for part in (first, second))
    if not isinstance(first, Mapping) or not isinstance(second, Mapping):
        raise ConfigError(f"The key {key} appears twice.")
    shared = {name: _united(first[name], second[name], f"{key}.{name}") for name in first if name in second}
    return {**first, **second, **shared}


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
    check_depth(len(sections), f"The key {key[:40]}")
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
