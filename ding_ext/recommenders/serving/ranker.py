"""What a recommender must give to be served: a vector for a user, one for an item, and a choice from the two."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from gym import spaces
from torch import Tensor, nn

from ding_ext.core.spaces import Path, leaf_spaces
from ding_ext.core.trees import Tree, at_path

Vectors = tuple[Tensor, ...]  # [rows, width] each


class Rows(NamedTuple):
    """Users or items: the codes of their Discrete leaves, counted from 0, and the numbers of the others."""

    codes: Tensor  # [B, categories] int64
    numbers: Tensor  # [B, numbers] float32

    @classmethod
    def of(cls, space: spaces.Space, values: Tree, count: int) -> "Rows":
        def columns(path: Path, leaf: spaces.Space) -> Tensor:
            return torch.from_numpy(np.array(at_path(values, path)).reshape(count, math.prod(leaf.shape)))

        return cls.of_leaves(((leaf, columns(path, leaf)) for path, leaf in leaf_spaces(space)), torch.empty(count, 0))

    @classmethod
    def of_leaves(cls, leaves: Iterable[tuple[spaces.Space, Tensor]], empty: Tensor) -> "Rows":
        """In torch alone. Each tensor is [B, ...], and `empty` is [B, 0]."""
        codes, numbers = [empty.long()], [empty.float()]
        for leaf, values in leaves:
            if isinstance(leaf, spaces.Discrete):
                codes.append(values.unsqueeze(-1).flatten(1).long() - int(leaf.start))
            elif math.prod(leaf.shape):
                numbers.append(values.unsqueeze(-1).flatten(1).float())
        return cls(torch.cat(codes, 1), torch.cat(numbers, 1))

    def at(self, indices: np.ndarray | slice) -> "Rows":
        return Rows(self.codes[indices], self.numbers[indices])


class Ranker(nn.Module, ABC):
    """In torch alone, so that it can be exported. It shares its policy's weights."""

    @abstractmethod
    def users(self, rows: Rows, history: Tensor | None = None) -> Vectors:
        """Without a `history`, each is at the start of a session."""

    @abstractmethod
    def items(self, rows: Rows) -> Vectors: ...

    @abstractmethod
    def choose(self, users: Vectors, items: Vectors, count: int) -> Tensor:
        """[B, count] indices of items, best first."""


def precisely(vectors: Vectors) -> Vectors:
    """In float32, two runtimes would round close scores differently, and so order them differently."""
    return tuple(vector.double() for vector in vectors)
