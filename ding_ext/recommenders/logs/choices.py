"""Any policy's slates, with the chance of each document in each slot."""

from typing import NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.protocols import Task
from ding_ext.core.spaces import ACTION_MASK
from ding_ext.core.trees import Tree, batch_size
from ding_ext.policies import Policy, RandomPolicy
from ding_ext.recommenders.logs.schema import slates_of
from ding_ext.recommenders.recsim.slates import SlateNumbering


class Choice(NamedTuple):
    action: np.ndarray  # as the env takes it
    slate: np.ndarray  # [B, slots]
    chances: np.ndarray | None  # [B, slots, candidates], each slot given the slate before it. None if unknown
    memory: Tree


class Chooser:
    def __init__(self, policy: Policy, task: Task) -> None:
        self._policy, self.slates = policy, slates_of(task)
        self.is_uniform = isinstance(policy, RandomPolicy)
        self._numbering = SlateNumbering(self.slates) if isinstance(task.action_space, spaces.Discrete) else None
        self._distinct = self._numbering.distinct() if self._numbering else None

    def __call__(self, obs: Tree, memory: Tree) -> Choice:
        if self._distinct is not None:  # a log has no mask of numbered slates
            obs = obs | {ACTION_MASK: np.broadcast_to(self._distinct, (batch_size(obs), len(self._distinct)))}
        action, extras = self._policy.compute_actions(obs, memory)
        slate = self._numbering.slates(action) if self._numbering else action
        chances = extras.get("probabilities")
        if self.is_uniform:
            chances = self._uniform(slate)
        elif self._numbering and chances is not None:
            chances = self._by_slot(chances, slate)
        return Choice(action, slate, chances, extras.get("state"))

    def _uniform(self, slate: np.ndarray) -> np.ndarray:
        taken = slate[:, :, None] == np.arange(self.slates.num_candidates)
        left = taken.cumsum(1) - taken == 0
        return left / left.sum(2, keepdims=True)

    def _by_slot(self, joint: np.ndarray, slate: np.ndarray) -> np.ndarray:
        """From the chance of each numbered slate, whose first slot is the least significant digit."""
        rows, slots = np.arange(len(slate)), []
        for shown in slate.T:
            joint = joint.reshape(len(slate), -1, self.slates.num_candidates)
            slots.append(joint.sum(1) / joint.sum((1, 2))[:, None])
            joint = joint[rows, :, shown]
        return np.stack(slots, 1)
