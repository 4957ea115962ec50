"""PPO (Schulman et al. 2017), with separate actor and critic networks."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.actions import Choices
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Count, NonNegative, Positive, Probability, Search
from ding_ext.core.spaces import action_mask
from ding_ext.core.trees import Tree, stack
from ding_ext.exploration import CategoricalParameters, ContinuousEntropyParameters, ExplorationParameters, Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.distributions import Softmax, distribution_for
from ding_ext.policies.inputs import to_tensor
from ding_ext.policies.learner import Batch, Learner, Rows, finite
from ding_ext.policies.losses import clipped_surrogate, squared_error
from ding_ext.policies.settings import CollectSettings, LearnerSettings, LearnSettings
from ding_ext.replay import check_memory

Rollout = dict[str, np.ndarray]  # [T, N, ...] each


class PPOLearnSettings(LearnSettings):
    epoch_per_collect: Annotated[Count, Search("2,4,10")] = 10  # passes over each rollout
    clip_ratio: Positive = 0.2  # how far from 1 a likelihood ratio still earns a gradient
    entropy_weight: Annotated[NonNegative, Search("0.0,0.003,0.01")] = 0.0  # of the bonus for entropy
    adv_norm: bool = True  # standardise each rollout's advantages


class PPOCollectSettings(CollectSettings):
    gae_lambda: Annotated[Probability, Search("0.8..1.0")] = 0.95  # 0 gives one-step advantages, 1 whole returns


class PPOSettings(LearnerSettings):
    learn: PPOLearnSettings = PPOLearnSettings()
    collect: PPOCollectSettings = PPOCollectSettings()

    @classmethod
    def default_exploration(cls, task: Task) -> ExplorationParameters:
        continuous = PPOPolicy.accepts(task.action_space) and not isinstance(distribution_for(task), Softmax)
        return ContinuousEntropyParameters() if continuous else CategoricalParameters()


def gae(
    reward: np.ndarray, value: np.ndarray, value_after: np.ndarray, discount: np.ndarray, done: np.ndarray, decay: float
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al. 2016), whose lambda is `decay`. All [T, N].

    `value_after` is that of the true next observation, and `discount` is 0 only at a termination. So a truncated
    episode bootstraps, while `done` still keeps the next episode's errors out of it.
    """
    advantage = reward + discount * value_after - value
    carry = decay * discount * ~done
    for t in range(len(advantage) - 2, -1, -1):
        advantage[t] += carry[t] * advantage[t + 1]
    return advantage


