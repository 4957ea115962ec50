"""A learner's greedy policy as one torch module, from the env's observation to the env's action."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from gym import spaces
from torch import Tensor, nn

from ding_ext.core.actions import ActionScale
from ding_ext.core.encoding import Encoder, Numbers, OneHots, Picture, Segment
from ding_ext.core.items import ListedItems, StackedItems, bounds
from ding_ext.core.spaces import ACTION_MASK, ListSpace, Path, SlateSpace, leaf_spaces
from ding_ext.core.trees import Tree, at_path, tree_map
from ding_ext.policies import Learner
from ding_ext.policies.networks import Network
from ding_ext.policies.networks.sets import split_slots
from ding_ext.policies.parts.critics import in_env_units

Given = Mapping[tuple[Path, Path | None], Tensor]  # the inputs, by their paths in the observation and in an element


class GreedyPolicy(nn.Module):
    """Its inputs are the leaves of an observation, and any memory. A list's have its length as their second axis."""

    def __init__(self, learner: Learner, has_memory: bool) -> None:
        super().__init__()
        self._learner, task = learner, learner.task
        self.networks = nn.ModuleList(x.module for x in learner.networks.weights.values() if isinstance(x, Network))
        self._actions = task.action_space if task.interface.action_space is None else task.interface.action_space
        self._actions = self._actions.element if isinstance(self._actions, ListSpace) else self._actions
        # A part of a Dict goes by its key, with dots where it nests.
        self.outputs = {_name(path, "action", ()): leaf.dtype for path, leaf in leaf_spaces(self._actions)}
        self._leaves: list[tuple[Path, Path | None]] = []  # with the path within an element, for a list
        for path, leaf in leaf_spaces(task.observation_space):
            within = [inner for inner, _ in leaf_spaces(leaf.element)] if isinstance(leaf, ListSpace) else [None]
            self._leaves += [(path, inner) for inner in within]
        memory = ["state", "next_state"] if has_memory else []
        self._inputs = [_name(path + (inner or ()), "obs", ["action", *memory]) for path, inner in self._leaves]
        taken = {*self._inputs, *memory}
        self.outputs = {f"action.{name}" if name in taken else name: dtype for name, dtype in self.outputs.items()}
        if has_memory:
            self.outputs["next_state"] = np.dtype(np.float32)
        items = None if isinstance(task.action_space, SlateSpace) else learner.inputs.encoder.items
        self._grows = items is not None and not task.interface.rescaled and getattr(items, "alike", True)
        self.list_inputs = [  # and the outputs that have any length
            name
            for name, (path, inner) in zip(self._inputs, self._leaves, strict=True)
            if inner is not None or (self._grows and isinstance(items, StackedItems) and items.grows(path))
        ]
        self.list_inputs += [*self.outputs, *memory[:1]] if self._grows else []

    def feed(self, obs: Tree, memory: np.ndarray | None) -> dict[str, np.ndarray]:
        """The inputs for a batch, whose lists must all be as long."""
        feed = {}
        for name, (path, inner) in zip(self._inputs, self._leaves, strict=True):
            leaf = at_path(obs, path)
            feed[name] = np.array(leaf if inner is None else [at_path(items.rows, inner) for items in leaf])
        return feed if memory is None else feed | {"state": memory}

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        learner, given = self._learner, dict(zip(self._leaves, inputs, strict=False))
        encoder, memory = learner.inputs.encoder, inputs[len(self._leaves) :]
        blocks = [_encode(segment, given[segment.path, None]) for segment in encoder.segments]
        rows = torch.cat([*blocks, _slots(encoder, given)] if encoder.lists else blocks, 1)
        masks = [leaf.unsqueeze(-1).flatten(1) for (path, _), leaf in given.items() if path[:1] == (ACTION_MASK,)]
        mask = torch.cat(masks, 1) if masks else None
        if encoder.items is not None:
            return self._for_items(rows, mask, given, memory)
        if mask is not None and isinstance(self._actions, spaces.Discrete):
            mask = mask != 0
        found = learner.greedy_action(learner.inputs.read(rows), mask, *memory)
        action, *memory_after = found if memory else [found]
        return *self._in_env_units(action), *memory_after

    def _for_items(
        self, rows: Tensor, mask: Tensor | None, given: Given, memory: tuple[Tensor, ...]
    ) -> tuple[Tensor, ...]:
        """The spare slots of `rows` are cut from the results."""
        learner, items = self._learner, self._learner.inputs.encoder.items
        assert items is not None
        own = {inner: leaf for (path, inner), leaf in given.items() if path == items.paths[0]}
        count, slots = next(iter(own.values())).shape[1], split_slots(rows, learner.inputs.encoder)[1].shape[1]
        if isinstance(items, ListedItems):
            masks = [_flat(own[path], x, 2) for path, x in leaf_spaces(items.element) if path[:1] == (ACTION_MASK,)]
            mask = torch.cat(masks, 2) if masks else None
        elif isinstance(items, StackedItems) and mask is not None:
            mask = torch.cat(items.split_mask(mask, count), 2)
        found = learner.greedy_action(
            learner.inputs.read(rows), None if mask is None else _padded(mask, slots), *memory
        )
        action, *memory_after = found if memory else [found]
        action = tree_map(lambda x: x[:, :count, 0] if isinstance(items, StackedItems) else x[:, :count], action)
        return *self._in_env_units(action), *(each[:, : memory[0].shape[1]] for each in memory_after)

    def _in_env_units(self, action: Tree) -> list[Tensor]:
        """Kept within the bounds, which may differ by item. And a float32 bound may lie just outside a float64 one."""
        if self._learner.task.interface.rescaled:
            action = in_env_units(action.flatten(1), ActionScale(self._actions))
        parts, items = [], self._learner.inputs.encoder.items
        for path, leaf in leaf_spaces(self._actions):
            part = at_path(action, path)
            if leaf.dtype == np.float64 or not getattr(items, "alike", True):
                part = part.double() if leaf.dtype == np.float64 else part
                ends = bounds(leaf)[:, 0] if self._grows and isinstance(items, StackedItems) else bounds(leaf)
                low, high = torch.tensor(ends).to(part.dtype)
                part = torch.minimum(torch.maximum(part, low), high)
            parts.append(part)
        return parts


