"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ding_ext.core.actions import ActionScale
from ding_ext.core.protocols import Task
from ding_ext.core.settings import Count, Positive
from ding_ext.core.trees import Tree
from ding_ext.exploration import ContinuousEntropyParameters, ExplorationSetting, Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import TransitionLearner
from ding_ext.policies.losses import check_shapes
from ding_ext.policies.networks import fresh, metric
from ding_ext.policies.parts.critics import BOUNDED, TwinCritics, TwinCriticSettings, in_env_units, is_bounded_box
from ding_ext.policies.parts.networks import Batch, recordable
from ding_ext.policies.parts.replay import OffPolicyLearnSettings

_LOG_STD_RANGE = -5.0, 1.0


class SACLearnSettings(OffPolicyLearnSettings):
    actor_update_freq: Count = 1  # critic updates for each update of the actor and the temperature
    target_entropy: float = -1.0  # for each dimension of an action that spans [-1, 1]
    initial_temperature: Positive = 0.1  # the weight of the entropy, which is then learned
    temperature_learning_rate: Positive = 3e-3  # of its logarithm


class SACSettings(TwinCriticSettings):
    exploration: ExplorationSetting = ContinuousEntropyParameters()  # a strategy that perturbs a mean
    learn: SACLearnSettings = SACLearnSettings()


class Temperature(nn.Module):
    def __init__(self, value: float) -> None:
        super().__init__()
        self.log = nn.Parameter(torch.tensor([math.log(value)]))

    def forward(self) -> Tensor:
        return self.log


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor, free: Any = slice(None)) -> tuple[Tensor, Tensor]:
    """tanh(mean + std * noise) [B, size], and the log density [B] of its `free` dimensions."""
    check_shapes(mean.shape, log_std=log_std, noise=noise)
    raw = torch.addcmul(mean, log_std.exp(), noise)
    # log(1 - tanh(x)^2) = log 4 - 2x - 2 softplus(-2x), which stays finite where the tanh saturates.
    log_slope = -2 * (raw + functional.softplus(-2 * raw))
    constants = -0.5 * noise.square() - math.log(4 * math.sqrt(2 * math.pi))
    return raw.tanh(), (constants - log_std - log_slope)[:, free].sum(1)


class SACPolicy(TransitionLearner):
    name = "batched_sac"
    settings_class = SACSettings
    acts_on, accepts = BOUNDED, staticmethod(is_bounded_box)
    offers = Needs.MEAN | Needs.MEAN_AND_STD
    settings: SACSettings

    def __init__(self, task: Task, settings: SACSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        self._scale = scale = ActionScale(task.action_space)
        self._actor = self.new_network("actor", 2 * scale.size, output_gain=0.1)
        self._average, self._actor_optimizer = self.new_average(self._actor), self.new_optimizer(self._actor)
        pair = self.new_network("critics", 1, action_inputs=scale.size, members=2)
        self._critics = TwinCritics(pair, self.networks, scale, settings.twin_minimum)
        self._free = slice(None) if scale.free.all() else np.flatnonzero(scale.free)
        self._temperature = self.add_network("temperature", Temperature(settings.learn.initial_temperature))
        self._temperature_optimizer = self.new_optimizer(self._temperature, settings.learn.temperature_learning_rate)

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        """A strategy works in the env's units, so it gets the squashed mean, and half the squashed interval."""
        features, actor = self.inputs.encode(obs), self._average if self.testing else self._actor
        units = self.networks.act(lambda x: self._interval(actor(x)), self.inputs.read(features), self.testing)
        low, middle, high = self._scale.to_env(units).reshape(3, -1, *self._scale.space.shape)
        output = (middle, (high - low) / 2) if self.exploration.takes_deviation else middle
        return self.exploration.get_action(output), {"features": features}

    @recordable
    def gradient_step(self, batch: Batch) -> dict[str, float]:
        learn, temperature = self.settings.learn, self._temperature().detach().exp()
        with torch.no_grad():
            next_action, next_log_prob = self._sample(batch["next_obs"])
            value_after = self._critics.value_after(batch["next_obs"], next_action)
            target = self.target(batch, value_after - temperature * next_log_prob)
        losses = {"critic_loss": self._critics.update(batch, target)}
        self.update_targets(self.updates)

        if self.updates % learn.actor_update_freq == 0:
            action, log_prob = self._sample(batch["obs"])
            actor_loss = self._actor_optimizer.minimize(
                temperature * log_prob + self._critics.actor_loss(batch, action)
            )
            entropy = log_prob.detach().sum(0) / -len(log_prob)
            self._temperature_optimizer.minimize(
                self._temperature() * (entropy - learn.target_entropy * int(self._scale.free.sum()))
            )
            losses |= {"actor_loss": actor_loss, "entropy": metric(entropy), "temperature": metric(temperature)}
        return losses

    def greedy_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return in_env_units(self._gaussian(self._average(obs))[0].tanh(), self._scale)

    def _gaussian(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log standard deviation before the tanh. The latter starts near 0."""
        mean, raw = output.chunk(2, 1)
        low, high = _LOG_STD_RANGE
        return mean, low + (high - low) * torch.sigmoid(raw + math.log(-low / high))

    def _interval(self, output: Tensor) -> Tensor:
        """[3 * B, size]: the squashed actions one deviation below the mean, at it, and one above."""
        mean, log_std = self._gaussian(output)
        std = log_std.exp()
        return torch.cat([mean - std, mean, mean + std]).tanh()

    def _sample(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self._gaussian(self._actor(obs))
        noise = fresh(lambda: self.rng.standard_normal(mean.shape, np.float32), obs.device)
        return squashed_sample(mean, log_std, noise, self._free)
