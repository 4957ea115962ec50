"""Modules that read encoded rows before the hidden layers do: ours for images, and the user's own."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gym import spaces
from torch import Tensor, nn

from ding_ext.core.encoding import Encoder
from ding_ext.core.errors import ConfigError, describe
from ding_ext.core.imports import import_object
from ding_ext.core.randomness import PrivateGlobals, draw_seed
from ding_ext.core.spaces import paths, space_map, with_float32
from ding_ext.core.trees import stack
from ding_ext.policies.networks.layers import Convolution


class ImageEncoder(nn.ModuleList):
    """Three strided convolutions on each image at the head of a row. The rest of the row passes through."""

    _CHANNELS = (16, 32, 32)

    def __init__(self, inputs: int, images: Sequence[tuple[int, ...]], rng: np.random.Generator) -> None:
        super().__init__()
        self._images, pixels = images, [math.prod(image) for image in images]
        self.outputs = inputs - sum(pixels)
        self._widths = [*pixels, self.outputs]
        for height, width, channels in images:
            self.append(tower := nn.Sequential())
            for outputs in self._CHANNELS:
                tower.append(Convolution(channels, outputs, rng))
                height, width, channels = (height + 1) // 2, (width + 1) // 2, outputs
            self.outputs += height * width * channels

    def forward(self, rows: Tensor) -> Tensor:
        *blocks, rest = rows.split(self._widths, 1)
        features = []
        for tower, block, shape in zip(self, blocks, self._images, strict=True):
            picture = block.reshape(-1, *shape).permute(0, 3, 1, 2) / 255 - 0.5
            features.append(tower(picture).flatten(1))
        return torch.cat([*features, rest], 1)


class UserEncoder(nn.Module):
    """Gives the user's module verbatim rows as the env gave them: nested, and in its shapes and dtypes."""

    def __init__(self, path: str, kwargs: Mapping[str, Any], encoder: Encoder, rng: np.random.Generator) -> None:
        super().__init__()
        self._space, self._columns = with_float32(encoder.space), {part.path: part.columns for part in encoder.segments}
        self._paths = paths(encoder.space)
        factory: Callable[..., Any] = import_object(path, "policy.model.encoder")
        rows = 3
        try:
            with PrivateGlobals(draw_seed(rng)), torch.no_grad():
                module = factory(self._space, **kwargs)
                if not isinstance(module, nn.Module):
                    raise TypeError(f"it must return a torch.nn.Module, and gave {type(module).__name__}")
                self.module = module.float().eval()
                examples = encoder(stack([copy.deepcopy(encoder.space).sample()] * rows))
                features = self(torch.from_numpy(examples).float())  # which also gives a lazy module its shapes
            self.module = copy.deepcopy(self.module)  # a factory may hand out the same one every time
        except Exception as error:
            raise ConfigError(f"policy.model.encoder={path} failed. {describe(error)}") from error
        if not isinstance(features, Tensor) or features.dim() != 2 or len(features) != rows:
            found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
            raise ConfigError(f"policy.model.encoder={path} must give features [B, F]. For B={rows} it gave {found}.")
        self.outputs = features.shape[1]

    def forward(self, rows: Tensor) -> Tensor:
        def restore(space: spaces.Space, path: Any) -> Tensor:
            leaf = rows[:, self._columns[tuple(path)]]
            # A copy, since the module may work in place.
            return leaf.reshape(rows.shape[0], *space.shape).to(getattr(torch, space.dtype.name), copy=True)

        return self.module(space_map(restore, self._space, self._paths)).float()
