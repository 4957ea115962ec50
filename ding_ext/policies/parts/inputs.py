"""From the env's observations to what a learner's networks read."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ding_ext.core.encoding import Encoder, Numbers
from ding_ext.core.errors import ConfigError, Diverged
from ding_ext.core.items import ItemLayout
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import Path
from ding_ext.core.state import Stateful
from ding_ext.core.trees import Tree
from ding_ext.policies.networks.encoders import ImageEncoder, UserEncoder
from ding_ext.policies.networks.sets import ItemEncoder, SetEncoder, split_slots
from ding_ext.policies.parts.normalization import ObservationNormalizer, Origins
from ding_ext.policies.settings import LearnerSettings
from ding_ext.replay.hindsight import locate


class Inputs:
    """Observations are encoded once, as NumPy rows. Rows are normalised only when they are read, so that old ones
    in replay follow the latest statistics.
    """

    def __init__(
        self, task: Task, settings: LearnerSettings, device: torch.device, items: ItemLayout | None = None
    ) -> None:
        self._model, self._device = settings.model, device
        verbatim = self._model.encoder is not None
        self.encoder = Encoder(
            task.observation_space, self._model.rescale_inputs, self._model.grid_codes, verbatim, items
        )
        if self.encoder.lists and self.encoder.images:
            raise ConfigError("Our networks read pictures or Sequences, not both. Leave one out with env.ignore_obs.")
        relative = _goal_origins(task, settings, self.encoder) if settings.relative_goals else None
        self.statistics: dict[str, Stateful] = {}  # a part of the weights
        self.normalizer: ObservationNormalizer | None = None
        self.origins: Origins | None = None
        self._lists: list[tuple[slice, ObservationNormalizer]] = []
        self._list_origins: list[tuple[Path, Origins, ObservationNormalizer]] = []
        self._ahead: tuple[Tree, np.ndarray] | None = None
        if not settings.normalize_observations:
            return
        numbers = _real_numbers(self.encoder, verbatim)
        self.normalizer = ObservationNormalizer(_columns(numbers), self.encoder.size, relative)
        self.statistics["observations"] = self.normalizer
        goals = {(key,) if isinstance(key, str) else () for key in task.goal[:2]} if task.goal else set()
        precise = [each for each in numbers if not np.can_cast(each.space.dtype, np.float32) and each.path not in goals]
        if precise:
            self.origins = self.statistics["origin"] = Origins(precise)
        for path, columns in self.encoder.list_columns().items():
            numbers = _real_numbers(element := self.encoder.lists[path], False)
            normalizer = ObservationNormalizer(1 + _columns(numbers), 1 + element.size)
            self.statistics[f"list_{len(self._lists)}"] = normalizer
            if precise := [each for each in numbers if not np.can_cast(each.space.dtype, np.float32)]:
                self.statistics[f"list_origin_{len(self._lists)}"] = origins = Origins(precise)
                self._list_origins.append((path, origins, normalizer))
            self._lists.append((columns, normalizer))

    def encode(self, obs: Tree) -> np.ndarray:
        ahead, self._ahead = self._ahead, None
        rows = ahead[1] if ahead is not None and ahead[0] is obs else self.encoder(obs)
        if self.origins and self.normalizer and not self.normalizer.count:
            self.origins.take_from(obs)
            rows = self.encoder(obs)
        for path, origins, normalizer in self._list_origins:
            if not normalizer.count and (found := self.encoder.elements(obs, path))[1].any():
                origins.take_from(found[0])
                rows = self.encoder(obs)
        return rows

    def encode_next(self, next_obs: Tree) -> np.ndarray:
        """Keeps the rows for `encode`, as the next step acts on the same observations unless an episode ended."""
        self._ahead = next_obs, self.encoder(next_obs)
        return self._ahead[1]

    def observe(self, rows: Any) -> None:
        if self.normalizer is not None:
            self.normalizer.add(rows[:, : self.encoder.size])
        for columns, normalizer in self._lists:
            elements = rows[:, self.encoder.size :].reshape(-1, self.encoder.slot_size)[:, columns]
            if (there := elements[:, 0] > 0).any():
                normalizer.add(elements[there])

    def read(self, rows: np.ndarray | Tensor) -> Tensor:
        """float32 on the device, normalised."""
        tensor = to_tensor(rows, self._device).float()
        if self.normalizer is None:
            return tensor
        if not self._lists:
            return self.normalizer(tensor.to_dense() if tensor.is_sparse else tensor)  # ONNX has no to_dense
        fixed, slots = split_slots(tensor, self.encoder)
        slots = torch.cat([normalizer(slots[..., columns]) for columns, normalizer in self._lists], 2)
        return torch.cat([self.normalizer(fixed), slots.flatten(1)], 1)

    def batch(self, rows: Mapping[str, Any]) -> dict[str, Tensor]:
        """An encoded batch on the device, with its observations read."""
        return {
            name: self.read(array) if name in ("obs", "next_obs") else to_tensor(array, self._device)
            for name, array in rows.items()
        }

    def sparse(self, places: np.ndarray, values: np.ndarray, count: int) -> Tensor:
        """`count` rows that are zero but for `values`, whose `places` [2, values] are in reading order."""
        parts = torch.from_numpy(places), torch.from_numpy(values), (count, self.encoder.size)
        with torch.sparse.check_sparse_tensor_invariants(False):  # as an argument, it still draws a warning
            return torch.sparse_coo_tensor(*parts, device=self._device, is_coalesced=True)

    def architecture(self) -> dict[str, Any]:
        """The fields of Architecture that say how a network reads the rows."""
        first_layer: Callable[[np.random.Generator], Any] | None = None
        if self._model.encoder is not None:
            first_layer = functools.partial(UserEncoder, self._model.encoder, self._model.encoder_kwargs, self.encoder)
        elif self.encoder.items is not None:
            first_layer = functools.partial(ItemEncoder, self.encoder)
        elif self.encoder.lists:
            first_layer = functools.partial(SetEncoder, self.encoder)
        elif self.encoder.images:
            first_layer = functools.partial(ImageEncoder, self.encoder.size, self.encoder.images)
        return {"inputs": self.encoder.size, "encoder": first_layer}


def _real_numbers(encoder: Encoder, verbatim: bool) -> list[Numbers]:
    """The user's encoder gets whole numbers back in their own dtype."""
    numbers = [segment for segment in encoder.segments if isinstance(segment, Numbers)]
    return [segment for segment in numbers if segment.space.dtype.kind == "f" or not verbatim]


