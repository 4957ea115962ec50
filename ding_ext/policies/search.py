"""An evolution strategy over a linear policy. It needs only whole returns, so it has no discount and no critic.

Each env plays one member of the population. The rounds of a generation restart the envs from one seed, with other
members in them, and a member is scored against those that met the same random numbers. Members differ in whitened
observations (Mania et al. 2018 standardise them), so neither units nor correlations slow the search.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NoReturn

import numpy as np
import torch
from gym import spaces
from pydantic import Field
from torch import Tensor

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.randomness import draw_seed
from ding_ext.core.spaces import mask_values
from ding_ext.core.trees import Tree, batch_size, take
from ding_ext.policies.base import Extras, PolicySettings
from ding_ext.policies.learner import Learner
from ding_ext.policies.parts.evolution import Evolution
from ding_ext.policies.parts.hybrid import distribution_for
from ding_ext.policies.parts.inputs import to_tensor
from ding_ext.policies.parts.linear import Features, Head, Whitening
from ding_ext.policies.ppo import PPOPolicy, PPOSettings
from ding_ext.policies.random import RandomPolicy
from ding_ext.policies.settings import ModelSettings

MOST_INPUTS = 1_024
_FIRST_LOOK, _LONGEST_EPISODE = 32, 2_000  # steps: of random actions, for the units; where the env has no time limit
_EPISODES, _ROUNDS = 8, (2, 4)  # for a member in a generation, as far as that takes so many rounds
_ROUGH_GENERATIONS = 4  # at first members differ plainly, so one round will do, and the best of them beats their mean
_NEAR_EARLIER_WEIGHTS, _ROWS_TO_CLONE = 0.1, 2_048
_CPU = torch.device("cpu")


class SearchSettings(PolicySettings):
    population: Annotated[int, Field(ge=4, le=4_096)] = 16  # policies in a generation


class SearchPolicy(Learner):
    name = "policy_search"
    settings_class = SearchSettings  # type: ignore[assignment]  # it has no use for most of a Learner's
    offers, acts_on, accepts = PPOPolicy.offers, PPOPolicy.acts_on, staticmethod(PPOPolicy.accepts)
    saved = (
        "_evolution",
        "_whitening",
        "_mean",
        "_spread",
        "_rough",
        "_seed",
        "_seats",
        "_returns",
        "_playing",
        "_age",
    )

    def __init__(self, task: Task, settings: SearchSettings, seed: int) -> None:
        linear = ModelSettings(encoder_hidden_size_list=(), rescale_inputs=False)
        super().__init__(task, PPOSettings(cuda=settings.cuda, model=linear), seed)
        if self.inputs.encoder.size > MOST_INPUTS or self.inputs.encoder.images:
            raise ConfigError(f"policy.type=policy_search reads up to {MOST_INPUTS:,} numbers, and no pictures.")
        self._features, self._head, self._random = (
            Features(self.inputs.encoder),
            Head(task),
            RandomPolicy.of(task, seed),
        )
        self._actor = self.new_network("actor", self._head.outputs, encoder=lambda _: self._features, output_gain=0.0)
        self._mean = np.zeros((self._features.outputs + 1, self._head.outputs))  # as the actor's, with the bias last
        self._evolution = Evolution(self._mean.size, settings.population, self.rng)
        self._whitening, self._spread, self._rough = Whitening(len(self._mean)), 1.0, _ROUGH_GENERATIONS
        self._seats: list[np.ndarray] = []  # [envs] for each round of this generation: the member in each env
        self._returns: list[np.ndarray] = []  # and what it has earned there
        self._seed, self._playing, self._age = 0, np.ones(task.num_envs, bool), 0  # of the round
        self._seated: np.ndarray | None = None  # the weights in each env

    def strategy_space(self) -> spaces.Space:
        return distribution_for(self.task).strategy_space

    def restart(self) -> int | None:
        """At the start of each round."""
        if self._age or not self._whitening.matrix.any():
            return None
        envs, self._seed = self.task.num_envs, self._seed if self._seats else draw_seed(self.rng)
        seats = (len(self._seats) * envs + np.arange(envs)) % len(self._evolution.members)
        self._seats, self._returns = [*self._seats, self.rng.permutation(seats)], [*self._returns, np.zeros(envs)]
        self._seated = None
        return self._seed

    @torch.no_grad()
    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Tree, Extras]:
        rows = self.inputs.encode(obs)
        if self.testing:
            return self._head.actions(self._actor(self.inputs.read(rows)).cpu(), _mask(obs)), {}
        extras = {"features": (features := self._features.with_bias(rows)), "resting": ~self._playing}
        if not self._seats:
            return self._random.compute_actions(obs)[0], extras
        if self._seated is None:
            self._seated = self._members().astype(np.float32)[self._seats[-1]]
        return self._head.actions(torch.from_numpy(np.einsum("ei,eio->eo", features, self._seated)), _mask(obs)), extras

    def observe(self, step: Transitions, extras: Extras) -> None:
        self._age += 1
        if self._age % (every := 1 if self._age <= _FIRST_LOOK else 4) == 0:
            self._whitening.add(extras["features"][self._playing], weight=every)
        if not self._seats:
            if self._age == _FIRST_LOOK:
                self._whitening.update()
                self._age = 0
            return
        self._returns[-1] += step.reward * self._playing
        self._playing = self._playing & ~step.done
        if not self._playing.any() or self._age >= (self.task.time_limit or _LONGEST_EPISODE):
            self._playing, self._age = np.ones_like(self._playing), 0
            one_each = len(self._evolution.members) / self.task.num_envs  # rounds
            if len(self._seats) >= max(one_each, 1 if self._rough else np.clip(_EPISODES * one_each, *_ROUNDS)):
                self._end_generation()

    def take_demonstrations(self, steps: Mapping[str, Any]) -> None:
        """It starts as their likeliest linear clone, and searches near that."""
        steps = take(dict(steps), self.rng.permutation(batch_size(steps["obs"]))[:_ROWS_TO_CLONE])
        self._whitening.add(features := self._features.with_bias(self.inputs.encode(steps["obs"])))
        self._whitening.update()
        whitened, mask = to_tensor(features @ self._whitening.matrix, _CPU), _mask(steps["obs"])
        clone = self._head.fit(whitened, to_tensor(self._head.distribution.rows(steps["action"]), _CPU), mask)
        self._mean, self._rough = self._whitening.matrix @ clone.numpy(), 0
        self._spread = self._head.nearby(whitened @ clone, mask, self.rng)
        self._publish(self._mean)

    def greedy_action(self, obs: Tensor, mask: Tensor | None) -> Any:
        return self._head.mode(self._actor(obs), mask)

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        super().set_weights(weights)
        self._mean = self._actor.flat.cpu().double().numpy().reshape(self._mean.shape)
        self._spread, self._rough = _NEAR_EARLIER_WEIGHTS, 0

    def end_episodes(self) -> None:
        """The round in progress is played again."""
        if self._age:
            self._seats, self._returns = self._seats[:-1], self._returns[:-1]
        self._playing, self._age = np.ones_like(self._playing), 0

    def metrics(self) -> dict[str, float]:
        return {"exploration": float(self._spread * self._evolution.offsets.std())}

    def encode_batch(self, batch: Any) -> NoReturn:
        raise ConfigError("policy.type=policy_search learns from whole episodes on a simulator, and not from batches.")

    gradient_step = encode_batch

    def _end_generation(self) -> None:
        seats, returns = np.ravel(self._seats), np.array(self._returns)
        luck = returns.mean(0) if len(returns) > 1 else 0
        scores = np.bincount(seats, (returns - luck).ravel()) / np.bincount(seats)
        best = self._members()[scores.argmax()]
        if np.ptp(scores):
            self._mean = self._mean + self._change(self._evolution.tell(scores))
        else:  # no member did otherwise than the rest, so the next ones are sought further out
            self._spread, best = min(1.5 * self._spread, 1e3), self._mean
            self._evolution.redraw()
        # Late in the budget the actor is an average of the means, which the noise in the scores moves less.
        self._publish(best if self._rough else self._mean, float(np.clip(2 * self.networks.budget_left, 0.1, 1)))
        self._whitening.update()
        self._seats, self._returns, self._rough = [], [], max(self._rough - 1, 0)

    def _publish(self, weights: np.ndarray, share: float = 1.0) -> None:
        self._actor.flat.lerp_(to_tensor(weights.ravel(), self.networks.device), share)
        self.networks.updates += 1

    def _members(self) -> np.ndarray:
        """[population, features + 1, outputs]."""
        return self._mean + self._change(self._evolution.offsets)

    def _change(self, points: np.ndarray) -> np.ndarray:
        """Of the weights, for the evolution's [..., size]."""
        return self._spread * self._whitening.matrix @ points.reshape(*points.shape[:-1], *self._mean.shape)


def _mask(obs: Tree) -> Tensor | None:
    return None if (mask := mask_values(obs)) is None else to_tensor(mask, _CPU)
