"""A distribution over Dict and Tuple actions: first the discrete parts, then the continuous ones that go with them."""

import numpy as np
import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.actions import (
    Choices,
    choice_leaves,
    is_quantity,
    join_columns,
    pointing_choice,
    split_columns,
    with_leaves,
)
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import ACTION_MASK, has_action_mask, leaf_spaces
from ding_ext.core.trees import Tree
from ding_ext.exploration import ContinuousEntropy, ExplorationPolicy
from ding_ext.policies.parts.distributions import ClippedGaussian, Distribution, RoundedGaussian, Softmax
from ding_ext.policies.parts.inputs import to_tensor


def distribution_for(task: Task) -> Distribution:
    space = task.action_space
    if space.shape is None:
        return Hybrid(space, task.observation_space)
    if Choices.describes(space) and (has_action_mask(task.observation_space) or not is_quantity(space)):
        return Softmax(space, task.observation_space)
    return RoundedGaussian(space) if Choices.describes(space) else ClippedGaussian(space)


def pointer_place(task: Task, distribution: Distribution) -> tuple[int, int, int]:
    """Where the outputs of the choice that indexes `task.choose_from` start, their number, and the depth of each."""
    index, count = pointing_choice(task)
    depth = distribution.depth if isinstance(distribution, Hybrid) else 1
    return index * int(distribution.strategy_space.n) * depth, count, depth


class Hybrid(Distribution):
    """The output has `depth` numbers for each value of each choice: its logit, and what it adds to the parameters of
    the continuous ones. Those parameters follow. A row is the discrete values, then the continuous, unrounded.
    """

    def __init__(self, space: spaces.Space, observations: spaces.Space) -> None:
        self._space, self._discrete_leaves = space, choice_leaves(space)
        self._continuous_leaves = {path: leaf for path, leaf in leaf_spaces(space) if path not in self._discrete_leaves}
        self._softmax: Softmax | None = None
        self._gaussian: ClippedGaussian | None = None
        if self._continuous_leaves:
            low, high = np.concatenate([_bounds(leaf) for leaf in self._continuous_leaves.values()], 1)
            self._gaussian = ClippedGaussian(spaces.Box(low, high))
            self._noise, self.strategy_space = ContinuousEntropy(self._gaussian.strategy_space), spaces.Box(low, high)
        self.depth = 1 + (self._gaussian.outputs if self._gaussian else 0)
        self._count = self._values = 0
        if self._discrete_leaves:
            _check_mask_order(space, observations)
            self._softmax = Softmax(spaces.Tuple(list(self._discrete_leaves.values())), observations)
            self._count, self._values = self._softmax.choices.count, self._softmax.outputs
            self.strategy_space, choices = self._softmax.strategy_space, self._softmax.choices
            self._options = torch.from_numpy(choices.first[:, None] + np.arange(choices.width))
        self.outputs = self._values * self.depth + self.depth - 1

    def act(
        self, output: Tensor, mask: np.ndarray | None, strategy: ExplorationPolicy
    ) -> tuple[Tree, np.ndarray, np.ndarray]:
        chosen, parts, log_prob = np.zeros((len(output), 0)), {}, np.zeros(len(output), np.float32)
        if self._softmax:
            chosen, _, log_prob = self._softmax.act(self._logits(output), mask, strategy)
            parts = split_columns(self._discrete_leaves, chosen)
        continuous = chosen[:, :0]
        if self._gaussian:
            self._noise.rng, self._noise.phase = strategy.rng, strategy.phase  # the strategy picks the discrete parts
            parameters = self._given(output, to_tensor(chosen, output.device))
            continuous, _, of_continuous = self._gaussian.act(
                parameters, None, self._noise if self._softmax else strategy
            )
            log_prob = log_prob + of_continuous
            whole = np.concatenate([np.full(x.low.size, x.dtype.kind != "f") for x in self._continuous_leaves.values()])
            parts |= split_columns(self._continuous_leaves, np.where(whole, continuous.round(), continuous))
        rows = np.concatenate([chosen, continuous], 1, dtype=np.float32)
        return with_leaves(self._space, None, parts), rows, log_prob

    def score(self, output: Tensor, actions: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        chosen, continuous = actions[:, : self._count], actions[:, self._count :]
        scores = [self._softmax.score(self._logits(output), chosen, mask)] if self._softmax else []
        scores += [self._gaussian.score(self._given(output, chosen), continuous, None)] if self._gaussian else []
        log_prob, entropy = (sum(parts[1:], parts[0]) for parts in zip(*scores, strict=True))
        return log_prob, entropy

    def mode(self, output: Tensor, mask: Tensor | None) -> Tree:
        chosen = self._softmax.mode(self._logits(output), mask) if self._softmax else output[:, :0]
        parts = split_columns(self._discrete_leaves, chosen)
        if self._gaussian:
            continuous = split_columns(self._continuous_leaves, self._gaussian.mode(self._given(output, chosen), None))
            for path, leaf in self._continuous_leaves.items():
                parts[path] = continuous[path] if leaf.dtype.kind == "f" else continuous[path].round().long()
        return with_leaves(self._space, None, parts)

    def supports(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        legal = self._softmax.supports(actions[:, : self._count], mask) if self._softmax else True
        return np.asarray(
            legal & (self._gaussian.supports(actions[:, self._count :], None) if self._gaussian else True)
        )

    def rows(self, actions: Tree) -> np.ndarray:
        return join_columns(self._discrete_leaves | self._continuous_leaves, actions).astype(np.float32)

    def _logits(self, output: Tensor) -> Tensor:
        return output[:, : self._values * self.depth : self.depth]

    def _given(self, output: Tensor, chosen: Tensor) -> Tensor:
        """The parameters of the continuous parts."""
        by_value, shared = output[:, : self._values * self.depth], output[:, self._values * self.depth :]
        if self._softmax is None:
            return shared
        taken = (chosen.long()[:, :, None] == self._options.to(output.device)).flatten(1)
        return shared + (by_value.reshape(-1, self._values, self.depth)[..., 1:] * taken[..., None].float()).sum(1)


def _bounds(leaf: spaces.Box) -> np.ndarray:
    return np.array([leaf.low.ravel(), leaf.high.ravel()], np.float32)


def _check_mask_order(actions: spaces.Space, observations: spaces.Space) -> None:
    if has_action_mask(observations) and isinstance(mask := observations[ACTION_MASK], spaces.Dict):
        masked, choices = ([path[0] for path in paths] for paths in (dict(leaf_spaces(mask)), choice_leaves(actions)))
        if list(dict.fromkeys(masked)) != list(dict.fromkeys(choices)):
            raise ConfigError(f"The action mask has the keys {masked}, and needs {choices}, in that order.")
