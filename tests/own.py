"""What users bring: encoders, a policy and callbacks."""

import copy

import numpy as np
import torch
from torch import nn

from ding_ext.policies import Policy, PolicySettings
from ding_ext.policies.dqn import DQNPolicy


def normed(space, width=64, dropout=0.05):
    return nn.Sequential(nn.Linear(space.shape[0], width), nn.LayerNorm(width), nn.ReLU(), nn.Dropout(dropout))


def batch_normed(space):
    return nn.Sequential(nn.BatchNorm1d(space.shape[0]), nn.LazyLinear(4))


def one_number_for_all(space):
    return nn.Flatten(0)


class Spy(nn.Module):
    """Keeps the last batch that it was given."""

    seen = None

    def __init__(self, space):
        super().__init__()
        self.frozen = nn.Parameter(torch.ones(1), requires_grad=False)

    def forward(self, obs):
        Spy.seen = obs
        return obs["clock"] * self.frozen


class Branching(nn.Module):
    """A trace takes the branch of its example for good."""

    def __init__(self, space):
        super().__init__()

    def forward(self, obs):
        return obs * 50 if float(obs[0, 2]) > 0 else obs * -50


class ClimberSettings(PolicySettings):
    step_size: float = 0.1


class Climber(Policy):
    """Not a Learner, and it draws from the global generators."""

    settings_class = ClimberSettings

    def __init__(self, task, settings, seed):
        self.settings, self.level = settings, torch.rand(1).numpy()

    def compute_actions(self, obs, state=None):
        return np.zeros(len(obs), np.int64), {}

    def update(self):
        self.level = self.level + self.settings.step_size * (np.random.rand() + torch.rand(1).item())

    def for_evaluation(self, seed):
        return copy.copy(self)

    def get_weights(self):
        return {"level": self.level.copy()}

    def set_weights(self, weights):
        super().set_weights(weights)
        self.level = weights["level"]


def stop_at_200(row, policy):
    return row["env_steps"] >= 200


class Listed(DQNPolicy):
    """Keeps a network, its target and its optimiser in a list."""

    def __init__(self, *args):
        super().__init__(*args)
        network = self.new_network("extra", 1)
        self.extra = [network, self.new_target(network), self.new_optimizer(network)]

    def gradient_step(self, batch):
        network, target, optimizer = self.extra
        optimizer.minimize((network(batch["obs"]) - target(batch["obs"]).detach() - 1).square())
        return super().gradient_step(batch)
