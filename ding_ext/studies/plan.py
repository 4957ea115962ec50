"""Planning a sweep: one checked config for each combination of the grid and each seed."""

import itertools
import math
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ding_ext.core.errors import ConfigError
from ding_ext.plan.source import Plan
from ding_ext.settings import text
from ding_ext.settings.loading import Config, plain
from ding_ext.settings.overrides import combine, get, split_assignment
from ding_ext.sources import resolve
from ding_ext.studies.stopping import MedianRule

MAX_RUNS = 10_000


class Job(NamedTuple):
    """A run that is to be trained."""

    name: str  # its folder, relative to the sweep's
    config: dict[str, Any]
    resumable: bool
    stopping: MedianRule | None = None  # stops a weak trial of a search


def parse_seeds(argument: str) -> list[int]:
    seeds: list[int] = []
    for part in argument.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise ConfigError(f"--seeds {argument}: write seeds as 0-4 or 1,3,7-9.")
        _check_size(len(seeds) + len(span))
        seeds += span
    return list(dict.fromkeys(seeds))


def parse_grid(arguments: Iterable[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for key, values in map(split_assignment, arguments):
        grid.setdefault(key, []).extend(text.parse(f"[{values}]", f"--grid {key}={values}"))
    return grid


def plan_jobs(
    source: Config, overrides: Mapping[str, Any], grid: Mapping[str, Sequence[Any]], seeds: Sequence[int]
) -> list[Job]:
    """Checks every variant, so that any mistake shows before anything runs. The grid wins over the overrides."""
    if "seed" in {*overrides, *grid}:
        raise ConfigError("A sweep takes its seeds from --seeds.")
    _check_size(len(seeds) * math.prod(map(len, grid.values())))
    jobs = {}
    for values in itertools.product(*grid.values()):
        variant = dict(zip(grid, values, strict=True))
        plan = check_variant(source, overrides, variant)
        # A number goes by its value, unless the setting is text.
        texts = {key for key in variant if isinstance(get(plan.config, key), str)}
        label = ",".join(f"{key}={value if key in texts else plain(value)}" for key, value in variant.items())
        for seed in seeds:
            name = f"{_folder_name(label)}/seed_{seed}" if label else f"seed_{seed}"
            jobs[name] = Job(name, plan.config | {"seed": seed}, plan.policy_class is not None)
    return list(jobs.values())


def check_variant(source: Config, overrides: Mapping[str, Any], variant: Mapping[str, Any]) -> Plan:
    """Builds the env and the policy once."""
    try:
        for (key, value), (other, other_value) in itertools.permutations(variant.items(), 2):
            if combine({key: value}, {other: other_value}).get(key, ...) != value:
                raise ConfigError(f"{other} undoes {key}. Vary only one of them.")
        plan = resolve(source, combine(overrides, variant))
        plan.make_policy()
    except ConfigError as error:
        label = ",".join(f"{key}={value}" for key, value in variant.items())
        raise ConfigError(f"With {label}: {error}" if label else str(error)) from error
    return plan


def _folder_name(label: str) -> str:
    safe = re.sub(r"[^\w=,.+-]+", "_", label)[:100]
    return safe if safe == label else f"{safe}_{zlib.crc32(label.encode()):08x}"


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise ConfigError(f"The sweep would have {runs:,} runs, and the limit is {MAX_RUNS:,}.")
