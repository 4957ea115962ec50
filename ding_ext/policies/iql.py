"""Implicit Q-learning (Kostrikov et al. 2022), whose values rest on logged actions alone.

The critics and the value learn as in the paper. The rest departs from it, since a plant's log is small and narrow:

- The paper's actor imitates logged actions, weighted by their advantage, so it follows their noise and needs a
  temperature for each task. Ours starts from a clone, and maximises the critics' value less `caution / sqrt(p)`, where
  p is how likely the log was to take that action. That is how the error of a mean grows as its sample shrinks.
- A critic knows nothing of actions that were not tried. So the policy acts only within a `Reach` of the clone.
- The paper scales rewards for each dataset. Our critics learn in `ValueUnits`.
- A critic reads a discrete action as a number, and the policy then takes the best one with no actor.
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
from ding_ext.exploration import ExplorationSetting, Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import Rows, TransitionLearner
from ding_ext.policies.losses import squared_error
from ding_ext.policies.networks import fresh
from ding_ext.policies.parts.behaviour import (
    LOGGED_ACTIONS,
    BehaviourSettings,
    ContinuousBehaviour,
    behaviour_for,
    can_be_logged,
    strategy_space,
)
from ding_ext.policies.parts.networks import Batch, recordable
from ding_ext.policies.parts.replay import OffPolicyLearnSettings
from ding_ext.policies.parts.transitions import ReturnSettings

_MISFIT = 0.1  # in deviations of the logged actions. A spread below this may be the model's error, and no variation
_LEAST_LOG_PROB = -40.0
_OUT_OF_REACH = 1e4  # in the critics' units. Finite, since a mask may leave no other action
_ENOUGH_STEPS = 100_000
_STEPS_FOR_A_DEVIATION = 2_000  # on a simulator, whose steps widen the reach


class IQLLearnSettings(OffPolicyLearnSettings):
    actor_update_freq: Count = 2  # critic updates for each update of the actor, where actions are continuous
    expectile: Annotated[float, Field(ge=0.5, lt=1), Search("0.5,0.6,0.7")] = 0.55  # 0.5 values the log, 1 its best
    caution: Annotated[Positive, Search("log:1e-4..1e-2")] = 3e-4  # higher keeps closer to the log's behaviour


class IQLSettings(BehaviourSettings, ReturnSettings):
    exploration: ExplorationSetting | None = None  # type: ignore[assignment]  # on a simulator. None: a gentle one
    learn: IQLLearnSettings = IQLLearnSettings()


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


class Reach(Stateful):
    """How far the policy may move from the log's usual action, in standard deviations. At 0 it is the clone.

    A discrete action counts as so far away as a Gaussian one that is as much less likely than the usual action.
    """

    saved = ("deviations",)

    def __init__(self) -> None:
        self.deviations = np.array(np.inf)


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
        self.behaviour = behaviour_for(task, settings.action_values, self.networks, self.inputs)
        self._units = self.networks.weights["units"] = ValueUnits()
        self.reach = self.networks.weights["reach"] = Reach()
        size = self.behaviour.width
        if isinstance(self.behaviour, ContinuousBehaviour):
            self._actor = self.new_network("actor", size, output_gain=0.01)
            self._actor_optimizer = self.new_optimizer(self._actor)
        self._critics = self.new_network("critics", 1, action_inputs=size, members=2, output_gain=0.01)
        self._targets, self._critic_optimizer = self.new_target(self._critics), self.new_optimizer(self._critics)
        self._value = self.new_network("value", 1, output_gain=0.01)
        self._value_optimizer = self.new_optimizer(self._value)

    def strategy_space(self) -> spaces.Space:
        return strategy_space(self.task.action_space, self.settings.action_values)

    def calibrate(self, steps: Mapping[str, Any]) -> None:
        super().calibrate(steps)
        self.behaviour.calibrate(steps["action"])
        self._units.calibrate(self.rewards(steps["reward"]), self.settings.discount_factor * steps["discount"])
        self._units.steps = np.maximum(self._units.steps, np.array(float(len(steps["reward"]))))

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Those of `cloning` will do. The other networks then start afresh, and at first change nothing."""
        own, is_a_clone = self.get_weights(), "behaviour.0.weight" in weights and "units.mean" not in weights
        weights = self.behaviour.fitted({"reach.deviations": np.array(np.inf), **weights}, own)
        super().set_weights(own | weights if is_a_clone else weights)

    def observe(self, step: Transitions, extras: Extras) -> None:
        self.behaviour.widen(step.action)
        self._units.steps = np.array(self._units.steps + len(step.done))
        self.reach.deviations = np.array(self.reach.deviations + len(step.done) / _STEPS_FOR_A_DEVIATION)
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
        if "teaches_values" in batch:  # 0 on the rows that a log keeps for checking them
            value_loss, critic_loss = value_loss * batch["teaches_values"], critic_loss * batch["teaches_values"]
        losses = {
            "value_loss": self._value_optimizer.minimize(value_loss),
            "critic_loss": self._critic_optimizer.minimize(critic_loss),
            "cloning_loss": behaviour.update(batch),
        }
        self.update_targets(self.updates)

        if isinstance(behaviour, ContinuousBehaviour) and self.updates % learn.actor_update_freq == 0:
            shift = self._actor(obs)
            worth = self._critics(obs, behaviour.clipped(_shifted(behaviour, obs, shift))).squeeze(2).amin(0)
            log_prob = -shift.square().sum(1) / 2  # less that of the usual action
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

    @torch.no_grad()
    def td_errors(self, steps: Mapping[str, Any]) -> np.ndarray:
        """[B]: how much better each step went than the value of its observation foretold."""
        batch, mean, deviation = (
            self.inputs.batch(self.encode_batch(steps)),
            float(self._units.mean),
            float(self._units.deviation),
        )
        now, after = (mean + deviation * self._value(batch[name]).squeeze(1) for name in ("obs", "next_obs"))
        return (self.target(batch, after) - now).cpu().numpy()

    def _output(self, obs: Tensor) -> Tensor:
        reach = min(float(self.reach.deviations), 1e6)
        if isinstance(self.behaviour, ContinuousBehaviour):
            shift = self._actor(obs)
            length = shift.square().sum(1, keepdim=True).sqrt().clamp(min=1e-6)
            return _shifted(self.behaviour, obs, shift * (reach / length).clamp(max=1))
        values = [self._critics(obs, option.expand(obs.shape[0], -1)).amin(0) for option in self.behaviour.options()]
        log_prob = self.behaviour.usual(obs)
        beyond = (log_prob.amax(1, keepdim=True) - log_prob - reach**2 / 2).relu()
        return torch.cat(values, 1) - self._penalty(log_prob) - _OUT_OF_REACH * beyond

    def _penalty(self, log_prob: Tensor) -> Tensor:
        """Values from few steps are mostly noise, so those need more caution."""
        few = fresh(lambda: max(_ENOUGH_STEPS / max(float(self._units.steps), 1), 1), log_prob.device)
        return self.settings.learn.caution * few * (-log_prob.clamp(min=_LEAST_LOG_PROB) / 2).exp()


def _shifted(behaviour: ContinuousBehaviour, obs: Tensor, shift: Tensor) -> Tensor:
    """[B, size]: the log's usual action, moved by `shift` of its deviations."""
    with torch.no_grad():
        usual, std = behaviour.mean_and_std(obs)
    return usual + (std - _MISFIT).relu() * shift
