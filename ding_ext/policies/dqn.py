"""DQN (Mnih et al. 2015). The strategy decides whether the network is plain, noisy or an ensemble with priors."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from gym import spaces
from pydantic import field_validator

from ding_ext.core.protocols import Task
from ding_ext.core.spaces import action_mask, has_action_mask
from ding_ext.core.trees import Tree
from ding_ext.exploration import EGreedyParameters, ExplorationSetting, Needs, RunPhase
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import ModelSettings
from ding_ext.policies.losses import next_value, q_loss
from ding_ext.policies.networks import Network
from ding_ext.policies.off_policy import ReturnSettings, TransitionLearner


class DQNModelSettings(ModelSettings):
    dueling: bool = True


class DQNSettings(ReturnSettings):
    exploration: ExplorationSetting = EGreedyParameters()
    model: DQNModelSettings = DQNModelSettings()
    double: bool = True
    target_clip: tuple[float, float] | None = None  # the range that values can have, after reward_shift

    @field_validator("target_clip")
    @classmethod
    def _ordered(cls, clip: tuple[float, float] | None) -> tuple[float, float] | None:
        if clip is not None and clip[0] > clip[1]:
            raise ValueError("should be [low, high]")
        return clip


class DQNPolicy(TransitionLearner):
    name = "batched_dqn"
    settings_class = DQNSettings
    offers = Needs.VALUES | Needs.NOISY_VALUES | Needs.HEADS
    acts_on = (spaces.Discrete,), "Discrete actions"
    saved = ("_online", "_target", "_prior", "_optimizer")

    def __init__(self, task: Task, settings: DQNSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        strategy, needs, actions = self.exploration.params, self.exploration.needs, int(task.action_space.n)
        self._heads = strategy.architecture_num_q_heads if Needs.HEADS in needs else None
        sigma = strategy.sigma if Needs.NOISY_VALUES in needs else None
        layout: dict[str, Any] = {"action": ((), np.int64)}
        if has_action_mask(task.observation_space):
            layout["next_mask"] = (actions,), bool
        if self._heads:
            layout["weight"] = (self._heads,), bool
        self.replay = self.new_replay(layout)

        self._online = self.new_network("q", actions, members=self._heads, sigma=sigma, dueling=settings.model.dueling)
        self._target, self._optimizer = self._online.clone(), self.new_optimizer(self._online)
        self.targets = [(self._target, self._online)]
        self._prior: Network | None = None
        if self._heads and strategy.prior_scale > 0:
            shape = dataclasses.replace(self._online.architecture, output_gain=strategy.prior_scale)
            self._prior = Network(shape, self.spawn("prior"), self.device)

    @property
    def parts(self) -> Mapping[str, Network]:
        return {"q": self._online} | ({} if self._prior is None else {"prior": self._prior})

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        features = self.encoder(obs)
        noise = self.rng if self.exploration.phase is RunPhase.TRAIN else None
        values = self.checked(self._online(features, noise))
        if self._prior is not None:
            values += self._prior(features)
        if self._heads:
            values = values.swapaxes(0, 1)
        actions, probabilities = self.exploration.get_action(values, action_mask(obs))
        return actions, {"features": features, "values": values, "probabilities": probabilities}

    def fields(self, action: np.ndarray, next_obs: Tree) -> dict[str, np.ndarray]:
        fields = {"action": action.ravel() - self.task.action_space.start}
        if (mask := action_mask(next_obs)) is not None:
            fields["next_mask"] = mask
        if self._heads:
            share = self.exploration.params.bootstrapped_data_sharing_probability
            fields["weight"] = self.rng.random((len(action), self._heads)) < share
        return fields

    def learn_on_rows(self, batch: Mapping[str, np.ndarray]) -> dict[str, float]:
        obs, next_obs = batch["obs"], batch["next_obs"]
        valuer = self._target(next_obs, self.rng)
        chooser = self._online(next_obs, self.rng) if self.settings.double else valuer
        q = self._online(obs, self.rng)
        if self._prior is not None:
            after = self._prior(next_obs)
            q, valuer, chooser = q + self._prior(obs), valuer + after, chooser + after
        target = batch["reward"] + batch["discount"] * next_value(chooser, valuer, batch.get("next_mask"))
        if self.settings.target_clip is not None:
            target = target.clip(*self.settings.target_clip)
        loss, gradient = q_loss(q, batch["action"], target, batch["weight"].T if "weight" in batch else 1.0)
        self._online.backward(gradient)
        self._optimizer.step()
        self.updates += 1
        self.update_targets(self.updates)
        return {"loss": loss / (self._heads or 1)}
