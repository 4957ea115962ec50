"""A model of the policy that wrote a log: what it did in each state, and how much that varied."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.actions import ActionScale
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.settings import Settings
from ding_ext.core.spaces import action_mask
from ding_ext.core.state import Stateful
from ding_ext.core.trees import Tree
from ding_ext.exploration import (
    ConstantSchedule,
    ContinuousEntropyParameters,
    EGreedyParameters,
    ExplorationParameters,
    ExplorationPolicy,
)
from ding_ext.policies.base import Weights
from ding_ext.policies.losses import cross_entropy, legal_only
from ding_ext.policies.networks import fresh
from ding_ext.policies.parts.inputs import Inputs, finite, to_tensor
from ding_ext.policies.parts.networks import Batch, Networks

LOGGED_ACTIONS = "Discrete or Box actions"
MOST_OPTIONS = 64  # more actions than these are learned as continuous ones
ActionValues = tuple[tuple[float, ...], ...]
_EXPLORATION_NOISE = 0.3  # on a simulator, in deviations of the logged actions
_SPREAD_WEIGHT = 0.003  # small, so that the shared layers serve the mean
_SLACK = 0.15  # in deviations of the logged actions
_NEVER = 30.0  # below the mean logit
_LOG_STD_RANGE = -5.0, 1.0


def can_be_logged(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Discrete | spaces.Box)


def are_options(values: Sequence[Sequence[float]]) -> bool:
    """Whether the values leave few enough actions for each to be weighed."""
    return bool(values) and 0 < math.prod(map(len, values)) <= MOST_OPTIONS


def gentle_exploration(is_discrete: bool) -> ExplorationParameters:
    if is_discrete:
        return EGreedyParameters(epsilon_schedule=ConstantSchedule(initial_value=0.1))
    return ContinuousEntropyParameters()


class BehaviourSettings(Settings):
    action_values: ActionValues = ()  # for each number of an action, the only values to give it. [] allows any

    @classmethod
    def default_exploration(cls, task: Task) -> ExplorationParameters:
        return gentle_exploration(not isinstance(task.action_space, spaces.Box))


def strategy_space(space: spaces.Space, values: ActionValues) -> spaces.Space:
    """Where a strategy chooses. What it picks is then turned into an action, or rounded to one."""
    if are_options(values):
        return spaces.Discrete(math.prod(map(len, values)))
    if not isinstance(space, spaces.Box):
        return space
    return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))


class DiscreteBehaviour(Stateful):
    """For Discrete actions. An `output` is a score for each action."""

    saved = ("span", "units")

    def __init__(self, space: spaces.Discrete, networks: Networks, inputs: Inputs) -> None:
        self._start, self.size, self.width = int(space.start), int(space.n), 1
        self._network = networks.add("behaviour", networks.mlp("behaviour", self.size, **inputs.architecture()))
        self._optimizer, self.span = networks.optimizer(self._network), np.array([space.start, space.start + space.n])
        self.units, self._device = np.array([self.span.mean() - 0.5, self.size / 4]), networks.device  # centre, spread
        networks.weights["choices"] = self

    def calibrate(self, actions: np.ndarray) -> None:
        pass

    def widen(self, actions: np.ndarray) -> None:
        pass

    def fitted(self, weights: Weights, own: Weights) -> Weights:
        """Weights from a log that lacked the lowest or highest actions get outputs for those, as never taken."""
        before, after = (weights.get("choices.span", self.span) - self.span) * [1, -1]
        if min(before, after) < 0:
            raise ValueError(f"The weights know actions outside {self.span[0]} to {self.span[1] - 1}.")
        if not before + after:
            return weights
        fitted = weights | {"choices.span": self.span}
        for name, array in weights.items():
            if array.ndim > 1 and name in own and own[name].shape[-1] == array.shape[-1] + before + after:
                new = array.mean(-1, keepdims=True) - (_NEVER if name.endswith("bias") else 0)
                fitted[name] = np.concatenate([*[new] * before, array, *[new] * after], -1)
        return fitted

    def rows(self, actions: np.ndarray) -> np.ndarray:
        return np.ravel(actions).astype(np.int64) - self._start

    def index(self, batch: Batch) -> Tensor:
        """[B]: which action each row took."""
        return batch["action"]

    def options(self) -> Tensor:
        """[actions, width]: a critic reads an action as a number, so what it learns of one informs its neighbours."""
        return fresh(
            lambda: (self._start + np.arange(self.size)[:, None] - self.units[0]) / self.units[1], self._device
        )

    def taken(self, batch: Batch) -> Tensor:
        return self.options().index_select(0, self.index(batch))

    def update(self, batch: Batch) -> float:
        return self._optimizer.minimize(cross_entropy(self._network(batch["obs"]), self.index(batch)))

    def usual(self, obs: Tensor) -> Tensor:
        """[B, actions]: the log-probabilities."""
        return self._network(obs).log_softmax(1)

    def act(self, output: Tensor, obs: Tree, strategy: ExplorationPolicy) -> np.ndarray:
        return strategy.get_action(finite(output), action_mask(obs))[0]

    def greedy(self, output: Tensor, mask: Tensor | None) -> Tensor:
        return legal_only(output, mask).argmax(1) + self._start


class ListedBehaviour(DiscreteBehaviour):
    """For actions that take only a few listed values, such as a valve at 0 or 100. An `output` scores each."""

    def __init__(self, space: spaces.Space, values: ActionValues, networks: Networks, inputs: Inputs) -> None:
        listed = np.array(list(itertools.product(*values)))
        super().__init__(spaces.Discrete(len(listed)), networks, inputs)
        self._actions, self.width = listed.reshape(-1, *space.shape).astype(space.dtype), len(values)
        self._ranks = np.array(list(itertools.product(*(np.linspace(-1.5, 1.5, len(each)) for each in values))))
        self._space = space

    def rows(self, actions: np.ndarray) -> np.ndarray:
        space = self._space
        return ActionScale(space).to_unit(actions) if isinstance(space, spaces.Box) else np.ravel(actions) - space.start

    def calibrate(self, actions: np.ndarray) -> None:
        for taken in np.unique(actions, axis=0):
            if not np.isclose(self._actions, taken).reshape(self.size, -1).all(1).any():
                raise ConfigError(f"The log has the action {taken}, which policy.action_values does not list.")

    def index(self, batch: Batch) -> Tensor:
        listed = fresh(lambda: self.rows(self._actions), self._device).reshape(self.size, self.width)
        return (batch["action"].reshape(-1, 1, self.width) - listed).square().sum(2).argmin(1)

    def options(self) -> Tensor:
        return fresh(lambda: self._ranks, self._device)

    def act(self, output: Tensor, obs: Tree, strategy: ExplorationPolicy) -> np.ndarray:
        return self._actions[strategy.get_action(finite(output), self._legal(action_mask(obs)))[0]]

    def greedy(self, output: Tensor, mask: Tensor | None) -> Tensor:
        return to_tensor(self._actions, self._device)[super().greedy(output, self._legal(mask))]

    def _legal(self, mask: Any) -> Any:
        return None if mask is None else mask[:, self.rows(self._actions)]


class ContinuousBehaviour(Stateful):
    """For a Box, as a Gaussian. An `output` is an action in the log's own units: deviations from its mean action.

    So the weights mean the same under any bounds, and a run on a log can go on in a simulator that has wider ones.
    """

    saved = ("known", "mean", "deviation", "whole", "span")

    def __init__(self, space: spaces.Box, values: ActionValues, networks: Networks, inputs: Inputs) -> None:
        self._scale, self._device, self._values = ActionScale(space), networks.device, values
        self.size = self.width = size = self._scale.size
        self.known, self.mean, self.deviation = np.array(False), self._scale.centre, self._scale.radius
        self.whole = np.full(size, space.dtype.kind != "f")
        self.span = np.stack([self._scale.low, self._scale.high])  # of the actions so far, which it keeps within
        self._network = networks.add("behaviour", networks.mlp("behaviour", 2 * size, **inputs.architecture()))
        self._optimizer = networks.optimizer(self._network)
        networks.weights["actions"] = self

    def calibrate(self, actions: np.ndarray) -> None:
        """From all of a log's actions. The first log sets the units."""
        actions = actions.reshape(len(actions), -1).astype(np.float64)
        if not self.known:
            self.known, self.mean = np.array(True), actions.mean(0).astype(np.float32)
            self.deviation = np.float32(np.where(np.ptp(actions, axis=0) > 0, actions.std(0), self._scale.radius / 10))
            self.whole, self.span = np.ones(self.size, bool), np.float32(actions[[0, 0]])
        self.whole = self.whole & (actions == actions.round()).all(0)
        self.widen(actions)

    def widen(self, actions: np.ndarray) -> None:
        seen = np.concatenate([self.span, actions.reshape(len(actions), -1)], dtype=np.float32)
        self.span = np.stack([seen.min(0), seen.max(0)])

    def fitted(self, weights: Weights, own: Weights) -> Weights:
        return weights

    def rows(self, actions: np.ndarray) -> np.ndarray:
        return self._scale.to_unit(np.asarray(actions))

    def taken(self, batch: Batch) -> Tensor:
        """The batch's actions as outputs."""
        shift, factor = fresh(
            lambda: [self._scale.centre - self.mean, self._scale.radius] / self.deviation, self._device
        )
        return torch.addcmul(shift, factor, batch["action"])

    def clipped(self, output: Tensor) -> Tensor:
        return output.clamp(*self._bounds())

    def update(self, batch: Batch) -> float:
        """Least squares for the mean, since a likelihood would neglect the states in which it fits worst."""
        (mean, log_std), action = self._gaussian(batch["obs"]), self.taken(batch)
        low, high = self._bounds()
        # A mean just beyond the bound that the action lies on is no error.
        slack = -_SLACK * (action <= low + 1e-4), _SLACK * (action >= high - 1e-4)
        error = mean - action
        squares = (error - error.clamp(*slack)).square()
        spread = log_std + squares.detach() / (2 * (2 * log_std).exp())
        return self._optimizer.minimize((squares + _SPREAD_WEIGHT * spread).sum(1))

    def usual(self, obs: Tensor) -> Tensor:
        """[B, size]: the mean."""
        return self._gaussian(obs)[0]

    def mean_and_std(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self._gaussian(obs)
        return self.clipped(mean), log_std.exp()

    def act(self, output: Tensor, obs: Tree, strategy: ExplorationPolicy) -> np.ndarray:
        space = self._scale.space
        given: Any = (self.mean + self.deviation * finite(output)).clip(*self._range())
        given = given.reshape(-1, *space.shape)
        if strategy.takes_deviation:
            given = given, np.broadcast_to(_EXPLORATION_NOISE * self.deviation.reshape(space.shape), given.shape)
        actions = strategy.get_action(given)
        rounded = actions.round().clip(space.low, space.high)
        actions = np.where(self.whole.reshape(space.shape), rounded, actions)
        return self._nearest_listed(torch.from_numpy(actions)).numpy().astype(space.dtype)

    def greedy(self, output: Tensor, mask: Tensor | None) -> Tensor:
        scale, arrays = self._scale, (self.mean, self.deviation, *self._range(), self.whole)
        mean, deviation, low, high, whole = (to_tensor(array, self._device) for array in arrays)
        action = mean + deviation * output
        action = torch.where(whole, action.round(), action).clamp(low, high).reshape(-1, *scale.space.shape)
        action = self._nearest_listed(action)
        return action if scale.space.dtype.kind == "f" else action.long()

    def _nearest_listed(self, actions: Tensor) -> Tensor:
        if not self._values:
            return actions
        columns = list(actions.flatten(1).unbind(1))
        for index, listed in enumerate(map(actions.new_tensor, self._values)):
            if len(listed):
                columns[index] = listed[(columns[index][:, None] - listed).abs().argmin(1)]
        return torch.stack(columns, 1).reshape(-1, *self._scale.space.shape)

    def _gaussian(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw = self._network(obs).chunk(2, 1)
        low, high = _LOG_STD_RANGE
        return mean, low + (high - low) * torch.sigmoid(raw + 1)

    def _bounds(self) -> tuple[Tensor, ...]:
        return fresh(lambda: (self._range() - self.mean) / self.deviation, self._device).unbind()

    def _range(self) -> np.ndarray:
        return self.span.clip(self._scale.low, self._scale.high)


def behaviour_for(
    task: Task, values: ActionValues, networks: Networks, inputs: Inputs
) -> DiscreteBehaviour | ContinuousBehaviour:
    space = task.action_space
    if values and (len(values) != math.prod(space.shape) or task.interface.rescaled):
        raise ConfigError(f"policy.action_values needs a list for each number of {space}, and no env.rescale_actions.")
    if are_options(values):
        return ListedBehaviour(space, values, networks, inputs)
    if isinstance(space, spaces.Box):
        return ContinuousBehaviour(space, values, networks, inputs)
    return DiscreteBehaviour(space, networks, inputs)
