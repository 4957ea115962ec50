"""Reading a folder of runs, grouping them into variants, and summarising each."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.exploration.catalog import short_name
from ding_ext.runs.folder import RunFolder
from ding_ext.settings.loading import read_tree
from ding_ext.settings.overrides import flatten
from ding_ext.settings.run import task_names
from ding_ext.studies.statistics import bootstrap_interval, chance_to_beat, interquartile_mean, median_to_solve

_INCIDENTAL = {"seed", "exp_name", "threads", "checkpoint_seconds", "module_path"}


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    config: dict[str, Any]  # by dotted key
    result: dict[str, Any]
    metrics: list[Mapping[str, Any]]

    @property
    def task(self) -> str:
        """Returns are compared only within a task."""
        return " ".join([str(self.config.get("env.type", "unreadable")), *task_names(self.config).values()])

    @property
    def score(self) -> float | None:
        return self.result.get("eval_return_mean")


@dataclasses.dataclass(frozen=True)
class Summary:
    """One line of summary.csv."""

    variant: str
    runs: int
    solved: int
    failed: int  # or unfinished: runs without a score
    solved_share: float
    iqm: float | None
    iqm_low: float | None
    iqm_high: float | None
    steps_to_solve: float | None
    seconds_to_solve: float | None
    beats_best_other: float | None


def read_runs(root: Path) -> list[Run]:
    folders = [RunFolder(path.parent) for path in sorted(root.rglob("config.yaml"))]
    runs = [
        _read_run(folder.path.relative_to(root.absolute()).as_posix(), folder)
        for folder in folders
        if folder.metrics.exists() or folder.result.exists()  # otherwise it is someone's config, not a run
    ]
    if not runs:
        raise ConfigError(f"There is no run folder in {root}. Links are not followed.")
    return runs


def _read_run(name: str, folder: RunFolder) -> Run:
    """Keeps what comes before the first damaged file, so a score survives the loss of its curve."""
    run = Run(name, {}, {"status": "unreadable"}, [])
    try:
        if "env.type" not in (config := flatten(read_tree(folder.config))):
            raise ConfigError(f"{folder.config} has no env.type.")
        run.config.update(config)
        run.result.update(folder.read_result() or {"status": "unfinished"})
        run.metrics.extend(folder.read_metrics())
    except (ConfigError, RunError) as error:
        run.result.setdefault("error", str(error))
    return run


def group_runs(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs that differ only in the seed form a variant. Its name is the fewest keys that set it apart in its task."""
    by_task: dict[str, list[Run]] = {}
    for run in runs:
        by_task.setdefault(run.task, []).append(run)
    groups: dict[str, list[Run]] = {}
    for task, peers in by_task.items():
        keys = _telling_keys(peers)
        for run in peers:
            name = ": ".join(filter(None, [task * (len(by_task) > 1), _label(run, keys)]))
            groups.setdefault(name or str(peers[0].config.get("exp_name", task)), []).append(run)
    return groups


def _telling_keys(runs: Sequence[Run]) -> list[str]:
    keys = {key for run in runs for key in run.config} - _INCIDENTAL
    # Names of components first, since a component brings settings of its own that differ too.
    ordered = sorted(keys, key=lambda key: (not key.endswith((".type", "exploration.path")), key.count("."), key))
    ordered.sort(key=lambda key: key.endswith("schedule.type"))
    telling: list[str] = []

    def count(chosen: list[str]) -> int:
        return len({repr([run.config.get(key) for key in chosen]) for run in runs})

    for key in ordered:
        if count([*telling, key]) > count(telling):
            telling.append(key)
    return telling


def _label(run: Run, keys: Sequence[str]) -> str:
    parts = []
    for key in keys:
        while key not in run.config and key.rpartition(".")[0] in run.config:  # its whole section is None
            key = key.rpartition(".")[0]
        if key in run.config:
            value = run.config[key]
            parts.append(f"{key.removesuffix('.path')}={short_name(value) if isinstance(value, str) else value}")
    return ", ".join(dict.fromkeys(parts))


def summarise(groups: Mapping[str, Sequence[Run]]) -> list[Summary]:
    """By task, best first. A run without a score stays out of the mean, is unsolved, and loses every comparison."""
    scores = {name: np.array([run.score for run in runs if run.score is not None]) for name, runs in groups.items()}
    iqm = {name: float(interquartile_mean(values)) for name, values in scores.items() if len(values)}
    ranks = {name: [-np.inf if run.score is None else run.score for run in runs] for name, runs in groups.items()}
    task = {name: runs[0].task for name, runs in groups.items()}
    order = sorted(groups, key=lambda name: (task[name], -iqm.get(name, -np.inf)))
    rows = []
    for name in order:
        runs, rival = (
            groups[name],
            next((other for other in order if other != name and task[other] == task[name]), None),
        )
        solved = [run.result if run.result.get("status") == "solved" else {} for run in runs]
        interval = (
            bootstrap_interval(scores[name], interquartile_mean).tolist() if len(scores[name]) > 1 else [None] * 2
        )
        rows.append(
            Summary(
                variant=name,
                runs=len(runs),
                solved=sum(map(bool, solved)),
                failed=len(runs) - len(scores[name]),
                solved_share=sum(map(bool, solved)) / len(runs),
                iqm=iqm.get(name),
                iqm_low=interval[0],
                iqm_high=interval[1],
                steps_to_solve=median_to_solve([result.get("env_steps") for result in solved]),
                seconds_to_solve=median_to_solve([result.get("train_seconds") for result in solved]),
                beats_best_other=None if rival is None else chance_to_beat(ranks[name], ranks[rival]),
            )
        )
    return rows
