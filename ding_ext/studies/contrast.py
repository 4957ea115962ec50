"""What sets configs apart, and how to say so. Configs are by dotted key here."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import ding_ext.envs  # noqa: F401 (their settings say which of them change the problem)
from ding_ext.core.settings import Fact, keys_with
from ding_ext.exploration.catalog import STRATEGIES, resolve_exploration, short_name
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import flatten

Config = Mapping[str, Any]

_STRATEGY = "policy.exploration"
_COMPONENTS = ".type", ".path"  # the keys that name one
_NEUTRAL_KEYS = keys_with(Fact.SAME_PROBLEM)


def defines_problem(key: str) -> bool:
    return key.startswith("env.") and ".".join(key.split(".")[:2]) not in _NEUTRAL_KEYS


def identity(config: Config) -> frozenset[tuple[str, Hashable]]:
    """Equal for equal configs. An empty setting equals a missing one, as in a run from before it existed."""
    given = {key: value for key, value in config.items() if value not in (None, [], {})}
    return frozenset((key, repr(value) if isinstance(value, list) else value) for key, value in given.items())


def contrast(configs: Sequence[Config]) -> list[dict[str, Any]]:
    """For each config, all its settings that differ from another's, but for those that a component's name implies."""
    givens = [dict(identity(config)) for config in configs]
    keys = {key for given in givens for key in given}
    found: list[dict[str, Any]] = [{} for _ in configs]
    for key in sorted(keys, key=_reading_order):
        values = [given.get(key) for given in givens]
        if len(set(values)) == 1:
            continue
        owners = [_owners(key, config) for config in configs]
        by_owners: dict[Hashable, set[Hashable]] = {}
        for owner, value in zip(owners, values, strict=True):
            by_owners.setdefault(owner, set()).add(value)
        differs_across = len(set(values) - {None}) > 1
        for config, owner, own in zip(configs, owners, found, strict=True):
            if len(by_owners[owner]) > 1 or (differs_across and not _is_strategy_default(key, config)):
                own.update(_setting(key, config))
    return found


def _reading_order(key: str) -> tuple[bool, int, str]:
    return key not in ("policy.type", f"{_STRATEGY}.path"), key.count("."), key


def _owners(key: str, config: Config) -> Hashable:
    """The names of the components that the key belongs to, such as the learner and its strategy."""
    sections = [key[:index] for index, character in enumerate(key) if character == "."]
    names = [section + suffix for section in sections for suffix in _COMPONENTS]
    return tuple(str(config.get(name)) for name in names if name != key)


def _setting(key: str, config: Config) -> dict[str, Any]:
    """The key with its value, or the section that is None in its place."""
    while key and key not in config:
        key = key.rpartition(".")[0]
    return {key: config[key]} if key else {}


def _is_strategy_default(key: str, config: Config) -> bool:
    defaults = _strategy_defaults(str(config.get(f"{_STRATEGY}.path")))
    return key in defaults and defaults[key] == config.get(key)


@functools.cache
def _strategy_defaults(path: str) -> dict[str, Any]:
    if path not in STRATEGIES.values():
        return {}
    defaults = plain(resolve_exploration(path))
    return flatten({name: value for name, value in defaults.items() if name != "path"}, at=f"{_STRATEGY}.")


def shown(value: Any) -> str:
    return short_name(value) if isinstance(value, str) else str(value)


def in_full(settings: Config) -> str:
    """As overrides would say it."""
    return ", ".join(f"{key.removesuffix('.path')}={shown(value)}" for key, value in settings.items())


def in_short(settings: Config) -> str:
    """The learner and the strategy by name alone, and other keys by their last part unless two share it."""
    keys = [key.removesuffix(".path") for key in settings]
    ends = [".".join(key.split(".")[-2 if key.endswith(".type") else -1 :]) for key in keys]
    parts = []
    for key, end, value in zip(keys, ends, settings.values(), strict=True):
        is_name = key in ("policy.type", _STRATEGY) and value is not None
        parts.append(shown(value) if is_name else f"{end if ends.count(end) == 1 else key}={shown(value)}")
    return ", ".join(parts)
