"""A config's `data` section at work: the control log that a run learns from, read only when it is needed."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ding_ext.control_logs.evaluation import HeldOutEvaluator
from ding_ext.control_logs.learning import learning
from ding_ext.control_logs.log import ControlLog
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import spawn
from ding_ext.policies import Policy
from ding_ext.runs.checkpoints import load_checkpoint, save_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import StoredWeights, locate
from ding_ext.tables import require_extra
from ding_ext.training.logs import LogTrainer


def read_log(settings: ControlDataSettings) -> ControlLog:
    require_extra()
    from ding_ext.control_logs.minari import minari_file, read_minari
    from ding_ext.control_logs.reading import read_table

    if (file := minari_file(Path(settings.path).expanduser())) is None:
        return read_table(settings)
    if settings.columns != type(settings.columns)():
        raise ConfigError("data.columns names the columns of a table, and a Minari dataset has none.")
    return read_minari(file)


class Record(NamedTuple):
    """What a run keeps of the control logs that shaped its weights."""

    learned: np.ndarray  # the fingerprints of their episodes
    names: list[list[str]]  # of the columns of the observation and of the action, in the networks' order. Or none

    @classmethod
    def of(cls, run: str | Path | None) -> "Record":
        folder = RunFolder(locate(run)[0]) if run else None
        if folder is None or not folder.episodes.exists():
            return cls(np.zeros(0, np.int64), [])
        stored = load_checkpoint(folder.episodes)
        return cls(stored["learned"], stored["names"])

    def save(self, folder: RunFolder) -> None:
        save_checkpoint(folder.episodes, self._asdict())

    def read(self, settings: ControlDataSettings) -> ControlLog:
        """A further log for those weights."""
        log = read_log(settings)
        return log.ordered_as(*self.names) if self.names else log


class ControlDataset:
    def __init__(
        self, settings: ControlDataSettings, has_simulator: bool, folder: RunFolder | None, init_from: str | None
    ) -> None:
        """`folder` is the run's own, if it has one already."""
        self.settings, self.has_simulator, self._is_new = settings, has_simulator, folder is None
        self._record = Record.of(folder.path if folder else init_from)

    @functools.cached_property
    def log(self) -> ControlLog:
        return self._record.read(self.settings)

    def held_out(self, seed: int) -> np.ndarray:
        """[episodes] bool. None, if a simulator evaluates. The ids and the order of rows have no part in it."""
        count = len(self.log.lengths)
        held = 0 if self.has_simulator else min(round(self.settings.holdout * count), count - 1)
        return spawn(seed, "holdout").permutation(count)[self.log.fingerprints.argsort(kind="stable").argsort()] < held

    def trainer(self, policy: Policy, task: Task, seed: int) -> LogTrainer:
        log = self.log.of_episodes(~self.held_out(seed))
        if self._is_new and policy.get_weights():
            earlier = self._record.learned
            self._record = self._record._replace(learned=np.r_[earlier, log.fingerprints[~log.among(earlier)]])
        return LogTrainer(policy, learning(policy, log, task, seed), (log.obs, log.action, log.returns), seed)

    def evaluator(self, seed: int, max_seconds: float | None) -> HeldOutEvaluator:
        return HeldOutEvaluator(self.log, self.held_out(seed) & ~self.log.among(self._record.learned))

    def adapt(self, weights: StoredWeights, policy: Policy) -> StoredWeights:
        return weights

    def equip(self, policy: Policy) -> None:
        pass

    def save(self, folder: RunFolder) -> None:
        names = [] if self.has_simulator else [self.log.obs_names, self.log.action_names]
        self._record._replace(names=names).save(folder)
