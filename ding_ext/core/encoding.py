"""The one place where observations of any space become rows of numbers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import ACTION_MASK, Path, leaf_spaces
from ding_ext.core.trees import Tree

# A bound this large stands for "unbounded", and scaling by it would erase the signal.
_LARGEST_REAL_BOUND = 1e6


class Field(NamedTuple):
    """Where one leaf of the observation lies in a row. Numbers are stored as `value * scale + shift`."""

    path: Path
    columns: slice
    encode: Callable[[np.ndarray], np.ndarray]
    scale: np.ndarray | None = None  # None for one-hots and images
    shift: np.ndarray | None = None


def is_image(space: spaces.Space) -> bool:
    """Whether the space holds uint8 pictures, with 1 to 16 channels first or last."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) != 3:
        return False
    channels, side, _ = sorted(space.shape)
    return channels <= 16 and side >= 8 and channels in (space.shape[0], space.shape[2])


class Encoder:
    """Turns a batch of observations into [B, size].

    Images come first, unscaled and with channels last. Discrete values become one-hots. With `rescale`, bounded
    numbers are mapped to [-1, 1]. An action mask is left out. Rows are uint8 if there are only images, which keeps
    replay small, and float32 otherwise.
    """

    def __init__(self, space: spaces.Space, rescale: bool = True) -> None:
        self.size = 0
        self.fields: list[Field] = []
        self.images: list[tuple[int, int, int]] = []  # height, width, channels
        parts = [(path, leaf) for path, leaf in leaf_spaces(space) if path != (ACTION_MASK,)]
        for path, leaf in sorted(parts, key=lambda part: not is_image(part[1])):
            self._add(path, leaf, rescale)
        self.dtype = np.dtype(np.uint8 if len(self.images) == len(parts) else np.float32)

    def __call__(self, obs: Tree) -> np.ndarray:
        blocks = []
        for field in self.fields:
            leaf = obs
            for key in field.path:
                leaf = leaf[key]
            blocks.append(field.encode(np.asarray(leaf)))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1, dtype=self.dtype)

    def _add(self, path: Path, space: spaces.Space, rescale: bool) -> None:
        if is_image(space):
            axes = (0, 1, 2, 3) if space.shape[2] <= space.shape[0] else (0, 2, 3, 1)
            height, width, channels = (space.shape[axis - 1] for axis in axes[1:])
            self.images.append((height, width, channels))
            self._append(path, height * width * channels, lambda x: x.transpose(axes).reshape(len(x), -1))
        elif isinstance(space, spaces.Discrete):
            self._add_one_hots(path, np.array([space.n]), space.start)
        elif isinstance(space, spaces.MultiDiscrete):
            self._add_one_hots(path, space.nvec.ravel(), 0)
        elif isinstance(space, spaces.Box | spaces.MultiBinary):
            self._add_numbers(path, space, rescale)
        else:
            raise ConfigError(f"Observations of the space {space} cannot be encoded.")

    def _add_one_hots(self, path: Path, sizes: np.ndarray, start: int) -> None:
        offsets, width = np.cumsum(sizes) - sizes - start, int(sizes.sum())

        def encode(x: np.ndarray) -> np.ndarray:
            rows = np.zeros((len(x), width), np.float32)
            rows[np.arange(len(x))[:, None], x.reshape(len(x), -1).astype(np.int64) + offsets] = 1
            return rows

        self._append(path, width, encode)

    def _add_numbers(self, path: Path, space: spaces.Space, rescale: bool) -> None:
        width = math.prod(space.shape)
        bounds = (space.low, space.high) if isinstance(space, spaces.Box) else (0, 1)
        low, high = (np.broadcast_to(bound, space.shape).astype(np.float64).ravel() for bound in bounds)
        scaled = rescale & (np.maximum(abs(low), abs(high)) < _LARGEST_REAL_BOUND) & (low < high)
        low, high = np.where(scaled, low, -1), np.where(scaled, high, 1)
        scale, shift = (2 / (high - low)).astype(np.float32), ((low + high) / (low - high)).astype(np.float32)
        any_scaled = bool(scaled.any())

        def encode(x: np.ndarray) -> np.ndarray:
            rows = x.reshape(len(x), width).astype(np.float32, copy=False)
            return rows * scale + shift if any_scaled else rows

        self._append(path, width, encode, scale, shift)

    def _append(self, path: Path, width: int, encode: Callable, *scale_and_shift: np.ndarray) -> None:
        self.fields.append(Field(path, slice(self.size, self.size + width), encode, *scale_and_shift))
        self.size += width