class PPOPolicy(Learner):
    name = "batched_ppo"
    settings_class = PPOSettings
    offers = Needs.PROBABILITIES | Needs.MEAN_AND_STD
    acts_on = "Discrete, MultiDiscrete, MultiBinary or Box actions"
    can_be_curious = True
    saved: ClassVar[tuple[str, ...]] = ("_rollout",)
    settings: PPOSettings

    def __init__(self, task: Task, settings: PPOSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        steps = settings.collect.n_sample
        check_memory(steps * (16 * self.inputs.encoder.size + 64), "A rollout", f"policy.collect.n_sample={steps}")
        self._distribution = distribution_for(task)
        self._rollout: list[dict[str, np.ndarray]] = []
        self._build_networks()
        self._average, self._actor_optimizer = self.new_average(self._actor), self.new_optimizer(self._actor)

    @classmethod
    def build(cls, task: Task, settings: Any, seed: int) -> Any:
        from ding_ext.policies.recurrent_ppo import RecurrentPPOPolicy

        recurrent = cls is PPOPolicy and settings.model.recurrent
        return RecurrentPPOPolicy(task, settings, seed) if recurrent else super().build(task, settings, seed)

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return isinstance(space, spaces.Box) or Choices.describes(space)

    def strategy_space(self) -> spaces.Space:
        return distribution_for(self.task).strategy_space

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        features = self.inputs.encode(obs)
        actor = self._average if self.testing else self._actor
        with torch.no_grad():
            finite(output := actor(self.inputs.read(features)))
            actions, log_prob = self._distribution.act(output, action_mask(obs), self.exploration)
        return actions, {"features": features, "log_prob": log_prob}

    def compute_log_likelihoods(self, actions: Tree, obs_batch: Tree = None, **_: Any) -> np.ndarray:
        """[B], under the learned distribution whatever the phase, and -inf for an illegal action."""
        with torch.no_grad():
            return self._log_likelihoods(
                self._average(self.inputs.read(self.inputs.encoder(obs_batch))), actions, obs_batch
            )

    def observe(self, step: Transitions, extras: Extras) -> None:
        self._rollout.append(self._rollout_row(step, extras))
        super().observe(step, extras)

    def update(self) -> None:
        if len(self._rollout) * self.task.num_envs >= self.settings.collect.n_sample:
            rollout, self._rollout = stack(self._rollout), []
            self.run_updates(self._minibatches(self._with_advantages(rollout)))

    def gradient_step(self, batch: Batch) -> dict[str, float]:
        policy_loss, figures = self._policy_loss(self._actor(batch["obs"]), batch)
        self._actor_optimizer.minimize(policy_loss)
        value_loss = squared_error(self._critic(batch["obs"])[:, 0], batch["return"])
        return figures | {"value_loss": self._critic_optimizer.minimize(value_loss)}

    def greedy_action(self, obs: Tensor, mask: Tensor | None) -> Any:
        return self._distribution.mode(self._average(obs), mask)

    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        """batch: `obs`, `action`, the behaviour's `log_prob`, `advantage` and `return`."""
        rows = {name: np.ravel(batch[name]).astype(np.float32) for name in ("log_prob", "advantage", "return")}
        rows |= {"obs": self.inputs.encoder(batch["obs"]), "action": np.asarray(batch["action"])}
        return rows if (mask := action_mask(batch["obs"])) is None else rows | {"mask": mask}

    def end_episodes(self) -> None:
        super().end_episodes()
        if self._rollout:
            self._rollout[-1]["done"] = np.ones(self.task.num_envs, bool)

    def _build_networks(self) -> None:
        self._actor = self.new_network("actor", self._distribution.outputs, output_gain=0.01)
        self._critic = self.new_network("critic", 1)
        self._critic_optimizer = self.new_optimizer(self._critic)

    def _policy_loss(self, output: Tensor, batch: Batch) -> tuple[Tensor, dict[str, float]]:
        learn = self.settings.learn
        log_prob, entropy = self._distribution.score(output, batch["action"], batch.get("mask"))
        surrogate = clipped_surrogate(log_prob, batch["log_prob"], batch["advantage"], learn.clip_ratio)
        loss = surrogate - learn.entropy_weight * entropy if learn.entropy_weight else surrogate
        return loss, {"policy_loss": surrogate.mean().item(), "entropy": entropy.mean().item()}

    def _log_likelihoods(self, output: Tensor, actions: Tree, obs: Tree) -> np.ndarray:
        actions, mask = np.asarray(actions), action_mask(obs)
        legal = np.flatnonzero(self._distribution.supports(actions, mask))
        log_prob = np.full(len(actions), -np.inf)
        if len(legal):
            given = (
                to_tensor(actions[legal], self.device),
                None if mask is None else to_tensor(mask[legal], self.device),
            )
            log_prob[legal] = self._distribution.score(output[legal], *given)[0].cpu().numpy()
        return log_prob

    def _rollout_row(self, step: Transitions, extras: Extras) -> dict[str, np.ndarray]:
        row = {"obs": extras["features"], "next_obs": self.inputs.encode_next(step.next_obs)}
        row |= self.bonus_columns(step, row["obs"], row["next_obs"])
        row |= {"log_prob": extras["log_prob"], "action": step.action}
        row |= {"reward": step.reward, "discount": step.discount, "done": step.done}
        return row if (mask := action_mask(step.obs)) is None else row | {"mask": mask}

    def _values(self, rollout: Rollout, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values of all observations [T, N], and of the true next ones where `cut`."""
        value = self.predict(self._critic, rollout["obs"].reshape(cut.size, -1)).reshape(cut.shape)
        return value, self.predict(self._critic, rollout["next_obs"][cut])[:, 0]

    def _with_advantages(self, rollout: Rollout) -> Rollout:
        cut = rollout["done"].copy()
        cut[-1] = True
        value, at_cuts = self._values(rollout, cut)
        after = np.roll(value, -1, axis=0)  # within an episode, the next observation is that of the next step
        after[cut] = at_cuts
        reward, discount = self.scaled_reward(rollout), rollout["discount"]
        discount = self.settings.discount_factor * discount
        advantage = gae(reward, value, after, discount, rollout["done"], self.settings.collect.gae_lambda)
        rollout = {
            name: array for name, array in rollout.items() if name not in ("next_obs", "reward", "discount", "bonus")
        }
        rollout["return"] = advantage + value
        if self.settings.learn.adv_norm:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        return rollout | {"advantage": advantage}

    def _minibatches(self, rollout: Rollout) -> Iterator[Rows]:
        learn, size = self.settings.learn, rollout.pop("done").size
        data = {name: array.reshape(size, *array.shape[2:]) for name, array in rollout.items()}
        for _ in range(learn.epoch_per_collect):
            for rows in np.array_split(self.rng.permutation(size), max(size // learn.batch_size, 1)):
                yield {name: array.take(rows, axis=0) for name, array in data.items()}
