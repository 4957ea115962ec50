"""The learner of docs/extending.md at release 0.2, which a stored run names."""

from typing import Annotated

import torch
from pydantic import Field

from ding_ext.core.settings import Search
from ding_ext.core.spaces import action_mask
from ding_ext.exploration import Needs
from ding_ext.policies import ReturnSettings, TransitionLearner
from ding_ext.policies.losses import legal_only, pick, squared_error


class SoftQSettings(ReturnSettings):
    softness: Annotated[float, Field(gt=0), Search("log:0.003..0.3")] = 0.03


class SoftQ(TransitionLearner):
    """Bootstraps from a soft maximum of the next values."""

    settings_class = SoftQSettings
    offers = Needs.VALUES  # which decides the action spaces and the strategies that fit

    def __init__(self, task, settings, seed):
        super().__init__(task, settings, seed)
        self.q = self.new_network("q", outputs=task.action_space.n)
        self.q_target = self.new_target(self.q)
        self.optimizer = self.new_optimizer(self.q)

    def compute_actions(self, obs, state=None):
        features = self.inputs.encode(obs)
        actions, _ = self.exploration.get_action(self.predict(self.q, features), action_mask(obs))
        return actions, {"features": features}

    def gradient_step(self, batch):
        softness = self.settings.softness
        with torch.no_grad():
            next_values = legal_only(self.q_target(batch["next_obs"]), batch.get("next_mask"))
            target = self.target(batch, softness * torch.logsumexp(next_values / softness, dim=1))
        value = pick(self.q(batch["obs"]), batch["action"])
        loss = self.optimizer.minimize(squared_error(value, target))
        self.update_targets(self.updates)
        return {"loss": loss}

    def greedy_action(self, obs, mask):
        """Only `ding-ext export` needs this."""
        return legal_only(self.q(obs), mask).argmax(1) + self.task.action_space.start
