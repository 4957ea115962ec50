"""Implicit Q-learning (Kostrikov et al. 2022), whose values rest on logged actions alone.

The policy maximises a value less `caution / sqrt(p)`, where p is how likely the log was to take that action. That is
how the error of a mean grows as its sample shrinks, so the policy leaves the log's behaviour only on evidence.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np
import torch
from gym import spaces
from pydantic import Field
from torch import Tensor

from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Count, Positive, Search
from ding_ext.core.state import Stateful
from ding_ext.core.trees import Tree
from ding_ext.exploration import ExplorationParameters, ExplorationSetting, Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import Rows, TransitionLearner
from ding_ext.policies.losses import squared_error
from ding_ext.policies.networks import fresh
from ding_ext.policies.parts.behaviour import (
    LOGGED_ACTIONS,
    LoggedAmounts,
    as_floats,
    behaviour_for,
    can_be_logged,
    gentle_exploration,
)
from ding_ext.policies.parts.networks import Batch, recordable
from ding_ext.policies.parts.replay import OffPolicyLearnSettings
from ding_ext.policies.parts.transitions import ReturnSettings

_MISFIT = 0.1  # in deviations of the logged actions. A spread below this may be the model's error, and no variation
_LEAST_LOG_PROB = -40.0
_ENOUGH_STEPS = 100_000


class IQLLearnSettings(OffPolicyLearnSettings):
    actor_update_freq: Count = 2  # critic updates for each update of the actor, where actions are amounts
    expectile: Annotated[float, Field(ge=0.5, lt=1), Search("0.5,0.6,0.7")] = 0.55  # 0.5 values the log, 1 its best
    caution: Annotated[Positive, Search("log:1e-4..1e-2")] = 3e-4  # higher keeps closer to the log's behaviour


class IQLSettings(ReturnSettings):
    exploration: ExplorationSetting | None = None  # type: ignore[assignment]  # on a simulator. None: a gentle one
    learn: IQLLearnSettings = IQLLearnSettings()

    @classmethod
    def default_exploration(cls, task: Task) -> ExplorationParameters:
        return gentle_exploration(task)


class ValueUnits(Stateful):
    """The critics learn `(value - mean) / deviation`, so that small differences show beside a large total."""

    saved = ("mean", "deviation", "steps")

    def __init__(self) -> None:
        self.mean, self.deviation = np.zeros(()), np.zeros(())
        self.steps = np.zeros(())  # that the critics have had to learn from, in logs and on simulators

    def calibrate(self, reward: np.ndarray, discount: np.ndarray) -> None:
        """Once. The two moments are those of the returns, if the steps were independent."""
        if not self.deviation:
            ending = max(1 - float(discount.mean()), 1e-4)
            self.mean = np.array(reward.mean(dtype=np.float64) / ending)
            spread = np.std(reward - (1 - discount) * self.mean) / np.sqrt(ending * (2 - ending))
            self.deviation = np.array(max(spread, 0.01 * abs(self.mean)) or 1.0)


def expectile_loss(value: Tensor, target: Tensor, expectile: float) -> Tensor:
    """Both [B]. Its minimum lies above the targets' mean, and nears their maximum as `expectile` nears 1."""
    return torch.where(target > value, expectile, 1 - expectile) * squared_error(value, target)


