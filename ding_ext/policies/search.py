"""An evolution strategy over a linear policy. It needs only whole returns, so it has no discount and no critic.

Each env plays one member of the population. The rounds of a generation restart the envs from one seed, with other
members in them, and a member is scored against those that met the same random numbers. Members differ in whitened
observations (Mania et al. 2018 standardise them), so neither units nor correlations slow the search.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.randomness import draw_seed
from ding_ext.core.spaces import mask_values, space_map
from ding_ext.core.state import Stateful
from ding_ext.core.trees import Tree
from ding_ext.policies.base import Extras, PolicySettings
from ding_ext.policies.learner import Learner, Rows
from ding_ext.policies.networks import Adam, Network
from ding_ext.policies.parts.distributions import ClippedGaussian
from ding_ext.policies.parts.evolution import Evolution
from ding_ext.policies.parts.hybrid import distribution_for
from ding_ext.policies.parts.inputs import to_tensor
from ding_ext.policies.parts.networks import Batch
from ding_ext.policies.ppo import PPOPolicy, PPOSettings
from ding_ext.policies.random import RandomPolicy
from ding_ext.policies.settings import ModelSettings

MOST_INPUTS = 1_024
_FIRST_LOOK, _LONGEST_EPISODE = 32, 2_000  # steps: of random actions, for the units; where the env has no time limit
_ROUNDS = 4  # in a generation
_ROUGH_GENERATIONS = 4  # at first members differ plainly, so one round will do, and the best of them beats their mean
_RIDGE = 0.05  # on the correlations, so that a direction that hardly varied is not stretched without end
_NEAR_A_CLONE, _CHANGED = (
    0.25,
    0.1,
)  # members at first differ by that share of its deviation, or of its discrete actions
_CLONING_UPDATES, _CLONING_ROWS, _CLONING_LOG_STD = 200, 1_024, -2.0


class SearchSettings(PolicySettings):
    population: Annotated[int, Field(ge=4, le=4_096)] = 16  # policies in a generation


class Whitening(Stateful):
    """The recent moments of rows whose last number is 1."""

    saved = ("_recent", "_fresh", "matrix")

    def __init__(self, size: int) -> None:
        self._recent, self._fresh, self.matrix = (np.zeros((size, size)) for _ in range(3))

    def add(self, rows: np.ndarray) -> None:
        self._fresh = self._fresh + rows.T @ rows.astype(np.float64)

    def update(self) -> None:
        """`rows @ matrix` is then uncorrelated, with a length of about 1. A number that never varied is left out."""
        fresh, self._fresh = self._fresh / self._fresh[-1, -1], np.zeros_like(self._fresh)
        self._recent = (self._recent + fresh) / 2 if self._recent.any() else fresh
        mean = self._recent[-1, :-1]
        covariance = self._recent[:-1, :-1] - np.outer(mean, mean)
        deviation = np.sqrt(covariance.diagonal().clip(min=0))
        scale = 1 / np.where(deviation > 1e-6 * abs(mean), deviation, np.inf)
        values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
        self.matrix = np.eye(len(fresh))
        self.matrix[:-1, :-1] = scale[:, None] * (vectors / np.sqrt(values.clip(min=0) + _RIDGE)) @ vectors.T
        self.matrix[-1, :-1] = -mean @ self.matrix[:-1, :-1]
        self.matrix /= math.sqrt(1 + np.count_nonzero(scale))


class SearchPolicy(Learner):
    name = "policy_search"
    settings_class: Any = SearchSettings
    offers, acts_on, accepts = PPOPolicy.offers, PPOPolicy.acts_on, PPOPolicy.accepts
    saved = ("_evolution", "_whitening", "_mean", "_spread", "_seed", "_seats", "_returns", "_playing", "_elapsed")

    def __init__(self, task: Task, settings: SearchSettings, seed: int) -> None:
        linear = ModelSettings(encoder_hidden_size_list=(), rescale_inputs=False)
        super().__init__(task, PPOSettings(cuda=settings.cuda, model=linear), seed)
        if (size := self.inputs.encoder.size) > MOST_INPUTS or self.inputs.encoder.images:
            raise ConfigError(f"policy.type=policy_search reads up to {MOST_INPUTS:,} numbers, and no pictures.")
        self._distribution, self._population = distribution_for(task), settings.population
        self._is_continuous = isinstance(self._distribution, ClippedGaussian)  # which has no use for its spread here
        outputs = self._distribution.outputs // (2 if self._is_continuous else 1)
        self._actor = self.new_network("actor", outputs, output_gain=0.0)
        self._evolution, self._whitening = (
            Evolution((size + 1) * outputs, settings.population, self.rng),
            Whitening(size + 1),
        )
        self._mean, self._spread = np.zeros((size + 1, outputs)), 1.0  # the last row is the bias
        self._seats: list[np.ndarray] = []  # [envs] for each round so far: the member in each env
        self._returns: list[np.ndarray] = []  # and what it has earned there
        self._seed, self._playing, self._elapsed = 0, np.ones(task.num_envs, bool), 0
        self._random, self._in_envs = RandomPolicy.of(task, seed), np.zeros(0, np.float32)

    def strategy_space(self) -> Any:
        return distribution_for(self.task).strategy_space

    def restart(self) -> int | None:
        """At the start of each round."""
        if self._elapsed or not self._whitening.matrix.any():
            return None
        envs = self.task.num_envs
        self._seed = self._seed if self._seats else draw_seed(self.rng)
        seats = (len(self._seats) * envs + np.arange(envs)) % self._population
        self._seats, self._returns = [*self._seats, self.rng.permutation(seats)], [*self._returns, np.zeros(envs)]
        self._in_envs = self._members().astype(np.float32)[self._seats[-1]]
        return self._seed

    @torch.no_grad()
    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Tree, Extras]:
        features, mask = self.inputs.encode(obs), mask_values(obs)
        if self.testing:
            output, extras = self._actor(self.inputs.read(features)).cpu(), {}
        else:
            extras = {"rows": (rows := _with_ones(features)), "resting": ~self._playing}
            if not self._seats:
                return self._random.compute_actions(obs)[0], extras
            output = torch.from_numpy(np.einsum("ei,eio->eo", rows, self._in_envs))
        return self._actions(output, None if mask is None else to_tensor(mask, output.device)), extras

    def observe(self, step: Transitions, extras: Extras) -> None:
        self._elapsed += 1
        if self._elapsed <= _FIRST_LOOK or self._elapsed % 4 == 0:
            weight = 1 if self._elapsed <= _FIRST_LOOK else 2  # whose square stands for the steps left out
            self._whitening.add(weight * extras["rows"][self._playing])
        if not self._seats:
            if self._elapsed == _FIRST_LOOK:
                self._whitening.update()
                self._elapsed = 0
            return
        self._returns[-1] += step.reward * self._playing
        self._playing = self._playing & ~step.done
        if not self._playing.any() or self._elapsed >= (self.task.time_limit or _LONGEST_EPISODE):
            self._playing, self._elapsed = np.ones_like(self._playing), 0
            if len(self._seats) >= max(1 if self._is_rough else _ROUNDS, self._population / self.task.num_envs):
                self._end_generation()

    def take_demonstrations(self, steps: Mapping[str, Any]) -> None:
        """It starts as their likeliest linear clone, and searches near that."""
        rows, mask = _with_ones(self.inputs.encode(steps["obs"])), mask_values(steps["obs"])
        self._whitening.add(rows)
        self._whitening.update()
        picked, cpu = self.rng.permutation(len(rows))[:_CLONING_ROWS], torch.device("cpu")
        whitened = to_tensor(rows[picked] @ self._whitening.matrix, cpu)
        taken = to_tensor(self._distribution.rows(steps["action"])[picked], cpu)
        legal = None if mask is None else to_tensor(mask[picked], cpu)
        clone = Network(torch.nn.ParameterList([torch.zeros(self._mean.shape)]))
        optimizer, (weights,) = Adam(clone, 0.0), clone.parameters
        for update in range(_CLONING_UPDATES):
            optimizer.learning_rate = 0.2 * (1 - update / _CLONING_UPDATES)
            optimizer.minimize(-self._distribution.score(self._padded(whitened @ weights), taken, legal)[0])
        self._spread = self._first_spread(whitened, weights.detach(), legal)
        self._mean, self.networks.updates = self._whitening.matrix @ weights.detach().numpy(), _ROUGH_GENERATIONS
        self._publish(self._mean)

    def greedy_action(self, obs: Tensor, mask: Tensor | None) -> Any:
        return self._mode(self._actor(obs), mask)

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        super().set_weights(weights)
        self._mean = self._actor.flat.cpu().double().numpy().reshape(self._mean.shape)

    def end_episodes(self) -> None:
        """The round in progress is played again."""
        if self._elapsed:
            self._seats, self._returns = self._seats[:-1], self._returns[:-1]
        self._playing, self._elapsed = np.ones_like(self._playing), 0

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self._seats:
            self._in_envs = self._members().astype(np.float32)[self._seats[-1]]

    def metrics(self) -> dict[str, float]:
        return {"exploration": float(self._spread * self._evolution.offsets.std())}

    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        raise ConfigError("policy.type=policy_search learns from whole episodes on a simulator, and not from batches.")

    def gradient_step(self, batch: Batch) -> dict[str, float]:
        raise NotImplementedError

    def _first_spread(self, whitened: Tensor, clone: Tensor, mask: Tensor | None) -> float:
        output = whitened @ clone
        if self._is_continuous:
            return _NEAR_A_CLONE * max(float(output.std(0).mean()), 0.1)
        noise = torch.einsum(
            "ri,rio->ro", whitened, torch.from_numpy(self.rng.normal(size=(len(output), *clone.shape))).float()
        )
        own, spread = self._distribution.rows(self._actions(output, mask)), 0.1
        while (
            spread < 100
            and (self._distribution.rows(self._actions(output + spread * noise, mask)) != own).mean() < _CHANGED
        ):
            spread *= 1.3
        return spread

    def _actions(self, output: Tensor, mask: Tensor | None) -> Tree:
        return space_map(lambda leaf, x: x.numpy().astype(leaf.dtype), self.task.action_space, self._mode(output, mask))

    @property
    def _is_rough(self) -> bool:
        return self.updates < _ROUGH_GENERATIONS

    def _members(self) -> np.ndarray:
        """[population, inputs + 1, outputs]."""
        return self._mean + self._step(self._evolution.offsets)

    def _end_generation(self) -> None:
        seats, returns = np.ravel(self._seats), np.array(self._returns)
        luck = returns.mean(0) if len(returns) > 1 else 0
        scores = np.bincount(seats, (returns - luck).ravel()) / np.bincount(seats)
        best = self._members()[scores.argmax()]
        if np.ptp(scores):
            self._mean = self._mean + self._step(self._evolution.tell(scores))
            # Late in the budget the actor is an average of the means, which the noise in the scores moves less.
            share = float(np.clip(2 * self.networks.budget_left, 0.1, 1))
            self._publish(best if self._is_rough else self._mean, share)
        else:  # no member did otherwise than the rest, so the next ones are sought further out
            self._spread = min(1.5 * self._spread, 1e3)
            self._evolution.redraw()
        self._whitening.update()
        self._seats, self._returns = [], []
        self.networks.updates += 1

    def _publish(self, weights: np.ndarray, share: float = 1.0) -> None:
        self._actor.flat.lerp_(to_tensor(weights.ravel(), self.networks.device), share)

    def _step(self, points: np.ndarray) -> np.ndarray:
        """From the evolution's [..., size] to changes of the weights."""
        return self._spread * self._whitening.matrix @ points.reshape(*points.shape[:-1], *self._mean.shape)

    def _mode(self, output: Tensor, mask: Tensor | None) -> Tree:
        return self._distribution.mode(self._padded(output), mask)

    def _padded(self, output: Tensor) -> Tensor:
        return torch.cat([output, torch.full_like(output, _CLONING_LOG_STD)], 1) if self._is_continuous else output


def _with_ones(features: np.ndarray) -> np.ndarray:
    rows = np.ones((len(features), features.shape[1] + 1), np.float32)
    rows[:, :-1] = features
    return rows
