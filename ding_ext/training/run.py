"""One plan in training. It can advance, pause and go on, beside others in one process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.evaluation.episodes import Metrics
from ding_ext.evaluation.judging import rank
from ding_ext.policies import Policy
from ding_ext.policies.base import Weights
from ding_ext.runs.migrate import upgrade_snapshot
from ding_ext.runs.spaces import dump_task
from ding_ext.settings import text
from ding_ext.settings.run import RunSettings
from ding_ext.training.loop import Trainer

Checkpoint = dict[str, Any]


class Run:
    """It has no folder, budget or signals. Those belong to whoever drives it."""

    def __init__(
        self,
        name: str,
        config: dict[str, Any],
        settings: RunSettings,
        trainer: Trainer,
        with_weights: Callable[[Weights], Policy],
    ) -> None:
        """`with_weights` builds another policy like the trainer's."""
        self.name, self.config, self.settings = name, config, settings
        self.trainer, self.with_weights = trainer, with_weights
        # Checkpoints hold the config too, so that an edit of config.yaml shows.
        self._description = {"config": text.dump(config), "task": dump_task(trainer.policy.task)}
        self.best: Checkpoint | None = None  # that of the best evaluation so far

    @property
    def policy(self) -> Policy:
        return self.trainer.policy

    def start(self, last: Checkpoint | None = None) -> None:
        """From the beginning, or from a checkpoint with a `trainer`, which is taken out: it is as large as replay."""
        if last is None:
            self.trainer.start(None)
            return
        self.trainer.start(upgrade_snapshot(last, self.trainer.snapshot(envs_intact=False) or {}, self.policy))
        del last["trainer"]
        self.trainer.ranges.known = dict(last.get("ranges", {}))
        self.best, present = last["best"], self.policy.get_weights()
        # A user's policy may not name its weights in `saved`. The others have them back already.
        if not all(np.array_equal(present.get(name, ()), array) for name, array in last["weights"].items()):
            self.policy.set_weights(last["weights"])

    def advance(self, proceed: Callable[[], bool], folder: Path = Path()) -> None:
        """Trains for as long as `proceed`, asked between steps, says so."""
        self.trainer.run(proceed, folder)

    def checkpoint(self, counters: Metrics) -> Checkpoint:
        """All that acting needs."""
        ranges = self.trainer.ranges.settle()
        return {"weights": self.policy.get_weights(), "ranges": ranges, **self._description, **counters}

    def note(self, metrics: Metrics, counters: Metrics) -> None:
        """Keeps the present weights if this is their best evaluation so far."""
        if self.best is None or rank(metrics, self.settings.env) >= rank(self.best, self.settings.env):
            self.best = self.checkpoint(counters) | metrics

    def close(self) -> None:
        self.trainer.close()
