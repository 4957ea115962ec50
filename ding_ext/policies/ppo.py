"""PPO (Schulman et al. 2017), with or without memory, and under limits if the env has any."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from gym import spaces
from pydantic import NonNegativeInt
from torch import Tensor

from ding_ext.core.actions import Choices
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Count, NonNegative, Positive, Probability, Search
from ding_ext.core.spaces import leaf_spaces, mask_values
from ding_ext.core.trees import Tree
from ding_ext.exploration import CategoricalParameters, ContinuousEntropyParameters, ExplorationParameters, Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import Learner, Rows
from ding_ext.policies.losses import clipped_surrogate, squared_error
from ding_ext.policies.networks import fresh, metric
from ding_ext.policies.parts.actor_critics import ActorCritic, Heads, Separate, SharedMemory
from ding_ext.policies.parts.distributions import Distribution
from ding_ext.policies.parts.hybrid import distribution_for, pointer_place
from ding_ext.policies.parts.imitation import Imitation
from ding_ext.policies.parts.inputs import finite, to_tensor
from ding_ext.policies.parts.limits import Multipliers
from ding_ext.policies.parts.networks import Batch, recordable
from ding_ext.policies.parts.normalization import ValueScale
from ding_ext.policies.parts.rollouts import Rollout, Rollouts, gae
from ding_ext.policies.settings import CollectSettings, LearnerSettings, LearnSettings

_CUT_SMOOTHING = 0.2


class PPOLearnSettings(LearnSettings):
    epoch_per_collect: Annotated[Count, Search("2,4,10")] = 10  # passes over each rollout
    clip_ratio: Positive = 0.2  # how far from 1 a likelihood ratio still earns a gradient
    entropy_weight: Annotated[NonNegative, Search("0.0,0.003,0.01")] = 0.0  # of the bonus for entropy
    entropy_fade: Positive = 1.0  # with `anneal`, that weight follows the share of the budget left, to this power
    entropy_in_reward: bool = False  # later choices earn that bonus too, so that ending early is not settled on at once
    adv_norm: bool = True  # standardise each rollout's advantages
    critic_warmup: NonNegativeInt = 0  # the first rollouts, in which only the critic learns. For a start that is good


class PPOCollectSettings(CollectSettings):
    gae_lambda: Annotated[Probability, Search("0.8..1.0")] = 0.95  # 0 gives one-step advantages, 1 whole returns


class PPOSettings(LearnerSettings):
    normalize_values: bool = False  # centres and scales the critic's targets by their recent statistics
    discount_cuts: bool = False  # also discounts by the share of steps that a time limit cuts
    learn: PPOLearnSettings = PPOLearnSettings()
    collect: PPOCollectSettings = PPOCollectSettings()

    @classmethod
    def default_exploration(cls, task: Task) -> ExplorationParameters:
        continuous = PPOPolicy.accepts(task.action_space) and isinstance(
            distribution_for(task).strategy_space, spaces.Box
        )
        return ContinuousEntropyParameters() if continuous else CategoricalParameters()


class PPOPolicy(Learner):
    name = "batched_ppo"
    settings_class = PPOSettings
    offers = Needs.PROBABILITIES | Needs.MEAN_AND_STD
    acts_on = "Discrete, MultiDiscrete, MultiBinary or Box actions, or a Dict or Tuple of those"
    can_be_curious = can_remember = reads_lists = keeps_limits = True
    keeps_outputs = False  # whether a rollout has the actor's
    saved: ClassVar[tuple[str, ...]] = ("source", "_multipliers", "_cuts", "_rollouts")
    settings: PPOSettings

    def __init__(self, task: Task, settings: PPOSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        encoder = self.inputs.encoder
        row_size = encoder.size + encoder.slot_size * (getattr(encoder.items, "count", 0) or 1)
        self.source = Rollouts(settings.collect.n_sample, row_size, encoder)
        self._distribution = self.new_distribution()
        heads = self.new_heads()
        self._model: ActorCritic
        if settings.model.recurrent:
            self._model = SharedMemory(self.networks, self.inputs, heads, settings.model.encoder_hidden_size_list)
        else:
            self._model = Separate(self.networks, self.inputs, heads)
        self._average = self.new_average(self._model.actor)
        self._multipliers = Multipliers(task.limits, task.num_envs) if task.limits else None
        self._value_scale: ValueScale | None = None
        if settings.normalize_values or task.limits:  # whose units no reward transform knows
            self._value_scale = self.networks.weights["values"] = ValueScale(heads.values, heads.per_item)
        self._cuts = 0.0  # the recent share of steps that a time limit cut
        self._rollouts = 0  # that it has learned from

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return all(isinstance(leaf, spaces.Box) or Choices.describes(leaf) for _, leaf in leaf_spaces(space))

    def strategy_space(self) -> spaces.Space:
        return self.new_distribution().strategy_space

    def new_distribution(self) -> Distribution:
        return distribution_for(self.task)

    def new_heads(self) -> Heads:
        task, distribution = self.task, self._distribution
        pointer = None if task.choose_from is None else (task.choose_from, pointer_place(task, distribution))
        return Heads(distribution.outputs, 1 + len(task.limits), pointer)

    @torch.no_grad()
    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Tree, Extras]:
        features, actor = self.inputs.encode(obs), self._average if self.testing else self._model.actor
        output, kept = self._model.step(actor, self.inputs.read(features), state)
        finite(output)
        mask = self.inputs.encoder.mask(obs, features)
        actions, rows, log_prob = self._distribution.act(output, mask, self.exploration)
        extras = {"features": features, "action": rows, "log_prob": log_prob} | ({} if mask is None else {"mask": mask})
        kept |= {"output": output} if self.keeps_outputs else {}
        return actions, extras | {name: finite(tensor) for name, tensor in kept.items()}

    def observe(self, step: Transitions, extras: Extras) -> None:
        columns = self.encode_step(step, extras) | {name: x for name, x in extras.items() if name != "features"}
        columns |= {"reward": step.reward, "discount": step.discount, "done": step.done, "live": step.live}
        if self._multipliers is not None:
            columns["used"] = self._multipliers.observe(step)
        self.source.add(columns)
        super().observe(step, extras)

    def update(self) -> None:
        if not (rollout := self.source.take()) or not self._counted(rollout).any():
            return
        learn, is_first = self.settings.learn, not self.updates
        steps, warming_up = self._with_advantages(rollout), self._rollouts < learn.critic_warmup
        if warming_up:
            del steps["advantage"]
        epochs = (self._model.batches(steps, learn.batch_size, self.rng) for _ in range(learn.epoch_per_collect))
        self.run_updates(batch for epoch in epochs for batch in epoch)
        if not is_first and not warming_up:  # new statistics would move the actor
            self.inputs.observe(rollout["obs"][rollout["live"]])
        self._rollouts += 1

    def take_demonstrations(self, steps: Mapping[str, Any]) -> None:
        """It becomes their clone. Only `obs` and `action` are read."""
        Imitation(self, self._model, self._distribution).clone(steps)

    def observe_inputs(self, rows: Any) -> None:
        """Only at first. Later the statistics stand still for a whole rollout, as the weights do."""
        if not self.updates:
            self.inputs.observe(rows)

    @recordable
    def gradient_step(self, batch: Batch) -> dict[str, float]:
        learn, (output, value) = self.settings.learn, self._model.forward(batch)
        log_prob, entropy = self._distribution.score(output, batch["action"], batch.get("mask"))
        value_loss = squared_error(value.movedim(-1, 0), batch["return"].movedim(-1, 0))
        if "advantage" not in batch:  # the critic's warm-up
            self._model.fit_critic(value_loss, log_prob)
            return {"value_loss": metric(value_loss.detach().mean())}
        surrogate = clipped_surrogate(log_prob, batch["log_prob"], batch["advantage"], learn.clip_ratio)
        bonus = fresh(self._entropy_weight, entropy.device)
        self._model.minimize(surrogate - bonus * entropy if learn.entropy_weight else surrogate, value_loss)
        losses = {"policy_loss": surrogate, "entropy": entropy, "value_loss": value_loss}
        return {name: metric(loss.detach().mean()) for name, loss in losses.items()}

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
        actions, mask, device = self._distribution.rows(actions), mask_values(obs_batch), self.networks.device
        legal = np.flatnonzero(self._distribution.supports(actions, mask))
        log_prob = np.full(len(actions), -np.inf)
        if len(legal):
            given = to_tensor(actions[legal], device), None if mask is None else to_tensor(mask[legal], device)
            log_prob[legal] = self._distribution.score(output[legal], *given)[0].cpu().numpy()
        return log_prob

    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        """batch: `obs`, `action`, the behaviour's `log_prob`, `advantage`, `return`, and any `state` before `obs`."""
        rows = {name: np.ravel(batch[name]).astype(np.float32) for name in ("log_prob", "advantage")}
        rows["return"] = np.float32(batch["return"]).reshape(len(batch["return"]), -1)
        rows |= {"obs": self.inputs.encoder(batch["obs"]), "action": self._distribution.rows(batch["action"])}
        optional = {"mask": mask_values(batch["obs"]), "state": batch.get("state")}
        return rows | {name: np.asarray(array) for name, array in optional.items() if array is not None}

    def end_episodes(self) -> None:
        super().end_episodes()
        self.source.end_episodes()
        if self._multipliers is not None:
            self._multipliers.end_episodes()

    def metrics(self) -> dict[str, float]:
        return super().metrics() | (self._multipliers.metrics() if self._multipliers else {})

    def _with_advantages(self, rollout: Rollout) -> Rollout:
        """What the updates read. Rewards, values and advantages have a last axis: the reward, then each limit."""
        done, counted = rollout["done"], self._counted(rollout)
        value, value_after = self._values(rollout)
        reward, discount = self._rewards(rollout), self._discounts(rollout["discount"], done, rollout["live"])

        def advantages(decay: float = self.settings.collect.gae_lambda) -> np.ndarray:
            return gae(reward, value, value_after, discount, done, decay)

        if self.settings.learn.entropy_in_reward:  # its weight is in deviations of the advantage, as in the loss
            reward[..., 0] -= self._entropy_weight() * advantages()[counted][:, 0].std() * rollout["log_prob"]
        advantage = advantages()
        returns = self._targets(advantage + value, counted)
        advantage = self._weighed(self._credited(advantage, rollout, advantages), counted)
        return self._model.columns(rollout) | {"return": returns, "advantage": advantage}

    def _credited(
        self, advantage: np.ndarray, rollout: Rollout, with_lambda: Callable[[float], np.ndarray]
    ) -> np.ndarray:
        """What each action answers for: all of it, where a step has only one."""
        return advantage

    def _counted(self, rollout: Rollout) -> np.ndarray:
        """Which of its actions an env took."""
        return rollout["live"]

    @torch.no_grad()
    def _values(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """Of each step's observation and of its true next one, in the units of the rewards."""
        cut, scale = rollout["done"].copy(), self._value_scale
        cut[-1] = True
        value, at_cuts = (scale.restore(each) if scale else each for each in self._model.values(rollout, cut))
        value_after = np.roll(value, -1, axis=0)  # within an episode, the next observation is that of the next step
        value_after[cut] = at_cuts
        return value, value_after

    def _rewards(self, rollout: Rollout) -> np.ndarray:
        """The use of a limit counts as a negative reward of its own."""
        reward = self.rewards(rollout["reward"], rollout.get("bonus"))[..., None]
        return reward if self._multipliers is None else np.concatenate([reward, -rollout["used"]], -1)

    def _targets(self, returns: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """The returns in the critic's units."""
        if self._value_scale is None:
            return returns
        self._value_scale.add(returns[counted])
        return self._value_scale.standardise(returns)

    def _entropy_weight(self) -> float:
        return self.settings.learn.entropy_weight * self.networks.annealing**self.settings.learn.entropy_fade

    def _discounts(self, own: np.ndarray, done: np.ndarray, live: np.ndarray) -> np.ndarray:
        """A policy cannot see a time limit coming, so to it that is a chance of an end at every step."""
        if self.settings.discount_cuts:
            self._cuts += _CUT_SMOOTHING * (float((done & (own > 0))[live].mean()) - self._cuts)
        return self.settings.discount_factor * (1 - self._cuts) * own

    def _weighed(self, advantage: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """One advantage, in which each limit counts by its Lagrange multiplier."""
        if self._multipliers is None:
            advantage = advantage[..., 0]
        else:
            self._multipliers.update(self.networks.annealing)
            advantage = _standardised(advantage, counted) @ np.r_[1, self._multipliers.values]
        return (_standardised(advantage, counted) if self.settings.learn.adv_norm else advantage).astype(np.float32)


def _standardised(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return (values - values[counted].mean(0)) / (values[counted].std(0) + 1e-30)
