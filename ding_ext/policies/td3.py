"""TD3 (Fujimoto et al. 2018). Inside the networks and replay, actions span [-1, 1]."""

import math
from collections.abc import Mapping

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.settings import Count, NonNegative
from ding_ext.core.trees import Tree
from ding_ext.exploration import AdditiveNoiseParameters, ExplorationSetting, Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.losses import regression_loss
from ding_ext.policies.networks import Network
from ding_ext.policies.off_policy import OffPolicyLearnSettings, ReturnSettings, TransitionLearner


class TD3LearnSettings(OffPolicyLearnSettings):
    actor_update_freq: Count = 2  # critic updates for each update of the actor and the targets
    noise_sigma: NonNegative = 0.2  # smooths the target's action
    noise_clip: NonNegative = 0.5
    action_penalty: NonNegative = 0.0  # times half the squared action, to keep the actor's tanh from saturating


class TD3Settings(ReturnSettings):
    exploration: ExplorationSetting = AdditiveNoiseParameters()
    learn: TD3LearnSettings = TD3LearnSettings()


class TD3Policy(TransitionLearner):
    name = "batched_td3"
    settings_class = TD3Settings
    offers = Needs.MEAN
    acts_on = (spaces.Box,), "continuous (Box) actions"
    saved = ("_actor", "_critics", "_actor_target", "_critics_target", "_actor_optimizer", "_critics_optimizer")

    def __init__(self, task: Task, settings: TD3Settings, seed: int) -> None:
        space = task.action_space
        if isinstance(space, spaces.Box) and not space.is_bounded():
            raise ConfigError(f"policy.type={self.name} needs bounded actions, but this env's are {space}.")
        super().__init__(task, settings, seed)
        self._centre, self._radius = space.high / 2 + space.low / 2, space.high / 2 - space.low / 2
        self._size = math.prod(space.shape)
        self.replay = self.new_replay({"action": ((self._size,), np.float32)})
        self._actor = self.new_network("actor", self._size, squash=True, output_gain=0.1)
        self._critics = self.new_network("critics", 1, inputs=self.encoder.size + self._size, members=2)
        self._actor_target, self._critics_target = self._actor.clone(), self._critics.clone()
        self.targets = [(self._actor_target, self._actor), (self._critics_target, self._critics)]
        self._actor_optimizer = self.new_optimizer(self._actor)
        self._critics_optimizer = self.new_optimizer(self._critics)

    @property
    def parts(self) -> Mapping[str, Network]:
        return {"actor": self._actor, "critics": self._critics}

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        features = self.encoder(obs)
        unit = self.checked(self._actor(features)).reshape(len(features), *self.task.action_space.shape)
        return self.exploration.get_action(self._centre + self._radius * unit), {"features": features}

    def fields(self, action: np.ndarray, next_obs: Tree) -> dict[str, np.ndarray]:
        unit = (action - self._centre) / np.maximum(self._radius, 1e-30)
        return {"action": unit.reshape(len(unit), -1)}

    def learn_on_rows(self, batch: Mapping[str, np.ndarray]) -> dict[str, float]:
        learn = self.settings.learn
        losses = {"critic_loss": self._update_critics(batch)}
        self.updates += 1
        if self.updates % learn.actor_update_freq == 0:
            losses["actor_loss"] = self._update_actor(batch["obs"])
            self.update_targets(self.updates // learn.actor_update_freq)
        return losses

    def _update_critics(self, batch: Mapping[str, np.ndarray]) -> float:
        learn, next_obs = self.settings.learn, batch["next_obs"]
        noise = learn.noise_sigma * self.rng.standard_normal((len(next_obs), self._size), np.float32)
        next_action = (self._actor_target(next_obs) + noise.clip(-learn.noise_clip, learn.noise_clip)).clip(-1, 1)
        target = batch["reward"] + batch["discount"] * _values(self._critics_target, next_obs, next_action).min(0)
        loss, gradient = regression_loss(_values(self._critics, batch["obs"], batch["action"]), target)
        self._critics.backward(gradient[..., None])
        self._critics_optimizer.step()
        return loss / 2

    def _update_actor(self, obs: np.ndarray) -> float:
        """Climbs the mean of the two critics, which one batched product gives anyway."""
        action = self._actor(obs)
        q = _values(self._critics, obs, action)
        gradient = self._critics.input_gradient(np.full((*q.shape, 1), -1 / q.size, np.float32))[:, -self._size :]
        self._actor.backward(gradient + self.settings.learn.action_penalty * action / len(obs))
        self._actor_optimizer.step()
        return -float(q.mean())


def _values(critics: Network, obs: np.ndarray, action: np.ndarray) -> np.ndarray:
    return critics(np.concatenate([obs, action], 1, dtype=np.float32))[..., 0]
