"""The one place where observations of any space become rows of numbers."""

import dataclasses
import math
from abc import ABC, abstractmethod

import numpy as np
from gym import spaces

from ding_ext.core.actions import Choices, is_integer_box
from ding_ext.core.conversion import join_lists
from ding_ext.core.errors import ConfigError, EnvError
from ding_ext.core.items import ItemLayout
from ding_ext.core.spaces import (
    ACTION_MASK,
    LARGEST_REAL_BOUND,
    ListSpace,
    Path,
    has_action_mask,
    leaf_spaces,
    mask_values,
)
from ding_ext.core.trees import Tree, at_path


@dataclasses.dataclass
class Segment(ABC):
    """One leaf of the observation, and its columns in a row."""

    path: Path
    space: spaces.Space
    start: int
    width: int = dataclasses.field(init=False)

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    @abstractmethod
    def encode(self, leaf: np.ndarray) -> np.ndarray:
        """[B, *shape] to [B, width]."""


@dataclasses.dataclass
class Picture(Segment):
    """Bytes as they are, with the channels last."""

    channels_last: bool = True  # False keeps the env's own order

    def __post_init__(self) -> None:
        shape = self.space.shape
        self.width = math.prod(shape)
        self.axes = (0, 2, 3, 1) if self.channels_last and shape[2] > shape[0] else (0, 1, 2, 3)
        self.shape = tuple(shape[axis - 1] for axis in self.axes[1:])

    def encode(self, leaf: np.ndarray) -> np.ndarray:
        return leaf.transpose(self.axes).reshape(len(leaf), self.width)


@dataclasses.dataclass
class OneHots(Segment):
    """A one-hot for each whole number. With `codes`, of that many values at most, and higher ones share the last."""

    codes: int | None = None

    def __post_init__(self) -> None:
        choices = Choices(self.space)
        self.first, self.sizes = choices.first, np.minimum(choices.sizes, self.codes or choices.sizes)
        self.width, self.offsets = int(self.sizes.sum()), np.cumsum(self.sizes) - self.sizes
        self.dtype = np.float32 if self.codes is None else np.uint8

    def encode(self, leaf: np.ndarray) -> np.ndarray:
        indices = leaf.reshape(len(leaf), -1).astype(np.int64) - self.first
        if self.codes is not None:
            indices = np.minimum(np.maximum(indices, 0), self.sizes - 1)
        rows = np.zeros((len(leaf), self.width), self.dtype)
        rows[np.arange(len(leaf))[:, None], indices + self.offsets] = 1
        return rows


@dataclasses.dataclass
class Numbers(Segment):
    """`value * scale + shift`, which with `rescale` maps bounded values to [-1, 1]."""

    rescale: bool = True
    origin: np.ndarray | None = None  # float64, and subtracted before the cast to float32

    def __post_init__(self) -> None:
        space = self.space
        self.width = math.prod(space.shape)
        bounds = (space.low, space.high) if isinstance(space, spaces.Box) else (0, 1)
        low, high = (np.broadcast_to(bound, space.shape).astype(np.float64).ravel() for bound in bounds)
        scaled = self.rescale & (np.maximum(abs(low), abs(high)) < LARGEST_REAL_BOUND) & (low < high)
        low, high = np.where(scaled, low, -1), np.where(scaled, high, 1)
        self.scale = (2 / (high - low)).astype(np.float32)
        self.shift = ((low + high) / (low - high)).astype(np.float32)
        self.rescale = bool(scaled.any())

    def encode(self, leaf: np.ndarray) -> np.ndarray:
        rows = leaf.reshape(len(leaf), self.width)
        rows = (rows if self.origin is None else rows - self.origin).astype(np.float32, copy=False)
        return rows * self.scale + self.shift if self.rescale else rows


