"""PPO's distributions over actions. Each reads a network's output [B, outputs]."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.actions import ActionScale, Choices
from ding_ext.core.items import ItemLayout
from ding_ext.core.trees import Tree, leaves, tree_map
from ding_ext.exploration import ExplorationPolicy
from ding_ext.policies.losses import legal_only, pick
from ding_ext.policies.parts.inputs import to_tensor

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
_WIDEST_USEFUL = -0.5  # the log deviation of a uniform action, in half-widths
_MARGIN, _OVERSHOOT_COST = 1.1, 0.2  # in half-widths; in entropy for each of those, squared
_FREEDOM = 0.3  # of the logits beside a bell curve. They move slowly, so that it explains what it can
_SHARPEST = 6.0  # minus the log of a bell curve's least width, in half-widths


class Distribution(ABC):
    outputs: int
    strategy_space: spaces.Space

    @abstractmethod
    def act(
        self, output: Tensor, mask: np.ndarray | None, strategy: ExplorationPolicy
    ) -> tuple[Tree, np.ndarray, np.ndarray]:
        """The env's actions, the same as `rows` gives them, and their log-likelihoods [B] under the strategy."""

    @abstractmethod
    def score(self, output: Tensor, actions: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """The log-likelihoods of rows of actions, and the entropies. Both [B]."""

    @abstractmethod
    def mode(self, output: Tensor, mask: Tensor | None) -> Tree:
        """The likeliest action, in the env's units."""

    @abstractmethod
    def supports(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """[B] bool: whether each action is legal."""

    def rows(self, actions: Tree) -> np.ndarray:
        """The env's actions as one array, which the two methods above take."""
        return np.asarray(actions)


class Softmax(Distribution):
    """Independent logits for each choice. A strategy sees each choice as a row of its own.

    For a Tuple of discrete spaces, an action is their values side by side.
    """

    def __init__(self, space: spaces.Space, observations: spaces.Space | None = None) -> None:
        self.choices = choices = Choices.of(space, observations)
        self.outputs, self.strategy_space = choices.count * choices.width, spaces.Discrete(choices.width)
        self._first = torch.from_numpy(choices.first)
        self._ragged = bool((choices.sizes < choices.width).any())

    def act(
        self, output: Tensor, mask: np.ndarray | None, strategy: ExplorationPolicy
    ) -> tuple[Tree, np.ndarray, np.ndarray]:
        choices = self.choices
        legal = self._legal(output, None if mask is None else to_tensor(mask, output.device))
        odds = self._logits(output, legal).softmax(-1).cpu().numpy().reshape(-1, choices.width)
        indices, odds = strategy.get_action(odds, None if legal is None else legal.cpu().numpy().reshape(odds.shape))
        log_prob = np.log(odds[np.arange(len(odds)), indices]).reshape(-1, choices.count)
        values = indices.reshape(-1, choices.count)
        actions = values + choices.first if choices.space.shape is None else choices.to_env(values)
        return actions, actions, log_prob.sum(1)

    def score(self, output: Tensor, actions: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        log_p = self._logits(output, self._legal(output, mask)).log_softmax(-1)
        indices = actions.reshape(len(actions), -1).long() - self._first.to(output.device)
        return pick(log_p, indices).sum(1), -(log_p.exp() * log_p).sum((1, 2))

    def mode(self, output: Tensor, mask: Tensor | None) -> Tensor:
        indices = self._logits(output, self._legal(output, mask)).argmax(-1)
        values, shape = indices + self._first, self.choices.space.shape
        return values if shape is None else values.reshape(-1, *shape)

    def supports(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        return self.choices.allows(actions, mask)

    def _logits(self, output: Tensor, legal: Tensor | None) -> Tensor:
        return legal_only(output.reshape(-1, self.choices.count, self.choices.width), legal)

    def _legal(self, output: Tensor, mask: Tensor | None) -> Tensor | None:
        """[B, count, width], or None where all are."""
        if mask is None and not self._ragged:
            return None
        legal = self.choices.legal(mask, lambda array: to_tensor(array, output.device))
        return legal.expand(output.shape[0], -1, -1)


class Ordered(Softmax):
    """Adds a bell curve with a learned centre and width to the logits of each choice.

    Where the values are quantities, what is learned of one carries over to its neighbours. Where they are not, the
    logits can still say anything.
    """

    def __init__(self, space: spaces.Space, observations: spaces.Space | None = None) -> None:
        super().__init__(space, observations)
        self.outputs += 2 * self.choices.count
        places = 2 * np.arange(self.choices.width) / np.maximum(self.choices.sizes[:, None] - 1, 1) - 1
        self._places = torch.from_numpy(places).float()

    def _logits(self, output: Tensor, legal: Tensor | None) -> Tensor:
        sizes = [1, 1, self.choices.width]
        centre, log_width, logits = output.reshape(-1, self.choices.count, sum(sizes)).split(sizes, 2)
        distance = (self._places.to(output.device) - centre) * (-log_width).clamp(max=_SHARPEST).exp()
        return legal_only(
            torch.addcmul(logits * _FREEDOM, distance, distance, value=-0.5),
            legal,
        )


class ClippedGaussian(Distribution):
    """The network gives a mean and a log standard deviation, in half-widths of the space where that is bounded.

    An action on a bound has the likelihood of the whole tail beyond it (Fujita and Maeda 2018), which is the true
    likelihood of the clipped action that the env received. The entropy is that before clipping, but it gains
    nothing from a deviation wider than the bounds, and loses as the mean leaves them: out there every action is the
    same one, and no gradient would lead back.
    """

    def __init__(self, space: spaces.Box) -> None:
        self._scale = scale = ActionScale(space)
        self.outputs = 2 * scale.size
        self.strategy_space = spaces.Box(scale.low.reshape(space.shape), scale.high.reshape(space.shape))
        self._table = torch.from_numpy(np.stack([scale.centre, scale.radius, scale.low, scale.high]))
        self._unit_entropy = float((np.log(scale.radius) + _LOG_ROOT_2PI + 0.5).sum())
        self._bounded = torch.from_numpy(scale.bounded).float()

    def act(
        self, output: Tensor, mask: np.ndarray | None, strategy: ExplorationPolicy
    ) -> tuple[Tree, np.ndarray, np.ndarray]:
        shape = -1, *self._scale.space.shape
        drawn = strategy.get_action(tuple(part.cpu().numpy().reshape(shape) for part in self._mean_and_std(output)))
        actions = self._finish(drawn)
        return actions, actions, self.log_prob(output, to_tensor(actions, output.device)).cpu().numpy()

    def score(self, output: Tensor, actions: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        mean, log_std = output.split(self._scale.size, 1)
        wasted = (log_std - _WIDEST_USEFUL).relu() + _OVERSHOOT_COST * (mean.abs() - _MARGIN).relu().square()
        entropy = (log_std - wasted * self._bounded.to(output.device)).sum(1) + self._unit_entropy
        return self.log_prob(output, actions), entropy

    def log_prob(self, output: Tensor, actions: Tensor) -> Tensor:
        mean, std = self._mean_and_std(output)
        return self._log_prob(actions.reshape(mean.shape), mean, std).sum(1)

    def mode(self, output: Tensor, mask: Tensor | None) -> Tensor:
        return self._mean_and_std(output)[0].clamp(*self._table[2:]).reshape(-1, *self._scale.space.shape)

    def supports(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        actions = actions.reshape(len(actions), -1)
        return ((actions >= self._scale.low) & (actions <= self._scale.high)).all(1)

    def _finish(self, drawn: np.ndarray) -> np.ndarray:
        return drawn

    def _log_prob(self, actions: Tensor, mean: Tensor, std: Tensor) -> Tensor:
        low, high = self._table[2:].to(mean.device)
        z = (actions - mean) / std
        side = (actions <= low).float() - (actions >= high).float()  # 1 on the low bound, -1 on the high one
        log_density = -0.5 * z.square() - std.log() - _LOG_ROOT_2PI
        log_tail = torch.special.log_ndtr(side * z) * side.abs()
        return torch.where((actions > low) & (actions < high), log_density, log_tail)

    def _mean_and_std(self, output: Tensor) -> tuple[Tensor, Tensor]:
        centre, radius = self._table[:2].to(output.device)
        mean, log_std = output.split(self._scale.size, 1)
        return centre + radius * mean, radius * log_std.exp()


class RoundedGaussian(ClippedGaussian):
    """For a wide integer Box. An action's likelihood is the mass that rounds to it."""

    def mode(self, output: Tensor, mask: Tensor | None) -> Tensor:
        return super().mode(output, mask).round().long()

    def supports(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        return super().supports(actions, mask) & (actions == actions.round()).reshape(len(actions), -1).all(1)

    def _finish(self, drawn: np.ndarray) -> np.ndarray:
        space = self._scale.space
        return drawn.astype(np.float64).round().clip(space.low, space.high).astype(space.dtype)

    def _log_prob(self, actions: Tensor, mean: Tensor, std: Tensor) -> Tensor:
        low, high = self._table[2:].to(mean.device)
        gap = actions.double() - mean  # in float32, the difference below would be lost
        up_to = torch.where(actions >= high, 1.0, torch.special.ndtr((gap + 0.5) / std))
        below = torch.where(actions <= low, 0.0, torch.special.ndtr((gap - 0.5) / std))
        return (up_to - below).clamp(min=1e-30).log().float()


class EachItem(Distribution):
    """One item's distribution for every slot. Outputs, actions, masks and scores are all [B, slots, ...]."""

    def __init__(self, each: Distribution, items: ItemLayout) -> None:
        self._each, self._items = each, items
        self.outputs, self.strategy_space = each.outputs, each.strategy_space

    def act(
        self, output: Tensor, mask: np.ndarray | None, strategy: ExplorationPolicy
    ) -> tuple[Tree, np.ndarray, np.ndarray]:
        rows, masks = _as_rows(output, mask)
        return _by_slot(self._each.act(rows, masks, strategy), output)

    def score(self, output: Tensor, actions: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        if actions.shape[1] < output.shape[1]:  # another list is longer than that of the items
            actions = actions[:, torch.arange(output.shape[1]).clamp(max=actions.shape[1] - 1)]
        return _by_slot(self._each.score(*_as_rows(output, actions, mask)), output)

    def mode(self, output: Tensor, mask: Tensor | None) -> Tree:
        return _by_slot(self._each.mode(*_as_rows(output, mask)), output)

    def supports(self, actions: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        return _by_slot(self._each.supports(*_as_rows(actions, mask)), actions)

    def rows(self, actions: Tree) -> np.ndarray:
        by_slot = self._items.by_slot(actions)
        return _by_slot(self._each.rows(tree_map(lambda x: _as_rows(x)[0], by_slot)), next(leaves(by_slot)))


def _as_rows(*batches: Any) -> list[Any]:
    return [None if batch is None else batch.reshape(-1, *batch.shape[2:]) for batch in batches]


def _by_slot(rows: Tree, like: Any) -> Tree:
    return tree_map(lambda x: x.reshape(like.shape[0], like.shape[1], *x.shape[1:]), rows)
