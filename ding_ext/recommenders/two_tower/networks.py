"""A model of what a user does with an item: a vector for each of the two, and their product."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from gym import spaces
from torch import Tensor, nn
from torch.nn import functional

from ding_ext.core.spaces import leaf_spaces
from ding_ext.recommenders.serving.ranker import Rows

MANY_CATEGORIES = 100  # a column with more has few rows for each
# With few categories, each starts apart from the others, or no gradient would tell a user's taste from another's.
# With many, each starts near zero, and stays there unless its rows say otherwise.
_APART, _NEAR_ZERO = 0.2, 0.01
_LARGEST_DEVIATION = 6.0


class Shape(NamedTuple):
    sizes: Sequence[int]  # the categories of each column that has any
    numbers: int

    @classmethod
    def of(cls, space: spaces.Space) -> "Shape":
        leaves = [leaf for _, leaf in leaf_spaces(space)]
        sizes = [int(leaf.n) for leaf in leaves if isinstance(leaf, spaces.Discrete)]
        return cls(sizes, sum(math.prod(leaf.shape) for leaf in leaves) - len(sizes))


class Tower(nn.Module):
    """The sum of each category's embedding and of a linear map of the numbers, with a hidden layer on top."""

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: Shape, width: int, unit: int) -> None:
        """The output at index `unit` starts at 1, so that the other tower's is a bias of its own there."""
        super().__init__()
        self.tables = nn.ParameterList(
            torch.randn(size, width) * (_NEAR_ZERO if size > MANY_CATEGORIES else _APART) for size in shape.sizes
        )
        self.linear = nn.Parameter(torch.randn(2 * shape.numbers, width) * _APART / math.sqrt(2 * shape.numbers or 1))
        self.hidden, self.output = nn.Linear(width + 2 * shape.numbers, 2 * width), nn.Linear(2 * width, width)
        self.output.weight.data *= 0.03  # the hidden layer starts as a small correction
        self.output.bias.data = torch.eye(width)[unit].clone()
        self.register_buffer("mean", torch.zeros(2 * shape.numbers))
        self.register_buffer("spread", torch.ones(2 * shape.numbers))

    def calibrate(self, numbers: Tensor) -> None:
        """A number that never varies gets no say, as nothing can be learned of it."""
        both = _with_logarithms(numbers).double()
        spread = (both - both.mean(0)).square().mean(0).sqrt()
        self.mean[:], self.spread[:] = both.mean(0), torch.where(spread > 1e-7 * both.mean(0).abs(), spread, math.inf)

    def forward(self, codes: Tensor, numbers: Tensor) -> Tensor:
        """[B, width]."""
        numbers = ((_with_logarithms(numbers) - self.mean) / self.spread).clamp(-_LARGEST_DEVIATION, _LARGEST_DEVIATION)
        summed = numbers @ self.linear
        for index, table in enumerate(self.tables):
            summed = summed + functional.embedding(codes[:, index], table, sparse=True)
        return summed + self.output(self.hidden(torch.cat([summed, numbers], 1)).relu())


class ResponseModel(nn.Module):
    """One pair of towers gives the log odds of a click, and another what a click earns."""

    base_log_odds: Tensor
    reward_mean: Tensor
    reward_spread: Tensor

    def __init__(self, user: Shape, item: Shape, slots: int, width: int) -> None:
        super().__init__()
        self.user, self.item = Tower(user, width, unit=0), Tower(item, width, unit=1)
        self.paying_user, self.paying_item = Tower(user, width // 2, unit=0), Tower(item, width // 2, unit=1)
        self.by_slot = nn.Parameter(torch.zeros(slots))
        self.register_buffer("base_log_odds", torch.zeros(slots))
        self.register_buffer("reward_mean", torch.ones(()))
        self.register_buffer("reward_spread", torch.zeros(()))

    def log_odds(self, users: Rows, items: Rows) -> Tensor:
        """[B, slots], from B users and their slates, as B * slots items."""
        by_slate = self.item(*items).unflatten(0, (len(users.codes), -1))
        return (self.user(*users)[:, None] * by_slate).sum(2) + self.base_log_odds + self.by_slot

    def standard_reward(self, users: Rows, items: Rows) -> Tensor:
        """[B], of one item for each user: what a click earns, less `reward_mean` and over `reward_spread`."""
        return (self.paying_user(*users) * self.paying_item(*items)).sum(1)


def _with_logarithms(numbers: Tensor) -> Tensor:
    """Prices and counts have long tails, in which the usual values would be hard to tell apart."""
    return torch.cat([numbers, numbers.sign() * (1 + numbers.abs()).log()], 1)
