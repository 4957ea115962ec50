"""Planning a sweep: one checked config for each combination of the grid and each seed."""

import itertools
import math
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ding_ext.core.errors import ConfigError
from ding_ext.resolve import resolve
from ding_ext.settings import text
from ding_ext.settings.loading import Source
from ding_ext.settings.overrides import split_assignment

MAX_CELLS = 10_000


class Cell(NamedTuple):
    name: str  # its folder, relative to the sweep's
    config: dict[str, Any]
    resumable: bool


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


def plan_cells(
    source: Source, overrides: Mapping[str, Any], grid: Mapping[str, Sequence[Any]], seeds: Sequence[int]
) -> list[Cell]:
    """Builds each variant's env and policy once, so that any mistake shows before anything runs."""
    if "seed" in {*overrides, *grid}:
        raise ConfigError("A sweep takes its seeds from --seeds.")
    _check_size(len(seeds) * math.prod(map(len, grid.values())))
    cells = {}
    for values in itertools.product(*grid.values()):
        variant = dict(zip(grid, values, strict=True))
        label = ",".join(f"{key}={value}" for key, value in variant.items())
        try:
            experiment = resolve(source, {**overrides, **variant})
            experiment.make_policy()
        except ConfigError as error:
            raise ConfigError(f"With {label}: {error}" if label else str(error)) from error
        for seed in seeds:
            name = f"{_folder_name(label)}/seed_{seed}" if label else f"seed_{seed}"
            cells[name] = Cell(name, experiment.config | {"seed": seed}, not experiment.is_stock)
    return list(cells.values())


def _folder_name(label: str) -> str:
    safe = re.sub(r"[^\w=,.+-]+", "_", label)[:100]
    return safe if safe == label else f"{safe}_{zlib.crc32(label.encode()):08x}"


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise ConfigError(f"The sweep would have {cells:,} cells, and the limit is {MAX_CELLS:,}.")
