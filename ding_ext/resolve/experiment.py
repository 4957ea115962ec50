"""A checked config, with all that is needed to run it."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

from ding_ext.auto.probe import check_goal, probe
from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import import_object
from ding_ext.core.protocols import Task, Transitions, VectorEnv
from ding_ext.envs.factory import EnvFactory
from ding_ext.policies import Policy, policy_class
from ding_ext.recommenders.logs.dataset import Dataset
from ding_ext.runs.weights import StoredWeights, read_weights
from ding_ext.settings.run import RunSettings
from ding_ext.training.evaluation import EpisodeEvaluator, Evaluator
from ding_ext.training.loop import Loop, Trainer
from ding_ext.training.supervisor import Callback


@dataclasses.dataclass(frozen=True)
class Experiment:
    config: dict[str, Any]  # the whole resolved tree, as config.yaml holds it
    settings: RunSettings
    envs: EnvFactory
    task: Task
    make_policy: Callable[[], Policy]
    headline: str = ""  # what was picked for the user, if anything
    data: Dataset | None = None  # a log that takes the env's place in training
    probed: Transitions | None = None  # the random steps that `auto` took, which need not be taken again

    @property
    def uses_di_engine(self) -> bool:
        return policy_class(self.config["policy"]["type"]) is None

    def notices(self) -> list[str]:
        notices = []
        if left_out := self.envs.survey.left_out:
            notices.append(f"No network can read {', '.join(left_out)}, so the policy does not see it.")
        if re.search(":Normalize(Observation|Reward)", str(self.envs.cfg.get("wrappers"))):
            notices.append(
                "A wrapper's running statistics are neither saved nor shared with evaluation, and they scale the "
                "reported returns. policy.normalize_observations and policy.normalize_rewards do it right."
            )
        return notices

    def search_ranges(self) -> dict[str, str]:
        """The ranges that the learner declares beside its settings, by dotted key."""
        cls = policy_class(self.config["policy"]["type"])
        return (
            {} if cls is None else {f"policy.{key}": text for key, text in cls.settings_class.search_ranges().items()}
        )

    def make_policy_with(self, weights: StoredWeights, remedy: str) -> Policy:
        policy = self.make_policy()
        try:
            policy.set_weights(weights.arrays)
            weights.check_meaning(self.config)
        except ValueError as error:
            raise ConfigError(f"{error} {remedy}") from None
        return policy

    def make_trainer(self, fresh: bool = True) -> Trainer:
        """`fresh` is False for a resume, which has no more need of `init_from`."""
        if self.uses_di_engine:
            from ding_ext.di_engine.pipeline import PipelineTrainer

            own_policy: Any = self.make_policy()
            return PipelineTrainer(self.config, own_policy)
        source = self.settings.init_from
        if source is None or not fresh:
            policy = self.make_policy()
        else:
            policy = self.make_policy_with(
                read_weights(source), f"init_from={source} needs the same spaces and network."
            )
        if self.task.goal is not None and self.config["policy"].get("her") is not None and not self.envs.is_vectorised:
            check_goal(self.task.goal, self.probed or probe(self.envs))
        envs = self.data.playback(self.envs, self.task, self.settings.seed) if self.data else self.envs.batch(self.task)
        return Loop(envs, policy, self.settings.seed, self.envs.overlap)

    def make_evaluator(self, episodes: int) -> Evaluator:
        if self.data and (estimates := self.data.evaluator(self.envs, self.settings.seed)):
            return estimates
        env = self.settings.env
        goal = self.task.goal if env.judged_by == "success" else None
        return EpisodeEvaluator(self.evaluation_envs(episodes), episodes, env.max_eval_steps, goal)

    def evaluation_envs(self, episodes: int) -> VectorEnv:
        cheap = 1024 if self.envs.is_vectorised else self.task.num_envs if self.envs.subprocess else 32
        count = min(episodes, self.settings.env.evaluator_env_num or cheap)
        return self.envs.batch(self.task._replace(num_envs=count), evaluation=True)


def as_callback(callback: Callback | str) -> Callback:
    function = import_object(callback, "callbacks") if isinstance(callback, str) else callback
    if not callable(function):
        raise ConfigError(f"callbacks: {callback!r} cannot be called. It should take (row, policy).")
    return function