def _columns(segments: list[Numbers]) -> np.ndarray:
    return np.array([column for each in segments for column in range(each.start, each.start + each.width)], np.int64)


def _goal_origins(task: Task, settings: LearnerSettings, encoder: Encoder) -> np.ndarray:
    """For each column, the one that it is measured from: the achieved goal's for the desired goal's, else itself."""
    key = "policy.relative_goals"
    if task.goal is None or not settings.normalize_observations or settings.model.encoder is not None:
        raise ConfigError(f"{key} needs a goal env, policy.normalize_observations=True and no encoder of your own.")
    origins = np.arange(encoder.size)
    origins[locate(task.goal.desired, encoder, key)[0]] = origins[locate(task.goal.achieved, encoder, key)[0]]
    return origins


def finite(output: Tensor) -> np.ndarray:
    """A network's output as an array, unless it has diverged."""
    array = output.cpu().numpy()
    if not np.isfinite(array).all():
        raise Diverged("The network's output is NaN or infinite. Check the observations, or lower the learning rate.")
    return array


def check_batch(rows: Mapping[str, Any]) -> None:
    """For one that a caller gave."""
    for name, array in rows.items():
        if not np.isfinite(array).all():
            raise ValueError(f"The batch's {name} holds NaN or infinity. Nothing was learned from it.")
        if len(array) != len(rows["reward" if "reward" in rows else "obs"]) or not len(array):
            raise ValueError(f"The batch's {name} has {len(array)} rows, and all need the same number, above 0.")


def to_tensor(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Shares the array's memory where it can. Floats become float32."""
    if isinstance(array, Tensor):
        return array
    dtype = np.float32 if array.dtype.kind == "f" else array.dtype
    if array.dtype != dtype or not array.flags.carray:
        array = np.array(array, dtype, order="C")
    return torch.from_numpy(array).to(device)
