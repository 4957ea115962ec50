"""TD3 (Fujimoto et al. 2018)."""

import numpy as np
import torch
from torch import Tensor

from ding_ext.core.actions import ActionScale
from ding_ext.core.protocols import Task
from ding_ext.core.settings import Count, NonNegative
from ding_ext.core.trees import Tree
from ding_ext.exploration import AdditiveNoiseParameters, ExplorationSetting, Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import TransitionLearner
from ding_ext.policies.networks import fresh
from ding_ext.policies.parts.critics import BOUNDED, TwinCritics, TwinCriticSettings, in_env_units, is_bounded_box
from ding_ext.policies.parts.networks import Batch, recordable
from ding_ext.policies.parts.replay import OffPolicyLearnSettings


class TD3LearnSettings(OffPolicyLearnSettings):
    actor_update_freq: Count = 2  # critic updates for each update of the actor and the targets
    noise_sigma: NonNegative = 0.2  # smooths the target's action
    noise_clip: NonNegative = 0.5  # the most that this noise moves it
    action_penalty: NonNegative = 0.0  # times half the squared action, to keep the actor's tanh from saturating


class TD3Settings(TwinCriticSettings):
    exploration: ExplorationSetting = AdditiveNoiseParameters()  # a strategy that perturbs a mean
    learn: TD3LearnSettings = TD3LearnSettings()


class TD3Policy(TransitionLearner):
    name = "batched_td3"
    settings_class = TD3Settings
    acts_on, accepts = BOUNDED, staticmethod(is_bounded_box)
    offers = Needs.MEAN
    settings: TD3Settings

    def __init__(self, task: Task, settings: TD3Settings, seed: int) -> None:
        super().__init__(task, settings, seed)
        self._scale = scale = ActionScale(task.action_space)
        self._actor = self.new_network("actor", scale.size, squash=True, output_gain=0.1)
        self._average, self._actor_optimizer = self.new_average(self._actor), self.new_optimizer(self._actor)
        pair = self.new_network("critics", 1, action_inputs=scale.size, members=2)
        self._critics = TwinCritics(pair, self.networks, scale, settings.twin_minimum)
        self._actor_target = self.new_target(self._actor)

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        features = self.inputs.encode(obs)
        actor = self._average if self.testing else self._actor
        mean = self._scale.to_env(self.networks.act(actor, self.inputs.read(features), self.testing))
        return self.exploration.get_action(mean), {"features": features}

    @recordable
    def gradient_step(self, batch: Batch) -> dict[str, float]:
        learn = self.settings.learn
        with torch.no_grad():
            noise = fresh(lambda: self.rng.standard_normal(batch["action"].shape, np.float32), self.networks.device)
            smoothing = (learn.noise_sigma * noise).clamp_(-learn.noise_clip, learn.noise_clip)
            next_action = (self._actor_target(batch["next_obs"]) + smoothing).clamp_(-1, 1)
            target = self.target(batch, self._critics.value_after(batch["next_obs"], next_action))
        losses = {"critic_loss": self._critics.update(batch, target)}

        if self.updates % learn.actor_update_freq == 0:
            action = self._actor(batch["obs"])
            penalty = learn.action_penalty / 2 * action.square().sum(1)
            losses["actor_loss"] = self._actor_optimizer.minimize(penalty + self._critics.actor_loss(batch, action))
            self.update_targets(self.updates // learn.actor_update_freq)
        return losses

    def greedy_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return in_env_units(self._average(obs), self._scale)
