"""A learner's greedy policy as one torch module, from the env's observation to the env's action."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from gym import spaces
from torch import Tensor, nn

from ding_ext.core.actions import ActionScale
from ding_ext.core.encoding import Encoder, Numbers, OneHots, Picture, Segment
from ding_ext.core.spaces import ACTION_MASK, ListSpace, Path, leaf_spaces
from ding_ext.core.trees import Tree, at_path
from ding_ext.policies import Learner
from ding_ext.policies.networks import Network
from ding_ext.policies.parts.critics import in_env_units


class GreedyPolicy(nn.Module):
    """Its inputs are the leaves of an observation, and any memory. A list's have its length as their second axis."""

    def __init__(self, learner: Learner, has_memory: bool) -> None:
        super().__init__()
        self._learner, task = learner, learner.task
        self.networks = nn.ModuleList(x.module for x in learner.networks.weights.values() if isinstance(x, Network))
        self._actions = task.action_space if task.interface.action_space is None else task.interface.action_space
        # A part of a Dict goes by its key, with dots where it nests.
        self.outputs = {_name(path, "action", ()): leaf.dtype for path, leaf in leaf_spaces(self._actions)}
        self._leaves: list[tuple[Path, Path | None]] = []  # with the path within an element, for a list
        for path, leaf in leaf_spaces(task.observation_space):
            within = [inner for inner, _ in leaf_spaces(leaf.element)] if isinstance(leaf, ListSpace) else [None]
            self._leaves += [(path, inner) for inner in within]
        memory = ["state", "next_state"] if has_memory else []
        self._inputs = [_name(path + (inner or ()), "obs", ["action", *memory]) for path, inner in self._leaves]
        self.list_inputs = [
            name for name, (_, inner) in zip(self._inputs, self._leaves, strict=True) if inner is not None
        ]
        taken = {*self._inputs, *memory}
        self.outputs = {f"action.{name}" if name in taken else name: dtype for name, dtype in self.outputs.items()}
        if has_memory:
            self.outputs["next_state"] = np.dtype(np.float32)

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
        if mask is not None and isinstance(self._actions, spaces.Discrete):
            mask = mask != 0
        found = learner.greedy_action(learner.inputs.read(rows), mask, *memory)
        action, *memory_after = found if memory else [found]
        if learner.task.interface.rescaled:
            action = in_env_units(action.flatten(1), ActionScale(self._actions))
        return *(_within(leaf, at_path(action, path)) for path, leaf in leaf_spaces(self._actions)), *memory_after


def _name(path: Path, whole: str, taken: list[str] | tuple[()]) -> str:
    """`whole` leads where there is no key, or one that is a number or taken."""
    name = ".".join(map(str, path))
    is_key = path and isinstance(path[0], str) and not name.isdigit()
    return name if is_key and name not in taken else f"{whole}.{name}".rstrip(".")


def _within(space: spaces.Space, action: Tensor) -> Tensor:
    """A float32 bound may lie just outside a float64 one."""
    if space.dtype != np.float64:
        return action
    return torch.minimum(torch.maximum(action.double(), torch.from_numpy(space.low)), torch.from_numpy(space.high))


def _slots(encoder: Encoder, given: Mapping[tuple[Path, Path | None], Tensor]) -> Tensor:
    """As `encoder` lays lists out, with room for all of them and one slot more, since a list may be empty."""
    lists = []
    for path, element in encoder.lists.items():
        parts = [_encode(segment, given[path, segment.path], axes=2) for segment in element.segments]
        lists.append(torch.cat([torch.ones_like(parts[0][..., :1]), *parts], 2))
    length = sum(each.shape[1] for each in lists) + 1
    padded = [torch.cat([x, x.new_zeros(x.shape[0], length - x.shape[1], x.shape[2])], 1) for x in lists]
    return torch.cat(padded, 2).flatten(1)


def _encode(segment: Segment, leaf: Tensor, axes: int = 1) -> Tensor:
    """`segment.encode` in torch, after that many leading axes."""
    if isinstance(segment, Picture):
        leaf = leaf.permute(*range(axes), *(axis + axes - 1 for axis in segment.axes[1:]))
    flat = leaf.reshape(*leaf.shape[:axes], math.prod(segment.space.shape))  # -1 has no meaning for an empty list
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
