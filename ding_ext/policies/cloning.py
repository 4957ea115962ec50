"""Behaviour cloning: do what the log did."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.protocols import Task
from ding_ext.core.trees import Tree
from ding_ext.exploration import Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.learner import Learner, Rows
from ding_ext.policies.parts.behaviour import (
    LOGGED_ACTIONS,
    BehaviourSettings,
    behaviour_for,
    can_be_logged,
    strategy_space,
)
from ding_ext.policies.parts.networks import Batch, recordable
from ding_ext.policies.settings import LearnerSettings


class CloningSettings(BehaviourSettings, LearnerSettings):
    pass


class CloningPolicy(Learner):
    name = "cloning"
    settings_class = CloningSettings
    acts_on, accepts = LOGGED_ACTIONS, staticmethod(can_be_logged)
    offers = Needs.VALUES | Needs.MEAN | Needs.MEAN_AND_STD
    settings: CloningSettings

    def __init__(self, task: Task, settings: CloningSettings, seed: int) -> None:
        super().__init__(task, settings, seed)
        self.behaviour = behaviour_for(task, settings.action_values, self.networks, self.inputs)

    def strategy_space(self) -> spaces.Space:
        return strategy_space(self.task.action_space, self.settings.action_values)

    def calibrate(self, steps: Mapping[str, Any]) -> None:
        super().calibrate(steps)
        self.behaviour.calibrate(steps["action"])

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        super().set_weights(self.behaviour.fitted(dict(weights), self.get_weights()))

    @torch.no_grad()
    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        usual = self.behaviour.usual(self.inputs.read(self.inputs.encode(obs)))
        return self.behaviour.act(usual, obs, self.exploration), {}

    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        """batch: `obs` and `action`."""
        return {"obs": self.inputs.encoder(batch["obs"]), "action": self.behaviour.rows(batch["action"])}

    @recordable
    def gradient_step(self, batch: Batch) -> dict[str, float]:
        return {"cloning_loss": self.behaviour.update(batch)}

    def greedy_action(self, obs: Tensor, mask: Tensor | None) -> Tensor:
        return self.behaviour.greedy(self.behaviour.usual(obs), mask)
