"""Reading a folder of runs. Nothing that a config names is imported."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.runs.folder import RunFolder
from ding_ext.settings.loading import read_tree
from ding_ext.settings.overrides import flatten

RETURN = "eval_return_mean"
JUDGED = {"return": RETURN, "success": "eval_success"}  # by env.judged_by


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
        """The final figure in the units of `stop_value`."""
        return None if self.score is None else self.result.get(JUDGED[self.config.get("env.judged_by", "return")], 0.0)

    @property
    def solved(self) -> bool:
        return self.result.get("status") == "solved"

    def curve(self, x: str, y: str) -> tuple[list[float], list[float]]:
        rows = [row for row in self.metrics if y in row]
        return [row[x] for row in rows], [row[y] for row in rows]

    def final(self, figure: str) -> float | None:
        """What result.json has for the best weights, or else the last value logged. None if the run did not end."""
        logged = self.curve("env_steps", figure)[1]
        return None if self.score is None else self.result.get(figure, logged[-1] if logged else None)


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
        if "env.type" not in (config := flatten(read_tree(folder.config))):
            raise ConfigError(f"{folder.config} has no env.type.")
        run.config.update(config)
        run.result.update(folder.read_result() or {"status": "unfinished"})
        run.metrics.extend(folder.read_metrics())
    except (ConfigError, RunError) as error:
        run.result.setdefault("error", str(error))
    return run
