"""Layers that compute their own gradients. At these sizes autograd's bookkeeping costs more than the arithmetic."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Activation = Literal["relu", "tanh"]
Shapes = dict[str, tuple[int, ...]]
_RELU_BACKWARD = torch.ops.aten.threshold_backward.default
_TANH_BACKWARD = torch.ops.aten.tanh_backward.default


class Layer(ABC):
    """`backward` and `input_gradient` refer to the latest `forward`."""

    shapes: Shapes = {}
    params: dict[str, Tensor]  # views into the network's flat tensors
    grads: dict[str, Tensor]

    def initial(self, name: str, rng: np.random.Generator) -> np.ndarray:
        raise KeyError(name)

    @abstractmethod
    def forward(self, x: Tensor, noise: np.random.Generator | None) -> Tensor: ...

    def backward(self, grad: Tensor) -> None:  # noqa: B027
        """Overwrites `grads`, given the gradient of the output."""

    @abstractmethod
    def input_gradient(self, grad: Tensor) -> Tensor: ...


class Linear(Layer):
    """[B, in] to [B, out]. With `members`, that many independent layers in one product: to [members, B, out]."""

    def __init__(self, inputs: int, outputs: int, members: int | None, gain: float) -> None:
        lead = () if members is None else (members,)
        self.shapes = {"weight": (*lead, inputs, outputs), "bias": (*lead, 1, outputs)}
        self._members, self._fan_in, self._gain = members, max(inputs, 1), gain
        self._product: Any = torch.mm if members is None else torch.bmm
        self._add_product: Any = torch.addmm if members is None else torch.baddbmm

    def initial(self, name: str, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 1, self.shapes[name]) * self._gain / math.sqrt(self._fan_in)

    def forward(self, x: Tensor, noise: np.random.Generator | None) -> Tensor:
        self._shared = self._members is not None and x.dim() == 2
        self._x = x.expand(self.shapes["weight"][0], -1, -1) if self._shared else x
        return self._affine(self._x, "weight", "bias")

    def backward(self, grad: Tensor) -> None:
        self._affine_backward(self._x, grad, "weight", "bias")

    def input_gradient(self, grad: Tensor) -> Tensor:
        weight = self.params["weight"].mT
        # BLAS is slow at the outer product that a single output makes of this.
        return self._gather(grad * weight if grad.shape[-1] == 1 else self._product(grad, weight))

    def _affine(self, x: Tensor, weight: str, bias: str) -> Tensor:
        return self._add_product(self.params[bias], x, self.params[weight])

    def _affine_backward(self, x: Tensor, grad: Tensor, weight: str, bias: str) -> None:
        self._product(x.mT, grad, out=self.grads[weight])
        torch.sum(grad, -2, keepdim=True, out=self.grads[bias])

    def _gather(self, grad: Tensor) -> Tensor:
        return grad.sum(0) if self._shared else grad


class WideLinear(Linear):
    """A first layer with many inputs. It skips those that are zero in the whole batch, as most of a one-hot are."""

    def forward(self, x: Tensor, noise: np.random.Generator | None) -> Tensor:
        self._used: Tensor | None = None
        if x[0].count_nonzero() > x.shape[1] / 8:  # one dense row settles it cheaply
            return super().forward(x, noise)
        self._used = torch.from_numpy(np.flatnonzero(x.cpu().numpy().any(0))).to(x.device)
        self._x, self._shared = x.index_select(1, self._used), self._members is not None
        return torch.matmul(self._x, self.params["weight"].index_select(-2, self._used)).add_(self.params["bias"])

    def backward(self, grad: Tensor) -> None:
        if self._used is None:
            return super().backward(grad)
        self.grads["weight"].zero_().index_copy_(-2, self._used, self._x.T @ grad)
        torch.sum(grad, -2, keepdim=True, out=self.grads["bias"])


class NoisyLinear(Linear):
    """Factorised Gaussian weight noise (Fortunato et al. 2018), drawn anew for every row."""

    def __init__(self, inputs: int, outputs: int, members: int | None, gain: float, sigma: float) -> None:
        super().__init__(inputs, outputs, members, gain)
        self.shapes |= {"weight_sigma": self.shapes["weight"], "bias_sigma": self.shapes["bias"]}
        self._sigma = sigma

    def initial(self, name: str, rng: np.random.Generator) -> np.ndarray:
        if name.endswith("sigma"):
            return np.full(self.shapes[name], self._sigma / math.sqrt(self._fan_in))
        return super().initial(name, rng)

    def forward(self, x: Tensor, noise: np.random.Generator | None) -> Tensor:
        y = super().forward(x, noise)
        if noise is None:
            return y
        self._in_noise, self._out_noise = _factor(self._x, noise), _factor(y, noise)
        # x (sigma * outer(a, b)) = ((x * a) sigma) * b, so no row's weight matrix is ever formed.
        return y.addcmul_(self._affine(self._x * self._in_noise, "weight_sigma", "bias_sigma"), self._out_noise)

    def backward(self, grad: Tensor) -> None:
        super().backward(grad)
        self._affine_backward(self._x * self._in_noise, grad * self._out_noise, "weight_sigma", "bias_sigma")

    def input_gradient(self, grad: Tensor) -> Tensor:
        through_noise = (grad * self._out_noise) @ self.params["weight_sigma"].mT * self._in_noise
        return super().input_gradient(grad) + self._gather(through_noise)


def _factor(like: Tensor, rng: np.random.Generator) -> Tensor:
    normal = rng.standard_normal(tuple(like.shape), np.float32)
    return torch.from_numpy(np.copysign(np.sqrt(abs(normal)), normal)).to(like.device)


class ReLU(Layer):
    def forward(self, x: Tensor, noise: np.random.Generator | None) -> Tensor:
        self._y = x.relu_()
        return x

    def input_gradient(self, grad: Tensor) -> Tensor:
        return _RELU_BACKWARD(grad, self._y, 0)


class Tanh(Layer):
    def forward(self, x: Tensor, noise: np.random.Generator | None) -> Tensor:
        self._y = x.tanh_()
        return x

    def input_gradient(self, grad: Tensor) -> Tensor:
        return _TANH_BACKWARD(grad, self._y)


class Dueling(Layer):
    """[..., 1 + actions] to [..., actions]: the value plus the centred advantages (Wang et al. 2016)."""

    def forward(self, x: Tensor, noise: np.random.Generator | None) -> Tensor:
        advantages = x[..., 1:]
        return advantages + torch.sub(x[..., :1], advantages.sum(-1, keepdim=True), alpha=1 / advantages.shape[-1])

    def input_gradient(self, grad: Tensor) -> Tensor:
        total = grad.sum(-1, keepdim=True)
        return torch.cat([total, torch.sub(grad, total, alpha=1 / grad.shape[-1])], -1)


class ImageEncoder(Layer):
    """Three strided convolutions on each image at the head of a row. The rest of the row passes through.

    Convolutions dwarf autograd's overhead, so this one layer uses it.
    """

    _CHANNELS = (16, 32, 32)

    def __init__(self, images: Sequence[tuple[int, int, int]]) -> None:
        self.shapes, self._images, self.features = {}, images, 0
        self.pixels = sum(math.prod(image) for image in images)
        for index, (height, width, channels) in enumerate(images):
            for depth, outputs in enumerate(self._CHANNELS):
                self.shapes[f"{index}.{depth}.weight"] = (outputs, channels, 3, 3)
                self.shapes[f"{index}.{depth}.bias"] = (outputs,)
                height, width, channels = (height + 1) // 2, (width + 1) // 2, outputs
            self.features += height * width * channels

    def initial(self, name: str, rng: np.random.Generator) -> np.ndarray:
        shape = self.shapes[name]
        return rng.standard_normal(shape) * math.sqrt(2 / math.prod(shape[1:])) * name.endswith("weight")

    def forward(self, x: Tensor, noise: np.random.Generator | None) -> Tensor:
        self._leaves = {name: param.detach().requires_grad_() for name, param in self.params.items()}
        blocks = x[:, : self.pixels].split([math.prod(image) for image in self._images], 1)
        with torch.enable_grad():
            features = []
            for index, (block, image) in enumerate(zip(blocks, self._images, strict=True)):
                h = block.reshape(-1, *image).permute(0, 3, 1, 2) / 255 - 0.5
                for depth in range(len(self._CHANNELS)):
                    weight, bias = (self._leaves[f"{index}.{depth}.{name}"] for name in ("weight", "bias"))
                    h = functional.conv2d(h, weight, bias, stride=2, padding=1).relu()
                features.append(h.flatten(1))
            self._y = torch.cat(features, 1)
        return torch.cat([self._y.detach(), x[:, self.pixels :]], 1)

    def backward(self, grad: Tensor) -> None:
        grads = torch.autograd.grad(self._y, list(self._leaves.values()), grad[:, : self.features])
        for name, value in zip(self._leaves, grads, strict=True):
            self.grads[name].copy_(value)

    def input_gradient(self, grad: Tensor) -> Tensor:
        """That of the columns after the images. Nothing needs the pixels' own."""
        return grad[:, self.features :]
