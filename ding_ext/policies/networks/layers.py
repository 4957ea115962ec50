"""Layers that torch.nn lacks. Their weights are [in, out], and start from a NumPy generator."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ding_ext.policies.networks.recording import fresh

_WORTH_SKIPPING = 2**16  # weights; with fewer, a whole product that can be recorded is quicker


def parameter(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values, dtype=torch.float32))


class Linear(nn.Module):
    """[B, in] to [B, out]. With `members`, that many independent layers in one product: to [members, B, out]."""

    def __init__(self, inputs: int, outputs: int, members: int | None, gain: float, rng: np.random.Generator) -> None:
        super().__init__()
        self.members, self.root_fan_in = members, math.sqrt(max(inputs, 1))
        lead = () if members is None else (members,)
        self.weight = parameter(rng.uniform(-1, 1, (*lead, inputs, outputs)) * gain / self.root_fan_in)
        self.bias = parameter(rng.uniform(-1, 1, (*lead, 1, outputs)) * gain / self.root_fan_in)

    def forward(self, x: Tensor) -> Tensor:
        return self.affine(x, self.weight, self.bias)

    def affine(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.members is None:
            return torch.addmm(bias, x, weight)
        if weight.shape[2] == 1:  # with these strides, the batched product of a column takes half the time
            weight = weight.view(self.members, 1, weight.shape[1]).transpose(-1, -2)
        return torch.baddbmm(bias, x if x.dim() == 3 else x.expand(self.members, -1, -1), weight)


class WideLinear(Linear):
    """A first layer with many inputs. It skips those that are zero in the whole batch, as most of a one-hot are."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_sparse:
            row, column = x.indices()
            terms = self.weight.index_select(-2, column) * x.values()[:, None]
            return self.bias.expand(*self.bias.shape[:-2], len(x), -1).index_add(-2, row, terms)
        # A skipped input would get no gradient, and an export needs them all.
        can_skip = self.weight.numel() >= _WORTH_SKIPPING and not (torch.jit.is_tracing() or x.requires_grad)
        if not can_skip or x[0].count_nonzero() > x.shape[1] / 8:  # one dense row settles it cheaply
            return super().forward(x)
        used = torch.logical_or(x.amax(0), x.amin(0)).nonzero()[:, 0]
        return self.affine(x.index_select(1, used), self.weight.index_select(-2, used), self.bias)


class NoisyLinear(Linear):
    """Factorised Gaussian weight noise (Fortunato et al. 2018), drawn anew for every row."""

    def __init__(
        self, inputs: int, outputs: int, members: int | None, gain: float, rng: np.random.Generator, sigma: float
    ) -> None:
        super().__init__(inputs, outputs, members, gain, rng)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, sigma / self.root_fan_in))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, sigma / self.root_fan_in))

    def forward(self, x: Tensor, noise: np.random.Generator | None = None) -> Tensor:
        """Without `noise`, the mean weights."""
        y = super().forward(x)
        if noise is None:
            return y
        before = fresh(lambda: _noise_factor((*y.shape[:-1], x.shape[-1]), noise), x.device)
        after = fresh(lambda: _noise_factor(tuple(y.shape), noise), x.device)
        # x (sigma * outer(a, b)) = ((x * a) sigma) * b, so no row's weight matrix is ever formed.
        return y.addcmul(self.affine(x * before, self.weight_sigma, self.bias_sigma), after)


def _noise_factor(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    normal = rng.standard_normal(shape, np.float32)
    return np.copysign(np.sqrt(abs(normal)), normal)


class LayerNorm(nn.Module):
    """Without a gain and a bias to learn, which the members of an ensemble would have to share."""

    gain: Tensor
    bias: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self._shape = (width,)
        # torch's kernel takes half the time when it is given both.
        self.register_buffer("gain", torch.ones(width), persistent=False)
        self.register_buffer("bias", torch.zeros(width), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self._shape, self.gain, self.bias)


class Dueling(nn.Module):
    """[..., 1 + actions] to [..., actions]: the value plus the centred advantages (Wang et al. 2016)."""

    def forward(self, x: Tensor) -> Tensor:
        value, advantages = x.split_with_sizes([1, x.shape[-1] - 1], -1)
        return advantages + (value - advantages.mean(-1, keepdim=True))


class Convolution(nn.Module):
    """3 by 3, with a stride of 2 and a ReLU."""

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.weight = parameter(rng.standard_normal((outputs, inputs, 3, 3)) * math.sqrt(2 / (9 * inputs)))
        self.bias = parameter(np.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.weight, self.bias, stride=2, padding=1).relu_()