def _name(path: Path, whole: str, taken: list[str] | tuple[()]) -> str:
    """`whole` leads where there is no key, or one that is a number or taken."""
    name = ".".join(map(str, path))
    is_key = path and isinstance(path[0], str) and not name.isdigit()
    return name if is_key and name not in taken else f"{whole}.{name}".rstrip(".")


def _flat(leaf: Tensor, space: spaces.Space, axes: int) -> Tensor:
    return leaf.reshape(*leaf.shape[:axes], math.prod(space.shape))  # -1 has no meaning for an empty list


def _padded(elements: Tensor, length: int) -> Tensor:
    return torch.cat(
        [elements, elements.new_zeros(elements.shape[0], length - elements.shape[1], elements.shape[2])], 1
    )


def _slots(encoder: Encoder, given: Given) -> Tensor:
    """As `encoder` lays lists out, with room for all of them and one slot more, since a list may be empty."""
    lists = []
    for path, element in encoder.lists.items():
        if isinstance(items := encoder.items, StackedItems) and path in items.paths:
            leaves = [given[items.paths[int(segment.path[0])], None] for segment in element.segments]
        else:
            leaves = [given[path, segment.path] for segment in element.segments]
        parts = [_encode(segment, leaf, axes=2) for segment, leaf in zip(element.segments, leaves, strict=True)]
        lists.append(torch.cat([torch.ones_like(parts[0][..., :1]), *parts], 2))
    length = sum(each.shape[1] for each in lists) + 1
    return torch.cat([_padded(each, length) for each in lists], 2).flatten(1)


def _encode(segment: Segment, leaf: Tensor, axes: int = 1) -> Tensor:
    """`segment.encode` in torch, after that many leading axes."""
    if isinstance(segment, Picture):
        leaf = leaf.permute(*range(axes), *(axis + axes - 1 for axis in segment.axes[1:]))
    flat = _flat(leaf, segment.space, axes)
    if isinstance(segment, Picture):
        return flat.float()
    if isinstance(segment, Numbers):
        flat = flat if segment.origin is None else flat.double() - torch.from_numpy(segment.origin)
        return flat.float() * torch.from_numpy(segment.scale) + torch.from_numpy(segment.shift)
    if not isinstance(segment, OneHots):
        raise TypeError(f"{type(segment).__name__} has no form in torch")
    indices = torch.minimum(flat.float() - torch.tensor(segment.first).float(), torch.tensor(segment.sizes - 1).float())
    owner = np.repeat(np.arange(len(segment.sizes)), segment.sizes)  # of each column
    code = np.arange(segment.width) - segment.offsets[owner]
    return (indices.clamp(min=0).index_select(axes, torch.from_numpy(owner)) == torch.from_numpy(code).float()).float()
