"""Sorting runs into problems and variants, and naming each."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ding_ext.core.errors import ConfigError
from ding_ext.settings.overrides import parse_overrides
from ding_ext.settings.run import task_names
from ding_ext.studies.contrast import Config, contrast, defines_problem, identity, in_full, in_short, shown
from ding_ext.studies.reading import Run

_INCIDENTAL = {"seed", "exp_name", "threads", "checkpoint_seconds", "module_path"}
Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Variant:
    """Runs that differ only in the seed. Their returns are comparable with those of the same problem alone."""

    problem: str
    name: str  # unique in the folder
    differences: str  # from the problem's other variants, in full
    label: str  # short, and unique in the problem
    runs: list[Run]


class Labels:
    """The user's names for whatever has a setting: {"policy.exploration=ucb": "UCB"}."""

    def __init__(self, names: Mapping[str, str], runs: Sequence[Run]) -> None:
        self._names = [(*parse_overrides([setting]).popitem(), name) for setting, name in names.items()]
        for key, value, _ in self._names:
            if not any(_has(run, key, value) for run in runs):
                raise ConfigError(f"--label {key}={value}: no run has this setting.")

    def of(self, runs: Sequence[Run], problem: bool) -> str:
        rules = [rule for rule in self._names if defines_problem(rule[0]) == problem]
        return ", ".join(name for key, value, name in rules if any(_has(run, key, value) for run in runs))


def _has(run: Run, key: str, value: Any) -> bool:
    held = [run.config[name] for name in (key, f"{key}.path") if name in run.config]
    return any(other == value or shown(other) == shown(value) for other in held)


def find_variants(runs: Sequence[Run], names: Mapping[str, str] | None = None) -> list[Variant]:
    labels = Labels(names or {}, runs)
    problems = list(_grouped(runs, lambda run: identity(_problem(run))).values())
    titles = [labels.of(peers, problem=True) or _task(peers[0]) for peers in problems]
    titles = _told_apart(titles, [_problem(peers[0]) for peers in problems])
    variants = []
    for title, peers in zip(titles, problems, strict=True):
        groups = list(_grouped(peers, lambda run: identity(_method(run))).values())
        methods = [_method(group[0]) for group in groups]
        given = _told_apart([labels.of(group, problem=False) for group in groups], methods)
        for group, own, label in zip(groups, contrast(methods), given, strict=True):
            config, differences = group[0].config, in_full(own)
            if len(problems) > 1:
                name = f"{title}: {differences}" if differences else title
            else:
                name = differences or str(config.get("exp_name", title))
            label = label or in_short(own) or str(config.get("policy.type", name))
            variants.append(Variant(title, name, differences, label, group))
    return variants


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Hashable, list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _problem(run: Run) -> Config:
    return {key: value for key, value in run.config.items() if defines_problem(key)}


def _method(run: Run) -> Config:
    return {key: value for key, value in run.config.items() if not defines_problem(key) and key not in _INCIDENTAL}


def _task(run: Run) -> str:
    return " ".join(str(run.config.get(key, "unreadable")) for key in ("env.type", *task_names(run.config)))


def _told_apart(names: Sequence[str], configs: Sequence[Config]) -> list[str]:
    """Where several configs share a name, it gains what differs between them."""
    distinct = list(names)
    for name, indices in _grouped(range(len(names)), names.__getitem__).items():
        for index, own in zip(indices, contrast([configs[index] for index in indices]), strict=True):
            if name and own:
                distinct[index] = f"{name} ({in_short(own)})"
    return distinct
