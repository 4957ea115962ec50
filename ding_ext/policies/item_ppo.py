"""PPO over many items: one actor and one critic serve them all, and each item's likelihood ratio is clipped alone."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import torch
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.items import ItemLayout, StackedItems, find_items
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.spaces import ACTION_MASK, ListSpace
from ding_ext.core.trees import Tree, at_path
from ding_ext.exploration import ExplorationParameters
from ding_ext.policies.base import Extras, Policy
from ding_ext.policies.networks.sets import split_slots
from ding_ext.policies.parts.actor_critics import Heads
from ding_ext.policies.parts.credit import Credit
from ding_ext.policies.parts.distributions import EachItem, Ordered, Softmax
from ding_ext.policies.parts.hybrid import distribution_for
from ding_ext.policies.parts.inputs import Inputs
from ding_ext.policies.parts.rollouts import Rollout
from ding_ext.policies.ppo import PPOPolicy, PPOSettings

_LAMBDA_OF_THE_TEST = 0.95  # high, since the critic's errors tie together even items that are independent


class ItemPPOSettings(PPOSettings):
    credit: Literal["auto", "own", "total"] = "auto"  # which `item_rewards` an item answers for. auto tests that

    @classmethod
    def default_exploration(cls, task: Task) -> ExplorationParameters:
        return super().default_exploration(ItemPPOPolicy.layout(task).one)

    def model_post_init(self, context: Any) -> None:
        if self.learn.entropy_in_reward or self.model.encoder:
            raise ValueError("item_ppo takes neither learn.entropy_in_reward nor model.encoder")


class ItemPPOPolicy(PPOPolicy):
    """A rollout is [T, N, slots, ...]. The values of a slot are those of the item's own rewards, of each limit, and of
    the remainder of the reward. All but the first are the same in every slot.
    """

    name = "item_ppo"
    settings_class = ItemPPOSettings
    can_be_curious, keeps_outputs = False, True
    saved = ("_credit",)
    gradient_step = PPOPolicy.gradient_step  # so that it is recorded for this class too
    compute_log_likelihoods = Policy.compute_log_likelihoods  # type: ignore[assignment]
    settings: ItemPPOSettings

    def __init__(self, task: Task, settings: ItemPPOSettings, seed: int) -> None:
        self.items, self._credit, self._dilution = self.layout(task), Credit(settings.credit), 1.0
        super().__init__(task, settings, seed)

    @staticmethod
    def layout(task: Task) -> ItemLayout:
        if (items := find_items(task)) is None:
            raise ConfigError(
                "policy.type=item_ppo needs an action with a part for each of N items, and an observation, or a key of "
                f"it, with a row for each. This env has {task.observation_space} and {task.action_space}."
            )
        return items

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return super().accepts(space.element if isinstance(space, ListSpace) else space)

    def new_inputs(self) -> Inputs:
        return Inputs(self.task, self.settings, self.networks.device, self.items)

    def new_distribution(self) -> EachItem:
        each = distribution_for(self.items.one)
        if type(each) is Softmax and each.choices.width > 3:
            each = Ordered(self.items.one.action_space, self.items.one.observation_space)
        return EachItem(each, self.items)

    def new_heads(self) -> Heads:
        return Heads(self._distribution.outputs, 2 + len(self.task.limits), per_item=True)

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Tree, Extras]:
        by_slot, extras = super().compute_actions(obs, state)
        return self.items.to_env(by_slot, obs), extras

    def task_for(self, obs: Any) -> Task:
        if not isinstance(items := self.items, StackedItems) or not items.alike:
            return self.task
        is_bare = self.task.interface.bare and not (isinstance(obs, Mapping) and ACTION_MASK in obs)
        try:
            count = len(at_path(obs, items.paths[0][is_bare:]))
        except (LookupError, TypeError):  # which the check of the observation will put in words
            return self.task
        return self.task if count in (0, items.count) else items.resized(count)

    def encode_step(self, step: Transitions, extras: Extras) -> dict[str, np.ndarray]:
        own = np.zeros_like(extras["log_prob"], np.float32)
        if step.item_rewards is not None:
            own[:, : step.item_rewards.shape[1]] = step.item_rewards
        return super().encode_step(step, extras) | {"own_reward": own}

    def encode_batch(self, batch: Mapping[str, Any]) -> Any:
        raise NotImplementedError("item_ppo learns only from its own rollouts.")

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"shared_credit": self._credit.share}

    def _counted(self, rollout: Rollout) -> np.ndarray:
        return rollout["live"][..., None] & self.inputs.encoder.present(rollout["obs"])

    def _values(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """An empty slot is worth nothing, and what an item that arrives is worth goes to the remainder."""
        value, value_after = super()._values(rollout)
        before, after = (self.inputs.encoder.present(rollout[name]) for name in ("obs", "next_obs"))
        value_after[..., -1] += (value_after[..., 0] * (after & ~before)).sum(2, keepdims=True)
        value[..., 0] *= before
        value_after[..., 0] *= before & after
        return value, value_after

    def _rewards(self, rollout: Rollout) -> np.ndarray:
        own = self.rewards(rollout["own_reward"]) * self.inputs.encoder.present(rollout["obs"])
        shared = np.roll(super()._rewards(rollout), -1, axis=-1)  # the limits, then the whole reward
        shared[..., -1] -= own.sum(2)
        return np.concatenate([own[..., None], shared[:, :, None].repeat(own.shape[2], 2)], -1)

    def _credited(
        self, advantage: np.ndarray, rollout: Rollout, with_lambda: Callable[[float], np.ndarray]
    ) -> np.ndarray:
        own, counted = advantage[..., 0].copy(), self._counted(rollout)
        if not self._credit.is_settled and rollout["own_reward"].any():
            outcome = _of_others(with_lambda(_LAMBDA_OF_THE_TEST)[..., 0])[counted]
            self._credit.observe(*self._experiment(rollout, counted), outcome, self.networks.budget_left)
        advantage[..., 0] += self._credit.share * _of_others(own) + advantage[..., -1]
        # An item's part in a sum over all of them is about 1 / sqrt(items) of that sum's spread.
        least = 1 / math.sqrt(counted.sum() / counted.any(2).sum())
        self._dilution = float(np.clip(own[counted].std() / (advantage[counted][:, 0].std() + 1e-30), least, 1))
        return advantage[..., :-1]

    def _weighed(self, advantage: np.ndarray, counted: np.ndarray) -> np.ndarray:
        return super()._weighed(advantage, counted) * counted

    def _entropy_weight(self) -> float:
        """It is measured against the item's own part in its credit."""
        return super()._entropy_weight() * self._dilution

    def _experiment(self, rollout: Rollout, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each action that was taken: the gradient of its log-likelihood by the output, and what the item saw."""
        names = [name for name in ("obs", "output", "action", "mask") if name in rollout]
        batch = self.inputs.batch({name: rollout[name].reshape(-1, *rollout[name].shape[2:]) for name in names})
        log_prob = self._distribution.score(batch["output"].requires_grad_(), batch["action"], batch.get("mask"))[0]
        score = torch.autograd.grad(log_prob.sum(), batch["output"])[0]
        common, slots = split_slots(batch["obs"], self.inputs.encoder)
        situation = torch.cat([slots, common[:, None].expand(-1, slots.shape[1], -1)], 2)
        rows = np.flatnonzero(counted)
        return score.flatten(0, 1).cpu().numpy()[rows], situation.flatten(0, 1).cpu().numpy()[rows]


def _of_others(by_slot: np.ndarray) -> np.ndarray:
    return by_slot.sum(2, keepdims=True) - by_slot
