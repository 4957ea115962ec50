"""Sorting runs into problems and variants, and naming each."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import Fact, keys_with
from ding_ext.settings.overrides import parse_overrides
from ding_ext.settings.run import task_names
from ding_ext.studies.contrast import Config, contrast, defines_problem, identity, in_full, in_short, shown
from ding_ext.studies.reading import Run

_INCIDENTAL = keys_with(Fact.INCIDENTAL)
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclasses.dataclass(frozen=True)
class Variant:
    """Runs that differ only in the seed. Their returns are comparable with those of the same problem alone."""

    problem: str
    name: str  # unique in the folder
    differences: str  # from the problem's other variants, in full
    label: str  # short, and unique in the problem
    estimated: bool  # its scores come from a log, and no episode was played
    runs: list[Run]

    def by_seed(self, value_of: Callable[[Run], Any], failed: float | None = None) -> list[Any]:
        """One value for each seed that has any. Runs that repeat a seed add no evidence, so they are averaged.

        A seed whose runs all failed gets `failed`, if that is given.
        """
        values = []
        for runs in _grouped(self.runs, lambda run: run.config.get("seed", run.name)).values():
            if known := [value for run in runs if (value := value_of(run)) is not None]:
                values.append(np.mean(known, axis=0))
            elif failed is not None and all(run.failed for run in runs):
                values.append(failed)
        return values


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
    settings = [_problem(peers[0]) for peers in problems]
    defaults = _told_apart([_task(peers[0]) for peers in problems], settings)
    given = [labels.of(peers, problem=True) or default for peers, default in zip(problems, defaults, strict=True)]
    titles = _told_apart(given, settings)
    tables = {
        (title + (" (estimated from a log)" if estimated else ""), estimated): peers
        for title, problem in zip(titles, problems, strict=True)
        for estimated, peers in _by_estimation(problem).items()
    }
    return [variant for key, peers in tables.items() for variant in _variants(*key, peers, labels, len(tables) == 1)]


def _by_estimation(runs: Sequence[Run]) -> dict[bool, list[Run]]:
    """Estimates stand apart from measured returns. A failed run is neither, and joins any estimates."""
    any_estimate = any(run.result.get("estimated") for run in runs)
    return _grouped(runs, lambda run: any_estimate if run.failed else bool(run.result.get("estimated")))


def _variants(
    problem: str, estimated: bool, runs: Sequence[Run], labels: Labels, only_problem: bool
) -> Iterator[Variant]:
    groups = list(_grouped(runs, lambda run: identity(_method(run))).values())
    methods = [_method(group[0]) for group in groups]
    contrasts, names, short = contrast(methods), [], []
    for group, own in zip(groups, contrasts, strict=True):
        config = group[0].config
        if only_problem:
            names.append(in_full(own) or str(config.get("exp_name", problem)))
        else:
            names.append(f"{problem}: {in_full(own)}" if own else problem)
        short.append(labels.of(group, problem=False) or in_short(own) or str(config.get("policy.type", names[-1])))
    for name, own, label, group in zip(names, contrasts, _told_apart(short, methods), groups, strict=True):
        yield Variant(problem, name, in_full(own), label, estimated, group)


def _grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _problem(run: Run) -> Config:
    return {key: value for key, value in run.config.items() if defines_problem(key)}


def _method(run: Run) -> Config:
    return {key: value for key, value in run.config.items() if not defines_problem(key) and key not in _INCIDENTAL}


def _task(run: Run) -> str:
    names = {key: run.config[key] for key in task_names(run.config) if run.config[key] is not None}
    if "env.factory" in names:  # which takes the scenario's place
        names.pop("env.scenario", None)
    return " ".join(map(str, [run.config.get("env.type", "unreadable"), *names.values()]))


def _told_apart(names: Sequence[str], configs: Sequence[Config]) -> list[str]:
    """Where several configs share a name, it gains what differs between them."""
    distinct = list(names)
    for name, indices in _grouped(range(len(names)), names.__getitem__).items():
        for index, own in zip(indices, contrast([configs[index] for index in indices]), strict=True):
            if own:
                distinct[index] = f"{name} ({in_short(own)})"
    return distinct
