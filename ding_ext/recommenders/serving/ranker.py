"""What a recommender must give to be served: a vector for a user, one for an item, and a choice from the two."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from gym import spaces
from torch import Tensor, nn

from ding_ext.core.spaces import leaf_spaces
from ding_ext.core.trees import Tree, at_path

Vectors = tuple[Tensor, ...]  # [rows, width] each


class Rows(NamedTuple):
    """Users or items: the codes of their Discrete leaves, counted from 0, and the numbers of the others."""

    codes: Tensor  # [B, categories] int64
    numbers: Tensor  # [B, numbers] float32

    @classmethod
    def of(cls, space: spaces.Space, values: Tree, count: int) -> "Rows":
        codes, numbers = [np.empty((count, 0), np.int64)], [np.empty((count, 0), np.float32)]
        for path, leaf in leaf_spaces(space):
            columns = np.reshape(at_path(values, path), (count, math.prod(leaf.shape)))
            if isinstance(leaf, spaces.Discrete):
                codes.append(columns.astype(np.int64) - leaf.start)
            else:
                numbers.append(columns.astype(np.float32))
        return cls(torch.from_numpy(np.concatenate(codes, 1)), torch.from_numpy(np.concatenate(numbers, 1)))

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
