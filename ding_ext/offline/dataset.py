"""A config's `data` section at work: the control log that a run learns from, read only when it is needed."""

import functools
from pathlib import Path

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import spawn
from ding_ext.datasets import require_extra
from ding_ext.offline.evaluation import HeldOutEvaluator
from ding_ext.offline.learning import learning
from ding_ext.offline.log import ControlLog
from ding_ext.offline.settings import ControlDataSettings
from ding_ext.policies import Policy
from ding_ext.runs.checkpoints import load_checkpoint, save_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import StoredWeights, locate
from ding_ext.training.drawing import LogTrainer


def read_log(settings: ControlDataSettings) -> ControlLog:
    require_extra()
    from ding_ext.offline.minari import minari_file, read_minari
    from ding_ext.offline.reading import read_table

    if (file := minari_file(Path(settings.path).expanduser())) is None:
        return read_table(settings)
    if settings.columns != type(settings.columns)():
        raise ConfigError("data.columns names the columns of a table, and a Minari dataset has none.")
    return read_minari(file)


def learned_episodes(folder: RunFolder) -> np.ndarray:
    """The fingerprints of the logged episodes that shaped a run's weights."""
    return np.asarray(load_checkpoint(folder.episodes)["learned"] if folder.episodes.exists() else [], np.int64)


class ControlDataset:
    def __init__(
        self, settings: ControlDataSettings, has_simulator: bool, folder: RunFolder | None, init_from: str | None
    ) -> None:
        """`folder` is the run's own, if it has one already."""
        self.settings, self.has_simulator, self._is_new = settings, has_simulator, folder is None
        source = folder or (RunFolder(locate(init_from)[0]) if init_from else None)
        self._learned = learned_episodes(source) if source else np.zeros(0, np.int64)

    @functools.cached_property
    def log(self) -> ControlLog:
        return read_log(self.settings)

    def held_out(self, seed: int) -> np.ndarray:
        """[episodes] bool. None, if a simulator evaluates. The ids and the order of rows have no part in it."""
        count = len(self.log.lengths)
        held = 0 if self.has_simulator else min(round(self.settings.holdout * count), count - 1)
        return spawn(seed, "holdout").permutation(count)[self.log.fingerprints.argsort(kind="stable").argsort()] < held

    def trainer(self, policy: Policy, task: Task, seed: int) -> LogTrainer:
        log = self.log.of_episodes(~self.held_out(seed))
        if self._is_new and policy.get_weights():
            self._learned = np.r_[self._learned, log.fingerprints[~log.among(self._learned)]]
        return LogTrainer(policy, learning(policy, log, task, seed), (log.obs, log.action, log.returns), seed)

    def evaluator(self, seed: int, max_seconds: float | None) -> HeldOutEvaluator:
        return HeldOutEvaluator(self.log, self.held_out(seed) & ~self.log.among(self._learned))

    def adapt(self, weights: StoredWeights, policy: Policy) -> StoredWeights:
        return weights

    def equip(self, policy: Policy) -> None:
        pass

    def save(self, folder: RunFolder) -> None:
        save_checkpoint(folder.episodes, {"learned": self._learned})
