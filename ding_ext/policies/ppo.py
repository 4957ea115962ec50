"""PPO (Schulman et al. 2017), with separate actor and critic networks."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Count, NonNegative, Positive, Probability
from ding_ext.core.spaces import action_mask
from ding_ext.core.trees import Tree, stack
from ding_ext.exploration import (
    CategoricalParameters,
    ContinuousEntropyParameters,
    ExplorationParameters,
    ExplorationSetting,
    Needs,
)
from ding_ext.policies.base import Extras
from ding_ext.policies.distributions import ClippedGaussian, Softmax
from ding_ext.policies.learner import CollectSettings, Learner, LearnerSettings, LearnSettings
from ding_ext.policies.losses import clipped_surrogate, gae, regression_loss
from ding_ext.policies.networks import Network
from ding_ext.replay import check_memory


class PPOLearnSettings(LearnSettings):
    epoch_per_collect: Count = 10
    clip_ratio: Positive = 0.2
    entropy_weight: NonNegative = 0.0
    adv_norm: bool = True  # standardise each rollout's advantages


class PPOCollectSettings(CollectSettings):
    gae_lambda: Probability = 0.95


class PPOSettings(LearnerSettings):
    exploration: ExplorationSetting | None = None  # None: categorical or continuous_entropy, by the action space
    learn: PPOLearnSettings = PPOLearnSettings()
    collect: PPOCollectSettings = PPOCollectSettings()

    @classmethod
    def default_exploration(cls, task: Task) -> ExplorationParameters:
        return ContinuousEntropyParameters() if isinstance(task.action_space, spaces.Box) else CategoricalParameters()


class PPOPolicy(Learner):
    name = "batched_ppo"
    settings_class = PPOSettings
    offers = Needs.PROBABILITIES | Needs.MEAN_AND_STD
    acts_on = (spaces.Discrete, spaces.Box), "Discrete or continuous (Box) actions"
    saved = ("_actor", "_critic", "_actor_optimizer", "_critic_optimizer", "_rollout")

    def __init__(self, task: Task, settings: PPOSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        steps, space = settings.collect.n_sample, task.action_space
        check_memory(steps * (16 * self.encoder.size + 64), "A rollout", f"policy.collect.n_sample={steps}")
        self._distribution = ClippedGaussian(space) if isinstance(space, spaces.Box) else Softmax(space)
        self._actor = self.new_network("actor", self._distribution.outputs, output_gain=0.01)
        self._critic = self.new_network("critic", 1)
        self._actor_optimizer = self.new_optimizer(self._actor)
        self._critic_optimizer = self.new_optimizer(self._critic)
        self._rollout: list[dict[str, np.ndarray]] = []

    @property
    def parts(self) -> Mapping[str, Network]:
        return {"actor": self._actor, "critic": self._critic}

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        features = self.encoder(obs)
        output = self.checked(self._actor(features))
        actions, log_prob = self._distribution.act(output, action_mask(obs), self.exploration)
        return actions, {"features": features, "log_prob": log_prob}

    def compute_log_likelihoods(self, actions: Tree, obs_batch: Tree = None, **_: Any) -> np.ndarray:
        """[B], under the learned distribution whatever the phase, and -inf for an illegal action."""
        actions, mask = np.asarray(actions), action_mask(obs_batch)
        log_prob = self._distribution.score(self._actor(self.encoder(obs_batch)), actions, mask).log_prob
        return np.where(self._distribution.supports(actions, mask), log_prob, -np.inf)

    def observe(self, step: Transitions, extras: Extras) -> None:
        row = {"obs": extras["features"], "next_obs": self.encoder(step.next_obs), "log_prob": extras["log_prob"]}
        row |= {"action": step.action, "reward": step.reward, "discount": step.discount, "done": step.done}
        if (mask := action_mask(step.obs)) is not None:
            row["mask"] = mask
        self._rollout.append(row)
        super().observe(step, extras)

    def end_episodes(self) -> None:
        super().end_episodes()
        if self._rollout:
            self._rollout[-1]["done"] = np.ones(self.task.num_envs, bool)

    def update(self) -> None:
        if len(self._rollout) * self.task.num_envs >= self.settings.collect.n_sample:
            rollout, self._rollout = stack(self._rollout), []
            self.learn_on(self._minibatches(self._with_advantages(rollout)))

    def learn_on_batch(self, batch: Mapping[str, Any]) -> dict[str, float]:
        """batch: `obs`, `action`, the behaviour's `log_prob`, `advantage` and `return`."""
        rows: dict[str, Any] = {name: np.asarray(batch[name]) for name in ("action", "log_prob", "advantage", "return")}
        rows.update(obs=self.encoder(batch["obs"]), mask=action_mask(batch["obs"]))
        return self.learn_on_rows(rows)

    def learn_on_rows(self, batch: Mapping[str, np.ndarray]) -> dict[str, float]:
        learn, obs = self.settings.learn, batch["obs"]
        scores = self._distribution.score(self._actor(obs), batch["action"], batch.get("mask"))
        loss, slope = clipped_surrogate(scores.log_prob, batch["log_prob"], batch["advantage"], learn.clip_ratio)
        bonus = learn.entropy_weight / len(obs) * scores.entropy_gradient
        self._actor.backward(slope[:, None] * scores.log_prob_gradient - bonus)
        self._actor_optimizer.step()
        value_loss, gradient = regression_loss(self._critic(obs)[:, 0], batch["return"])
        self._critic.backward(gradient[:, None])
        self._critic_optimizer.step()
        self.updates += 1
        return {"policy_loss": loss, "value_loss": value_loss, "entropy": float(scores.entropy.sum()) / len(obs)}

    def _with_advantages(self, rollout: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """[T, N, ...] to [T * N, ...]."""
        reward, discount, done = (rollout.pop(name) for name in ("reward", "discount", "done"))
        data = {name: array.reshape(reward.size, *array.shape[2:]) for name, array in rollout.items()}
        value, after = (self._critic(obs).reshape(reward.shape) for obs in (data["obs"], data.pop("next_obs")))
        discount = self.settings.discount_factor * discount
        advantage = gae(reward, value, after, discount, done, self.settings.collect.gae_lambda).ravel()
        data["return"] = advantage + value.ravel()
        if self.settings.learn.adv_norm:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        return data | {"advantage": advantage}

    def _minibatches(self, data: dict[str, np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
        learn, size = self.settings.learn, len(data["obs"])
        for _ in range(learn.epoch_per_collect):
            for rows in np.array_split(self.rng.permutation(size), max(size // learn.batch_size, 1)):
                yield {name: array.take(rows, axis=0) for name, array in data.items()}
