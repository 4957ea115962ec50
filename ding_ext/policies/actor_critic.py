"""What TD3 and SAC share: a bounded Box, which spans [-1, 1] inside the networks, and a pair of critics."""

from typing import ClassVar

import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.protocols import Task
from ding_ext.policies.learner import Batch
from ding_ext.policies.losses import squared_error
from ding_ext.policies.networks import Network
from ding_ext.policies.transition_learner import ReturnSettings, TransitionLearner


class TwinCriticSettings(ReturnSettings):
    twin_minimum: bool = True  # bootstraps from the lower critic; False takes their mean, which is less pessimistic


class TwinCriticLearner(TransitionLearner):
    acts_on: ClassVar[str] = "continuous (Box) actions with bounds"
    settings: TwinCriticSettings

    def __init__(self, task: Task, settings: TwinCriticSettings, seed: int, actor_outputs: int, squash: bool) -> None:
        """`actor_outputs` counts them for each dimension of the action."""
        super().__init__(task, settings, seed)
        size = self.action_scale.size
        self._actor = self.new_network("actor", actor_outputs * size, squash=squash, output_gain=0.1)
        self._critics = self.new_network("critics", 1, action_inputs=size, members=2)
        self._average = self.new_average(self._actor)
        self._critics_target = self.new_target(self._critics)
        self._actor_optimizer = self.new_optimizer(self._actor)
        self._critics_optimizer = self.new_optimizer(self._critics)

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded()

    @property
    def acting(self) -> Network:
        return self._average if self.testing else self._actor

    def value_after(self, next_obs: Tensor, next_action: Tensor) -> Tensor:
        """[B], from the target critics."""
        values = self._critics_target(next_obs, next_action).squeeze(-1)
        return values.amin(0) if self.settings.twin_minimum else values.mean(0)

    def update_critics(self, batch: Batch, target: Tensor) -> float:
        values = self._critics(batch["obs"], batch["action"]).squeeze(-1)
        return self._critics_optimizer.minimize(squared_error(values, target)) / 2

    def mean_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """[B]. An actor climbs the mean of the critics, which one batched product gives anyway."""
        return self._critics(obs, action).squeeze(-1).mean(0)

    def actor_loss(self, batch: Batch, action: Tensor) -> Tensor:
        """[B], of the actor's own `action`: its value, and with `her.imitation` its distance from the one taken."""
        loss = -self.mean_value(batch["obs"], action)
        if "imitation" in batch:
            loss = loss + batch["imitation"] * (action - batch["action"]).square().sum(1)
        return loss

    def in_env_units(self, unit: Tensor) -> Tensor:
        scale = self.action_scale
        centre, radius, low, high = map(torch.from_numpy, (scale.centre, scale.radius, scale.low, scale.high))
        return (centre + radius * unit).clamp(low, high).reshape(-1, *scale.space.shape)
