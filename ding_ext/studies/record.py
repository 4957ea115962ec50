"""search.yaml: what a search started from, each of its trials, and what came of them."""

from pathlib import Path
from typing import Any, Literal, Self

from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import Settings
from ding_ext.runs.files import write_text
from ding_ext.settings import text
from ding_ext.settings.loading import plain, read_tree

RECORD, TRIALS, FINAL = "search.yaml", "trials", "final"  # within the search's folder


class Trial(Settings):
    settings: dict[str, Any]
    status: Literal["running", "solved", "finished", "stopped early", "failed"] = "running"
    score: float | None = None
    step_reward: float | None = None  # ranks the trials that have no return
    env_steps: int = 0
    steps_left: int = 0  # of the budget, if it stopped early
    error: str | None = None

    @property
    def complete(self) -> bool:
        return self.status not in ("running", "failed")


class Record(Settings):
    best: str | None = None  # the folder under final/ that best.yaml is from
    space: dict[str, str]
    start: dict[str, Any]
    trials: list[Trial] = []

    @classmethod
    def read(cls, root: Path) -> Self | None:
        if not (root / RECORD).exists():
            return None
        tree = read_tree(root / RECORD)
        try:
            return cls.parse(tree)
        except ConfigError as error:
            raise ConfigError(f"{root / RECORD} is damaged, or not ding_ext's: {error}") from None

    def write(self, root: Path) -> None:
        write_text(root / RECORD, text.dump(plain(self)))

    def best_settings(self) -> dict[str, Any]:
        """What best.yaml changes in the starting config."""
        return next((trial.settings for i, trial in enumerate(self.trials) if self.best == f"trial_{i}"), {})

    def describe_savings(self) -> str:
        stopped = sum(trial.status == "stopped early" for trial in self.trials)
        taken, left = sum(trial.env_steps for trial in self.trials), sum(trial.steps_left for trial in self.trials)
        if not stopped:
            return f"The trials took {taken:,} steps, and none stopped early."
        return (
            f"The trials took {taken:,} steps. {stopped} of {len(self.trials)} stopped early, "
            f"which saved up to {left:,} more ({left / (taken + left):.0%})."
        )