def is_image(space: spaces.Space) -> bool:
    """Whether the space holds uint8 pictures, with 1 to 16 channels first or last."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) != 3:
        return False
    channels, side, _ = sorted(space.shape)
    return channels <= 16 and side >= 8 and channels in (space.shape[0], space.shape[2])


def is_grid(space: spaces.Space) -> bool:
    """Whether the space could hold a grid of codes: whole numbers along two axes or more."""
    return is_integer_box(space) and len(space.shape) >= 2


class Encoder:
    """Turns a batch of observations into [B, size].

    Images come first. Discrete values become one-hots, and with `grid_codes` so do the cells of integer grids. An
    action mask is left out. `verbatim` only lays the leaves side by side, the mask too, so that it can be undone.
    Rows are uint8 if there are only images and grids, which keeps replay small, and float32 otherwise.

    Lists make a row longer, by a slot of `slot_size` numbers for each element of the batch's longest. A slot has a 1
    and the encoded element for each list, or zeros where that has ended. So padding a row with zeros changes nothing.
    The `items` of a policy over items are its first list.
    """

    def __init__(
        self,
        space: spaces.Space,
        rescale: bool = True,
        grid_codes: int | None = None,
        verbatim: bool = False,
        items: ItemLayout | None = None,
    ) -> None:
        self.space, self.size, self.items = space, 0, items
        self.segments: list[Segment] = []
        leaves = [(path, leaf) for path, leaf in leaf_spaces(space) if verbatim or path[:1] != (ACTION_MASK,)]
        self.lists = {} if items is None else {items.paths[0]: Encoder(items.element, rescale)}
        self.lists |= {path: Encoder(leaf.element, rescale) for path, leaf in leaves if isinstance(leaf, ListSpace)}
        self.slot_size = sum(1 + element.size for element in self.lists.values())
        self._masked = has_action_mask(space)
        for path, leaf in sorted(leaves, key=lambda pair: not is_image(pair[1])):
            if path in self.lists or (items is not None and path in items.paths):
                continue
            segment: Segment
            if not isinstance(leaf, spaces.Box) and not Choices.describes(leaf):
                raise ConfigError(f"Observations of the space {leaf} cannot be encoded.")
            if grid_codes is not None and is_grid(leaf):
                if leaf.low.min() <= -grid_codes:
                    raise ConfigError(
                        f"policy.model.grid_codes counts from the low bound, and {leaf}'s is too low for that."
                    )
                segment = OneHots(path, leaf, self.size, grid_codes)
            elif is_image(leaf):
                segment = Picture(path, leaf, self.size, channels_last=not verbatim)
            elif verbatim or isinstance(leaf, spaces.Box | spaces.MultiBinary):
                segment = Numbers(path, leaf, self.size, rescale and not verbatim)
            else:
                segment = OneHots(path, leaf, self.size)
            self.segments.append(segment)
            self.size += segment.width
        pictures = [segment for segment in self.segments if isinstance(segment, Picture)]
        self.images = [picture.shape for picture in pictures]  # height, width, channels
        self.pixels = sum(picture.width for picture in pictures)  # the columns that they take
        grids = [segment for segment in self.segments if isinstance(segment, OneHots) and segment.codes is not None]
        if grid_codes is not None and not grids:
            raise ConfigError(
                f"policy.model.grid_codes={grid_codes} needs an integer Box with two or more axes among the "
                "observations, and this env has none. Set it to None."
            )
        self.dtype = np.dtype(np.uint8 if len(pictures) + len(grids) == len(leaves) else np.float32)

    def __call__(self, obs: Tree) -> np.ndarray:
        if self._masked and not (isinstance(obs, dict) and obs.get(ACTION_MASK) is not None):
            raise ValueError(
                "This policy learned with an action mask, and would pick illegal actions without it. "
                f"Call policy.act(obs, action_mask=mask), or give a dict with the keys {list(self.space.spaces)}."
            )
        blocks = [segment.encode(_batch_at(obs, segment)) for segment in self.segments]
        if self.lists:
            blocks.append(self._slots(obs))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1, dtype=self.dtype, casting="unsafe")

    def list_columns(self) -> dict[Path, slice]:
        """Of each list within a slot. The first says whether the element is there."""
        ends = np.cumsum([1 + element.size for element in self.lists.values()]).tolist()
        return {path: slice(start, end) for path, start, end in zip(self.lists, [0, *ends], ends, strict=False)}

    def elements(self, obs: Tree, path: Path) -> tuple[Tree, np.ndarray]:
        """All elements of that list in a batch, and their number in each row."""
        if self.items is not None and path in self.items.paths:
            return self.items.elements(obs)
        return join_lists(at_path(self.space, path), at_path(obs, path))

    def slots_in(self, rows: np.ndarray) -> int:
        return (rows.shape[-1] - self.size) // self.slot_size

    def present(self, rows: np.ndarray) -> np.ndarray:
        """[..., slots] bool: which hold an element of the first list."""
        return rows[..., self.size :: self.slot_size] > 0

    def mask(self, obs: Tree, rows: np.ndarray) -> np.ndarray | None:
        """The action mask of a batch that has been encoded as `rows`: [B, size], or for items [B, slots, size]."""
        return mask_values(obs) if self.items is None else self.items.mask(obs, self.slots_in(rows))

    def _slots(self, obs: Tree) -> np.ndarray:
        lists = {path: self.elements(obs, path) for path in self.lists}
        lengths = np.array([counts for _, counts in lists.values()])
        slots = np.zeros((lengths.shape[1], max(lengths.max(), 1), self.slot_size), np.float32)
        for path, columns in self.list_columns().items():
            elements, counts = lists[path]
            if (there := np.arange(slots.shape[1]) < counts[:, None]).any():
                slots[..., columns.start] = there
                slots[there, columns.start + 1 : columns.stop] = self.lists[path](elements)
        if not np.isfinite(slots).all():
            raise EnvError("The env gave a NaN or an infinite observation in a list.")
        return slots.reshape(len(slots), -1)


def _batch_at(obs: Tree, segment: Segment) -> np.ndarray:
    leaf, shape = np.asarray(at_path(obs, segment.path)), segment.space.shape
    if not leaf.ndim or leaf.size != len(leaf) * math.prod(shape):
        raise ValueError(
            f"Each observation of a batch has the shape {shape}, and the whole of this one has {leaf.shape}. "
            "For one observation without a batch axis, call policy.act(obs)."
        )
    return leaf