class IQLPolicy(TransitionLearner):
    name = "iql"
    settings_class = IQLSettings
    acts_on, accepts = LOGGED_ACTIONS, staticmethod(can_be_logged)
    offers = Needs.VALUES | Needs.MEAN | Needs.MEAN_AND_STD
    settings: IQLSettings

    def __init__(self, task: Task, settings: IQLSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        self.behaviour = behaviour_for(task, self.networks, self.inputs)
        self._units = self.networks.weights["units"] = ValueUnits()
        size = 1
        if isinstance(self.behaviour, LoggedAmounts):
            size = self.behaviour.size
            self._actor = self.new_network("actor", size, output_gain=0.01)
            self._actor_optimizer = self.new_optimizer(self._actor)
        self._critics = self.new_network("critics", 1, action_inputs=size, members=2, output_gain=0.01)
        self._targets, self._critic_optimizer = self.new_target(self._critics), self.new_optimizer(self._critics)
        self._value = self.new_network("value", 1, output_gain=0.01)
        self._value_optimizer = self.new_optimizer(self._value)

    def strategy_space(self) -> spaces.Space:
        return as_floats(self.task.action_space)

    def calibrate(self, steps: Mapping[str, Any]) -> None:
        super().calibrate(steps)
        self.behaviour.calibrate(steps["action"])
        self._units.calibrate(self.rewards(steps["reward"]), self.settings.discount_factor * steps["discount"])
        self._units.steps = np.maximum(self._units.steps, np.array(float(len(steps["reward"]))))

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Those of `cloning` will do. The other networks then start afresh, and at first change nothing."""
        own, is_a_clone = self.get_weights(), "behaviour.0.weight" in weights and "units.mean" not in weights
        weights = self.behaviour.fitted(dict(weights), own)
        super().set_weights(own | weights if is_a_clone else weights)

    def observe(self, step: Transitions, extras: Extras) -> None:
        self.behaviour.widen(step.action)
        self._units.steps = np.array(self._units.steps + len(step.done))
        super().observe(step, extras)

    @torch.no_grad()
    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        features = self.inputs.encode(obs)
        output = self._output(self.inputs.read(features))
        return self.behaviour.act(output, obs, self.exploration), {"features": features}

    def run_updates(self, batches: Iterable[Rows]) -> dict[str, float]:
        if not self._units.deviation:  # as no log with rewards has come before
            batches = list(batches)
            reward, discount = (np.concatenate([each[name] for each in batches]) for name in ("reward", "discount"))
            self._units.calibrate(reward, discount)
        return super().run_updates(batches)

    @recordable
    def gradient_step(self, batch: Batch) -> dict[str, float]:
        learn, behaviour, obs = self.settings.learn, self.behaviour, batch["obs"]
        mean, deviation = fresh(lambda: (self._units.mean, self._units.deviation), obs.device)
        action = behaviour.taken(batch)
        with torch.no_grad():
            logged_value = self._targets(obs, action).squeeze(2).amin(0)
            value_after = mean + deviation * self._value(batch["next_obs"]).squeeze(1)
            target = (self.target(batch, value_after) - mean) / deviation
        value_loss = expectile_loss(self._value(obs).squeeze(1), logged_value, learn.expectile)
        critic_loss = squared_error(self._critics(obs, action).squeeze(2), target)
        losses = {
            "value_loss": self._value_optimizer.minimize(value_loss),
            "critic_loss": self._critic_optimizer.minimize(critic_loss),
            "cloning_loss": behaviour.update(batch),
        }
        self.update_targets(self.updates)

        if isinstance(behaviour, LoggedAmounts) and self.updates % learn.actor_update_freq == 0:
            chosen, log_prob = self._shifted(behaviour, obs)
            worth = self._critics(obs, behaviour.clipped(chosen)).squeeze(2).amin(0)
            losses["actor_loss"] = self._actor_optimizer.minimize(self._penalty(log_prob) - worth)
        return losses

    def greedy_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return self.behaviour.greedy(self._output(obs), mask)

    @torch.no_grad()
    def appraise(self, obs: Tree, actions: np.ndarray) -> np.ndarray:
        """[B, 3]: each critic's value of the action, and the value of the observation, in the critics' units."""
        batch = self.inputs.batch({"obs": self.inputs.encoder(obs), "action": self.behaviour.rows(actions)})
        values = self._critics(batch["obs"], self.behaviour.taken(batch)).squeeze(2)
        return torch.cat([values.T, self._value(batch["obs"])], 1).cpu().numpy()

    def _output(self, obs: Tensor) -> Tensor:
        if isinstance(self.behaviour, LoggedAmounts):
            return self._shifted(self.behaviour, obs)[0]
        options = self.behaviour.taken({"action": torch.arange(self.behaviour.size, device=obs.device)})
        values = [self._critics(obs, option.expand(obs.shape[0], 1)).amin(0) for option in options]
        return torch.cat(values, 1) - self._penalty(self.behaviour.usual(obs))

    def _penalty(self, log_prob: Tensor) -> Tensor:
        """Values from few steps are mostly noise, so those need more caution."""
        few = fresh(lambda: max(_ENOUGH_STEPS / max(float(self._units.steps), 1), 1), log_prob.device)
        return self.settings.learn.caution * few * (-log_prob.clamp(min=_LEAST_LOG_PROB) / 2).exp()

    def _shifted(self, behaviour: LoggedAmounts, obs: Tensor) -> tuple[Tensor, Tensor]:
        """The actor moves the log's usual action by so many of its deviations. Returns the action [B, size], and its
        log-likelihood less that of the usual one [B].
        """
        with torch.no_grad():
            usual, std = behaviour.mean_and_std(obs)
        shift = self._actor(obs)
        return usual + (std - _MISFIT).relu() * shift, -shift.square().sum(1) / 2
