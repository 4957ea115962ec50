"""A checked config, with all that is needed to run it."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ding_ext.auto.probe import Probe, check_tracked_keys, goal_problem, probe
from ding_ext.control_logs.dataset import ControlDataset, Record, read_log
from ding_ext.control_logs.log import ControlLog
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import import_object
from ding_ext.core.protocols import Task, VectorEnv
from ding_ext.envs.factory import EnvFactory
from ding_ext.envs.sequences import follows_a_sequence
from ding_ext.evaluation.evaluator import EpisodeEvaluator, Evaluator
from ding_ext.policies import Policy, RandomPolicy, TransitionLearner, policy_class
from ding_ext.policies.base import Weights
from ding_ext.policies.cloning import CloningPolicy
from ding_ext.recommenders.logs.dataset import Dataset
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import StoredWeights, read_weights
from ding_ext.settings.run import RunSettings
from ding_ext.training.loop import Loop, Trainer
from ding_ext.training.supervisor import Callback

LOOKING_SHARE = 0.06  # of max_seconds, for each look at the env before the run


@dataclasses.dataclass(frozen=True)
class Experiment:
    config: dict[str, Any]  # the whole resolved tree, as config.yaml holds it
    settings: RunSettings
    envs: EnvFactory
    task: Task
    make_policy: Callable[[], Policy]
    headline: str = ""  # what was picked for the user, if anything
    data: Dataset | ControlDataset | None = None  # a log that takes the env's place in training
    probed: Probe | None = None  # what `auto` saw, which need not be looked at again

    @property
    def uses_di_engine(self) -> bool:
        return policy_class(self.config["policy"]["type"]) is None

    def search_ranges(self) -> dict[str, str]:
        """The ranges that the learner declares beside its settings, by dotted key."""
        cls = policy_class(self.config["policy"]["type"])
        return (
            {} if cls is None else {f"policy.{key}": text for key, text in cls.settings_class.search_ranges().items()}
        )

    def make_policy_with(self, weights: StoredWeights, remedy: str) -> Policy:
        policy = self.make_policy()
        weights.give_to(policy, self.config, remedy)
        if self.data:
            self.data.equip(policy)
        return policy

    def with_weights(self, weights: Weights) -> Policy:
        """For weights of this very run."""
        return self.make_policy_with(StoredWeights(weights, self.config, None), "")

    def make_trainer(self, fresh: bool = True) -> Trainer:
        """`fresh` is False for a resume, which has no more need of `init_from`."""
        if self.uses_di_engine:
            from ding_ext.di_engine.pipeline import PipelineTrainer

            own_policy: Any = self.make_policy()
            return PipelineTrainer(self.config, own_policy, self.envs)
        source = self.settings.init_from
        if source is None or not fresh:
            policy = self.make_policy()
        else:
            weights = self.data.adapt(read_weights(source), self.make_policy()) if self.data else read_weights(source)
            policy = self.make_policy_with(weights, f"init_from={source} needs the same spaces and network.")
        if self.data:
            return self.data.trainer(policy, self.task, self.settings.seed)
        if isinstance(policy, CloningPolicy):
            raise ConfigError("policy.type=cloning learns from a log. Name one with --data.")
        if (fresh or isinstance(policy, TransitionLearner)) and (log := self._demonstrations):
            policy.take_demonstrations(log.steps(self.task, with_outcome=log.reward is not None))
        goal, relabels = self.task.goal, self.config["policy"].get("her") is not None
        if goal is not None and relabels and not self.envs.is_vectorised:
            probed = self.probed or probe(self.envs, self.task, self._seconds_to_look)
            if problem := goal_problem(goal, probed):
                raise ConfigError(problem)
        envs = dataclasses.replace(self.envs, staggered=True) if self.follows_a_sequence else self.envs
        return Loop(envs.batch(self.task), policy, self.settings.seed, self.envs.overlap)

    def save_records(self, folder: RunFolder, fresh: bool) -> None:
        """Of the logs that shape the weights, so that no estimate is made on the same episodes."""
        if self.data:
            self.data.save(folder)
        elif fresh:
            earlier, shown = Record.of(self.settings.init_from), self._demonstrations
            if len(learned := np.r_[earlier.learned, shown.fingerprints] if shown else earlier.learned):
                earlier._replace(learned=learned).save(folder)

    def make_evaluator(self, baseline: Policy | None = None, episodes: int | None = None) -> Evaluator:
        if self.data and not self.data.has_simulator:
            return self.data.evaluator(self.settings.seed, self.settings.max_seconds)
        return self.episode_evaluator(episodes or self.settings.env.n_evaluator_episode, baseline)

    def episode_evaluator(self, episodes: int, baseline: Policy | None = None) -> EpisodeEvaluator:
        env = self.settings.env.model_copy(update={"n_evaluator_episode": episodes})
        if self.task.track:
            check_tracked_keys(self.envs, self.task)
        goal, in_order = self.task.goal if env.judged_by == "success" else None, self.follows_a_sequence
        return EpisodeEvaluator(
            lambda: self.evaluation_envs(1 if in_order else episodes),
            env,
            goal,
            baseline,
            in_order,
            lambda: self.evaluation_envs(1),
        )

    def evaluation_envs(self, episodes: int) -> VectorEnv:
        cheap = 1024 if self.envs.is_vectorised else self.task.num_envs if self.envs.subprocess else 32
        count = min(episodes, self.settings.env.evaluator_env_num or cheap)
        return self.envs.batch(self.task._replace(num_envs=count), evaluation=True)

    @functools.cached_property
    def follows_a_sequence(self) -> bool:
        """Then copies that start together would all play the same first episodes."""
        if self.envs.is_vectorised:
            return False
        player = self.envs.players(1, evaluation=True)[0]()

        def new_actor() -> Callable[[Any], Any]:
            policy = RandomPolicy.of(self.task, 0)
            return lambda obs: policy.compute_actions(obs)[0]

        try:
            return follows_a_sequence(player, new_actor, self._seconds_to_look)
        finally:
            with contextlib.suppress(Exception):  # an env that has failed may mind
                player.env.close()

    @functools.cached_property
    def _demonstrations(self) -> ControlLog | None:
        path = self.settings.demonstrations
        return None if path is None else read_log(ControlDataSettings(path=path))

    @property
    def _seconds_to_look(self) -> float:
        return LOOKING_SHARE * (self.settings.max_seconds or math.inf)


def as_callback(callback: Callback | str) -> Callback:
    function = import_object(callback, "callbacks") if isinstance(callback, str) else callback
    if not callable(function):
        raise ConfigError(f"callbacks: {callback!r} cannot be called. It should take (row, policy).")
    return function
