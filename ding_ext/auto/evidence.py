"""What `auto` knows of an env: its spaces, the budget, and what a probe measured. Never its name."""

import dataclasses
import functools
import math

import numpy as np
from gym import spaces

from ding_ext.auto.probe import Probe
from ding_ext.core.encoding import Encoder, is_grid, is_image
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.spaces import ListSpace, leaf_spaces
from ding_ext.core.trees import at_path

_GRID_CODES = 16, 32  # the first that covers the codes that were seen, with room for some that were not
_OUR_SECONDS, _QUICK_SECONDS = 2e-5, 1e-3  # what the loop adds to a step; a step that is no simulation to speak of
_SHORT_LIST = 16  # elements, which cost about as much as the hidden layers after them
_NOISY = 0.15  # the share of a number's variance that other random numbers account for
_UNPREDICTABLE = 0.6  # the share that a regression on the observation and the action leaves
_STEPS_PER_INPUT = 20  # that such a regression needs


@dataclasses.dataclass(frozen=True)
class Evidence:
    task: Task
    probe: Probe | None
    vectorised: bool
    max_steps: int | None  # the user's budgets
    max_seconds: float | None

    @property
    def step_seconds(self) -> float | None:
        """Only a run with a budget in seconds may depend on the clock."""
        return self.probe.step_seconds if self.probe and self.max_seconds else None

    @property
    def steps(self) -> float:
        """How many the budget allows, if half of its time goes to the envs. Infinite without a budget."""
        by_clock = math.inf
        if self.max_seconds and self.step_seconds is not None:
            # A quick vectorised step is mostly overhead, which more envs share.
            own = self.step_seconds / (32 if self.vectorised and self.step_seconds < _QUICK_SECONDS else 1)
            by_clock = self.max_seconds / 2 / (own + _OUR_SECONDS * self.row_cost)
        return min(self.max_steps or math.inf, by_clock)

    @functools.cached_property
    def row_cost(self) -> float:
        """How many times as much as a usual observation one of these costs a network, for the length of its lists."""
        lists = [path for path, leaf in leaf_spaces(self.task.observation_space) if isinstance(leaf, ListSpace)]
        counts = [items.count for path in lists for items in at_path(self.probe.steps.obs, path)] if self.probe else []
        return max(max(counts, default=0) / _SHORT_LIST, 1) if self.task.act_on is None else 1

    @property
    def episode_length(self) -> float:
        """Under random actions. Infinite if nothing is known."""
        return min(self.probe.episode_length if self.probe else math.inf, self.task.time_limit or math.inf)

    @property
    def terminates(self) -> bool:
        return self.probe is not None and (self.probe.has_own_clock or not self.probe.steps.discount.all())

    @property
    def has_lists(self) -> bool:
        return any(isinstance(leaf, ListSpace) for _, leaf in leaf_spaces(self.task.observation_space))

    @property
    def has_images(self) -> bool:
        return any(is_image(leaf) for _, leaf in leaf_spaces(self.task.observation_space)) and not self.grid_codes

    @functools.cached_property
    def grid_codes(self) -> int | None:
        """A picture uses the range of a byte. A grid whose values all stay small holds codes."""
        grids = {path: leaf for path, leaf in leaf_spaces(self.task.observation_space) if is_grid(leaf)}
        if not grids or self.probe is None:
            return None
        seen = [at_path(self.probe.steps.next_obs, path).astype(float) - space.low for path, space in grids.items()]
        highest = max(codes.max() for codes in seen)  # counted from the low bound, as the one-hots are
        return next((codes for codes in _GRID_CODES if 0 < highest < codes - 4), None)

    @property
    def is_sparse(self) -> bool:
        """Whether the same actions earned the same rewards from different starts, so that none guides a learner."""
        if self.probe is None or self.probe.restarted is None:
            return False
        first, other = self.probe.restarted
        return np.array_equal(first.reward, other.reward)

    @functools.cached_property
    def has_chance(self) -> bool:
        """Whether the outcome of a step is much a matter of luck."""
        if self.probe is None or self.task.goal is not None or self.has_images:
            return False
        return self.reseeded_share() > _NOISY or self.unexplained_share() > _UNPREDICTABLE

    def reseeded_share(self) -> float:
        """Of the reward's or of one observed number's variance, whichever is more: what other random numbers change."""
        shares = [0.0]
        for sides in self.probe.reseeded if self.probe else ():
            first, second = map(self._outcomes, sides)
            variance = np.concatenate([first, second]).var(0)
            shares.append(np.max(np.square(first - second).mean(0) / 2 / np.where(variance > 0, variance, np.inf)))
        return float(max(shares))

    def unexplained_share(self) -> float:
        """The same for what a kernel regression cannot predict. It finds chance that was drawn ahead, or is data."""
        if self.probe is None or self.task.action_space.shape is None:
            return 0.0
        steps = self.probe.steps
        before, after = self._rows(steps.obs), self._rows(steps.next_obs)
        inputs = np.c_[before, steps.action.reshape(len(before), -1)]
        changing = (after != before).mean(0) > 0.9
        if len(inputs) < _STEPS_PER_INPUT * inputs.shape[1] or not changing.any():
            return 0.0
        before, after = before[:, changing], after[:, changing]
        targets = np.where((after - before).var(0) < after.var(0), after - before, after)
        targets = targets[:, targets.std(0) > 1e-4 * after.std(0)]  # a clock's change is constant but for rounding
        return float(np.max(_left_out_errors(_standardised(inputs), _standardised(targets)), initial=0))

    def _outcomes(self, steps: Transitions) -> np.ndarray:
        return np.c_[self._rows(steps.next_obs), steps.reward]

    def _rows(self, obs: np.ndarray) -> np.ndarray:
        encoder = Encoder(self.task.observation_space, rescale=False)
        return encoder(obs)[:, : encoder.size + encoder.slot_size].astype(float)


def action_size(space: spaces.Space) -> int:
    return sum(math.prod(leaf.shape) for _, leaf in leaf_spaces(space))


def _standardised(columns: np.ndarray) -> np.ndarray:
    return (columns - columns.mean(0)) / np.where(columns.std(0) > 0, columns.std(0), 1)


def _left_out_errors(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target's typical squared error, as a share of its typical square, when each row is predicted from the
    others. That has a closed form. Medians leave out rare jumps, such as a contact, which are no matter of luck.
    """
    distances = np.square(inputs[:, None] - inputs).mean(2)
    inverse = np.linalg.inv(np.exp(-distances / 8) + 0.01 * np.eye(len(inputs)))
    errors = inverse @ targets / inverse.diagonal()[:, None]
    return np.median(np.square(errors), 0) / np.maximum(np.median(np.square(targets), 0), 0.2)
