"""A config's `data` section at work: the log that a run learns from, read only when it is needed."""

import warnings

import numpy as np

from ding_ext.core.errors import ConfigError, Notice
from ding_ext.core.protocols import Task, VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.core.spaces import has_action_mask
from ding_ext.datasets import require_extra
from ding_ext.envs.factory import EnvFactory
from ding_ext.policies import Policy
from ding_ext.recommenders.logs.choices import Chooser
from ding_ext.recommenders.logs.envs import LogSpaces, Playback
from ding_ext.recommenders.logs.estimators import MIN_SESSIONS, Estimator
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.schema import Schema
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.training.episodes import Metrics
from ding_ext.training.evaluation import Evaluator
from ding_ext.training.pacing import ONE_EVALUATION, Allowance


class Dataset:
    def __init__(self, settings: DataSettings) -> None:
        self.settings = settings
        self._log: Log | None = None

    def read(self, envs: EnvFactory | None = None) -> Log:
        """Once, into the env's spaces, or without one into those that the columns suggest."""
        if self._log is None:
            require_extra()
            from ding_ext.recommenders.logs.reading import read_log

            self._log = read_log(self.settings, None if envs is None else _schema(envs))
            for note in self._log.notes:
                warnings.warn(note, Notice, stacklevel=1)
        return self._log

    def playback(self, envs: EnvFactory, task: Task, seed: int) -> VectorEnv:
        """The sessions to learn from: all of them, if a simulator evaluates."""
        log = self.read(envs)
        if repr(task.action_space) != repr(log.slates):
            raise ConfigError(
                f"The log has slates of {log.slates.slate_size} out of {log.slates.num_candidates}, but the env's "
                f"actions are {task.action_space}. Set env.slate_size and env.num_candidates to match, or name no env."
            )
        if log.is_ragged != has_action_mask(task.observation_space):
            raise ConfigError(
                "Either the log or the env varies in its number of candidates, but not both. Name no env."
            )
        return Playback(log.of_sessions(~self._held_out(log, seed)) if envs.cls is LogSpaces else log, task)

    def evaluator(self, envs: EnvFactory, seed: int) -> Evaluator | None:
        """None if there is a simulator."""
        if envs.cls is not LogSpaces:
            return None
        log = self.read(envs)
        return _HeldOutEvaluator(log.of_sessions(self._held_out(log, seed)), envs.task(1))

    def _held_out(self, log: Log, seed: int) -> np.ndarray:
        sessions, share = len(log.lengths), self.settings.holdout
        if not MIN_SESSIONS <= round(share * sessions) < sessions:
            raise ConfigError(
                f"data.holdout={share} keeps {round(share * sessions)} of the log's {sessions} sessions. Evaluation "
                f"needs {MIN_SESSIONS} or more, and learning the rest. Change it, or name a simulator with --env."
            )
        return np.random.default_rng(derive_seed(seed, "holdout")).permutation(sessions) < round(share * sessions)


class _HeldOutEvaluator(Evaluator):
    def __init__(self, log: Log, task: Task) -> None:
        self._estimator, self._log, self._task = Estimator(log), log, task
        self._warnings: list[str] = []
        self.work = 0

    def measure(self, policy: Policy, seed: int, allowance: Allowance = ONE_EVALUATION) -> Metrics:
        found, self._warnings = self._estimator.estimate(
            Chooser(policy.for_evaluation(seed), self._task), allowance.poll
        )
        self.work += len(self._log.reward)
        return {
            "eval_return_mean": found["return"].value,
            "eval_return_sem": found["return"].standard_error,
            "eval_step_reward": found["step_reward"].value,
            "episodes": len(self._log.lengths),
            "estimated": True,
        }

    def close(self) -> None:
        for warning in self._warnings:  # of the last weights that were measured, which are the run's result
            warnings.warn(warning, Notice, stacklevel=1)


def _schema(envs: EnvFactory) -> Schema:
    if envs.cls is LogSpaces:
        return LogSpaces(envs.cfg).settings.make_schema()
    return Schema.of_space(envs.task(1).observation_space)
