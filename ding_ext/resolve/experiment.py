"""A checked config, with all that is needed to run it."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ding_ext.core.protocols import Task, VectorEnv
from ding_ext.envs.factory import EnvFactory
from ding_ext.policies import POLICIES, Policy
from ding_ext.settings.run import RunSettings
from ding_ext.training.loop import Loop, Trainer


@dataclasses.dataclass(frozen=True)
class Experiment:
    config: dict[str, Any]  # the whole resolved tree, as config.yaml holds it
    settings: RunSettings
    envs: EnvFactory
    task: Task
    make_policy: Callable[[], Policy]

    @property
    def is_stock(self) -> bool:
        return self.config["policy"]["type"] not in POLICIES

    def make_trainer(self) -> Trainer:
        policy: Any = self.make_policy()
        if self.is_stock:
            from ding_ext.stock.pipeline import StockTrainer

            return StockTrainer(self.config, policy)
        return Loop(self.envs.batch(self.task), policy, self.settings.seed)

    def evaluation_envs(self, episodes: int) -> VectorEnv:
        cheap = 1024 if self.envs.uses_twin else self.task.num_envs if self.envs.subprocess else 32
        count = min(episodes, self.settings.env.evaluator_env_num or cheap)
        return self.envs.batch(self.task._replace(num_envs=count))
