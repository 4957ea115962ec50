"""Reading a folder of runs. Nothing that a config names is imported."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ding.utils import ENV_REGISTRY

import ding_ext.envs  # noqa: F401 (registers them, and declares their settings)
from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.settings import Fact, keys_with
from ding_ext.runs.folder import RunFolder
from ding_ext.settings.overrides import flatten
from ding_ext.settings.run import RunSettings

COMPLETE = "solved", "finished"
RETURN = "eval_return_mean"
JUDGED = {"return": RETURN, "success": "eval_success"}  # by env.judged_by
STEP_REWARDS = "eval_reward_per_step", "eval_step_reward"  # what a run with no return may have: played, or from a log


def logged(rows: Iterable[Mapping[str, Any]], metric: str) -> list[float]:
    return [row[metric] for row in rows if row.get(metric) is not None]


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    config: dict[str, Any]  # by dotted key
    result: dict[str, Any]
    metrics: list[Mapping[str, Any]]

    @property
    def score(self) -> float | None:
        return self.result.get(RETURN)

    @property
    def judged_score(self) -> float | None:
        """The final metric in the units of `stop_value`."""
        if self.config.get("env.judged_by") == "success" and not self.failed:
            return self.result.get(JUDGED["success"]) or 0.0
        return self.score

    @property
    def step_reward(self) -> float | None:
        return next((value for metric in STEP_REWARDS if (value := self.final(metric)) is not None), None)

    @property
    def complete(self) -> bool:
        return self.result.get("status") in COMPLETE

    @property
    def failed(self) -> bool:
        """Or unfinished, or unreadable. A complete run may have no return either, as when its episodes never end."""
        return self.score is None and not self.complete

    @property
    def solved(self) -> bool:
        return self.result.get("status") == "solved"

    def curve(self, x: str, y: str) -> tuple[list[float], list[float]]:
        rows = [row for row in self.metrics if row.get(y) is not None]
        return logged(rows, x), logged(rows, y)

    def final(self, metric: str) -> float | None:
        """What result.json has for the best weights, or else the last value logged."""
        values = logged(self.metrics, metric)
        return None if self.failed else self.result.get(metric, values[-1] if values else None)


def read_runs(root: Path) -> list[Run]:
    folders = [RunFolder(path.parent) for path in sorted(root.rglob("config.yaml"))]
    runs = [
        read_run(folder.path.relative_to(root.absolute()).as_posix(), folder)
        for folder in folders
        if folder.metrics.exists() or folder.result.exists()  # otherwise it is someone's config, not a run
    ]
    if not runs:
        raise ConfigError(f"There is no run folder in {root}. Links are not followed.")
    return runs


def read_run(name: str, folder: RunFolder) -> Run:
    """Keeps what comes before the first damaged file, so a score survives the loss of its curve."""
    run = Run(name, {}, {"status": "unreadable"}, [])
    try:
        if "env.type" not in (config := flatten(folder.read_config())):
            raise ConfigError(f"{folder.config} has no env.type.")
        run.config.update(_defaults(str(config["env.type"])) | config)
        run.result.update(folder.read_result() or {"status": "unfinished"})
        run.metrics.extend(folder.read_metrics())
    except (ConfigError, RunError) as error:
        run.result.setdefault("error", str(error))
    return run


@functools.cache
def _defaults(env_type: str) -> dict[str, Any]:
    """Of the run's and the env's settings, for a run from before one of them existed."""
    fields = RunSettings.dotted_fields()
    if declared := getattr(ENV_REGISTRY.get(env_type) if env_type in ENV_REGISTRY else None, "settings_class", None):
        fields |= {f"env.{key}": field for key, field in declared.dotted_fields().items()}
    simple = {key: field.default for key, field in fields.items() if isinstance(field.default, str | int | float)}
    return {key: default for key, default in simple.items() if key not in keys_with(Fact.INCIDENTAL)}
