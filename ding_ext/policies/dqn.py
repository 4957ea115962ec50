"""DQN (Mnih et al. 2015). The strategy decides whether the network is plain, noisy or an ensemble with priors."""

from typing import Annotated, Any

import numpy as np
import torch
from gym import spaces
from pydantic import Field
from torch import Tensor

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import action_mask, has_action_mask
from ding_ext.core.trees import Tree, batch_size
from ding_ext.exploration import Bootstrapped, Needs, RunPhase
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import TransitionLearner
from ding_ext.policies.losses import legal_only, next_value, pick, squared_error
from ding_ext.policies.networks import Network
from ding_ext.policies.parts.networks import Batch, recordable
from ding_ext.policies.parts.transitions import ReturnSettings
from ding_ext.policies.settings import ModelSettings


class DQNModelSettings(ModelSettings):
    dueling: bool = True  # a value plus centred advantages


class DQNSettings(ReturnSettings):
    model: DQNModelSettings = DQNModelSettings()
    double: bool = True  # the online network picks the next action, and the target values it
    action_gap: Annotated[float, Field(ge=0, lt=1)] = 0.0  # lowers a target by this share of its action's disadvantage


class DQNPolicy(TransitionLearner):
    name = "batched_dqn"
    settings_class = DQNSettings
    offers = Needs.VALUES | Needs.NOISY_VALUES | Needs.HEADS
    settings: DQNSettings

    def __init__(self, task: Task, settings: DQNSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        if settings.her is not None and settings.her.imitation:
            raise ConfigError("policy.her.imitation trains an actor, and DQN has none. Set it to 0.")
        strategy: Any = self.exploration.params  # which settings it has follows from what it needs
        sigma = strategy.sigma if Needs.NOISY_VALUES in self.exploration.needs else None
        shape: dict[str, Any] = dict(
            outputs=int(task.action_space.n), members=self._heads, sigma=sigma, dueling=settings.model.dueling
        )
        self._online = self.new_network("q", **shape)
        self._target, self._optimizer = self.new_target(self._online), self.new_optimizer(self._online)
        self._average = self.new_average(self._online)
        self._prior: Network | None = None
        if self._heads and strategy.prior_scale > 0:
            self._prior = self.new_network("prior", output_gain=strategy.prior_scale, **shape)

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return isinstance(space, spaces.Discrete)

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        features = self.inputs.encode(obs)
        noise = self.rng if self.exploration.phase is RunPhase.TRAIN else None
        network = self._average if self.testing else self._online
        # A recording draws from the generator that it was made with, so only TRAIN may use it.
        values = self.networks.act(lambda x: self._values(network, x, noise), self.inputs.read(features), noise is None)
        if self._heads:
            values = values.swapaxes(0, 1)
        actions, probabilities = self.exploration.get_action(values, action_mask(obs))
        return actions, {"features": features, "values": values, "probabilities": probabilities}

    @recordable
    def gradient_step(self, batch: Batch) -> dict[str, float]:
        with torch.no_grad():
            valuer = self._values(self._target, batch["next_obs"], self.rng)
            chooser = self._values(self._online, batch["next_obs"], self.rng) if self.settings.double else None
            target = self.target(batch, next_value(chooser, valuer, batch.get("next_mask")))
        values = self._values(self._online, batch["obs"], self.rng)
        value = pick(values, batch["action"])
        if self.settings.action_gap:  # advantage learning (Bellemare et al. 2016), which noise then sways less
            disadvantage = next_value(None, values.detach(), batch.get("mask")) - value.detach()
            target = target - self.settings.action_gap * disadvantage.clamp(min=0)
        bootstrap_mask = batch["bootstrap_mask"].T if self._heads else None
        loss = self._optimizer.minimize(squared_error(value, target, bootstrap_mask))
        self.update_targets(self.updates)
        return {"loss": loss / (self._heads or 1)}

    def greedy_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        values = self._values(self._average, obs, None)
        if isinstance(self.exploration, Bootstrapped):
            choices = legal_only(values, mask).argmax(-1, keepdim=True)
            votes = (choices == torch.arange(values.shape[-1])).float().sum(0)
            mask = votes == votes.amax(-1, keepdim=True)  # the mean value settles a tied vote
        if self._heads:
            values = values.mean(0)
        return legal_only(values, mask).argmax(-1) + int(self.task.action_space.start)

    def own_layout(self) -> dict[str, Any]:
        masks: dict[str, Any] = {"bootstrap_mask": ((self._heads,), bool)} if self._heads else {}
        if self.settings.action_gap and has_action_mask(self.task.observation_space):
            masks["mask"] = (self.task.action_space.n,), bool
        return masks

    def own_columns(self, obs: Tree) -> dict[str, np.ndarray]:
        columns = {} if (mask := action_mask(obs)) is None else {"mask": mask}
        if self._heads:
            strategy: Any = self.exploration.params
            draws = self.rng.random((batch_size(obs), self._heads))
            columns["bootstrap_mask"] = draws < strategy.bootstrapped_data_sharing_probability
        return columns

    @property
    def _heads(self) -> int | None:
        strategy: Any = self.exploration.params
        return strategy.architecture_num_q_heads if Needs.HEADS in self.exploration.needs else None

    def _values(self, network: Network, obs: Tensor, noise: np.random.Generator | None) -> Tensor:
        """[B, actions], or [heads, B, actions]."""
        values = network(obs, noise=noise)
        if self._prior is None:
            return values
        with torch.no_grad():
            prior = self._prior(obs)
        return values + prior
