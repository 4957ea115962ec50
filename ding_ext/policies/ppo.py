"""PPO (Schulman et al. 2017), with or without memory."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.actions import Choices
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Count, NonNegative, Positive, Probability, Search
from ding_ext.core.spaces import action_mask
from ding_ext.core.trees import Tree
from ding_ext.exploration import CategoricalParameters, ContinuousEntropyParameters, ExplorationParameters, Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import Learner, Rows
from ding_ext.policies.losses import clipped_surrogate, squared_error
from ding_ext.policies.parts.actor_critics import Separate, SharedMemory
from ding_ext.policies.parts.distributions import Softmax, distribution_for
from ding_ext.policies.parts.inputs import finite, to_tensor
from ding_ext.policies.parts.networks import Batch
from ding_ext.policies.parts.rollouts import Rollout, Rollouts, gae
from ding_ext.policies.settings import CollectSettings, LearnerSettings, LearnSettings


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


class PPOPolicy(Learner):
    name = "batched_ppo"
    settings_class = PPOSettings
    offers = Needs.PROBABILITIES | Needs.MEAN_AND_STD
    acts_on = "Discrete, MultiDiscrete, MultiBinary or Box actions"
    can_be_curious = can_remember = True
    saved = ("source",)
    settings: PPOSettings

    def __init__(self, task: Task, settings: PPOSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        self.source = Rollouts(settings.collect.n_sample, self.inputs.encoder.size)
        self._distribution = distribution_for(task)
        parts, widths = (
            (self.networks, self.inputs, self._distribution.outputs),
            settings.model.encoder_hidden_size_list,
        )
        self._model = SharedMemory(*parts, widths, seed) if settings.model.recurrent else Separate(*parts)
        self._average = self.new_average(self._model.actor)

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return isinstance(space, spaces.Box) or Choices.describes(space)

    def strategy_space(self) -> spaces.Space:
        return distribution_for(self.task).strategy_space

    @torch.no_grad()
    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        features, actor = self.inputs.encode(obs), self._average if self.testing else self._model.actor
        output, memory = self._model.step(actor, self.inputs.read(features), state)
        finite(output)
        actions, log_prob = self._distribution.act(output, action_mask(obs), self.exploration)
        return actions, {"features": features, "log_prob": log_prob} | {name: finite(x) for name, x in memory.items()}

    def observe(self, step: Transitions, extras: Extras) -> None:
        columns = self.encode_step(step, extras) | {name: x for name, x in extras.items() if name != "features"}
        columns |= {name: getattr(step, name) for name in ("action", "reward", "discount", "done", "live")}
        self.source.add(columns if (mask := action_mask(step.obs)) is None else columns | {"mask": mask})
        super().observe(step, extras)

    def update(self) -> None:
        if rollout := self.source.take():
            learn, rollout = self.settings.learn, self._with_advantages(rollout)
            epochs = (self._model.batches(rollout, learn.batch_size, self.rng) for _ in range(learn.epoch_per_collect))
            self.run_updates(batch for epoch in epochs for batch in epoch)

    def gradient_step(self, batch: Batch) -> dict[str, float]:
        learn, (output, value) = self.settings.learn, self._model.forward(batch)
        log_prob, entropy = self._distribution.score(output, batch["action"], batch.get("mask"))
        surrogate = clipped_surrogate(log_prob, batch["log_prob"], batch["advantage"], learn.clip_ratio)
        value_loss = squared_error(value, batch["return"])
        self._model.minimize(
            surrogate - learn.entropy_weight * entropy if learn.entropy_weight else surrogate, value_loss
        )
        losses = {"policy_loss": surrogate, "entropy": entropy, "value_loss": value_loss}
        return {name: loss.detach().mean().item() for name, loss in losses.items()}

    def greedy_action(self, obs: Tensor, mask: Tensor | None, state: Tensor | None = None) -> Any:
        output, memory = self._model.step(self._average, obs, state)
        action = self._distribution.mode(output, mask)
        return (action, memory["state"]) if memory else action

    @torch.no_grad()
    def compute_log_likelihoods(
        self, actions: Tree, obs_batch: Tree = None, state: Tree = None, **_: Any
    ) -> np.ndarray:
        """[B], under the learned distribution whatever the phase, and -inf for an illegal action."""
        output = self._model.step(self._average, self.inputs.read(self.inputs.encoder(obs_batch)), state)[0]
        actions, mask, device = np.asarray(actions), action_mask(obs_batch), self.networks.device
        legal = np.flatnonzero(self._distribution.supports(actions, mask))
        log_prob = np.full(len(actions), -np.inf)
        if len(legal):
            given = to_tensor(actions[legal], device), None if mask is None else to_tensor(mask[legal], device)
            log_prob[legal] = self._distribution.score(output[legal], *given)[0].cpu().numpy()
        return log_prob

    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        """batch: `obs`, `action`, the behaviour's `log_prob`, `advantage`, `return`, and any `state` before `obs`."""
        rows = {name: np.ravel(batch[name]).astype(np.float32) for name in ("log_prob", "advantage", "return")}
        rows |= {"obs": self.inputs.encoder(batch["obs"]), "action": np.asarray(batch["action"])}
        optional = {"mask": action_mask(batch["obs"]), "state": batch.get("state")}
        return rows | {name: np.asarray(array) for name, array in optional.items() if array is not None}

    def end_episodes(self) -> None:
        super().end_episodes()
        self.source.end_episodes()

    @torch.no_grad()
    def _with_advantages(self, rollout: Rollout) -> Rollout:
        cut = rollout["done"].copy()
        cut[-1] = True
        value, at_cuts = self._model.values(rollout, cut)
        del rollout["next_obs"]
        after = np.roll(value, -1, axis=0)  # within an episode, the next observation is that of the next step
        after[cut] = at_cuts
        reward = self.rewards(rollout.pop("reward"), rollout.pop("bonus", None))
        discount = self.settings.discount_factor * rollout.pop("discount")
        advantage = gae(reward, value, after, discount, rollout["done"], self.settings.collect.gae_lambda)
        rollout["return"] = advantage + value
        if self.settings.learn.adv_norm:
            live = advantage[rollout["live"]]
            advantage = (advantage - live.mean()) / (live.std() + 1e-8)
        return rollout | {"advantage": advantage}
