"""Optimisers on a network's flat parameters. `torch.optim` has both, but takes seconds to import."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ding_ext.core.state import Stateful
from ding_ext.policies.networks.layers import Linear
from ding_ext.policies.networks.network import Network
from ding_ext.policies.networks.recording import fresh, metric

_MUON_STEP = 0.3  # the root mean square of a step over the learning rate: about Adam's, so one rate serves both


class Adam(Stateful):
    """AdamW (Loshchilov and Hutter 2019), with an optional clip of the gradient norm."""

    def __init__(
        self,
        network: Network,
        learning_rate: float,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        max_norm: float | None = None,
    ) -> None:
        self.network, self.learning_rate = network, learning_rate
        self._betas, self._weight_decay, self._max_norm = betas, weight_decay, max_norm
        self._gradient, self._mean, self._square, self._direction = (torch.zeros_like(network.flat) for _ in range(4))
        self._steps = 0

    def minimize(self, loss: Tensor) -> float:
        """One step down the mean of `loss`, which it returns. A loss that is not finite changes nothing."""
        loss = loss.flatten().sum(0) / loss.numel()  # the mean, by the kernels that a recording repeats soonest
        value, flat = metric(loss, _check_finite), self.network.flat
        gradients = torch.autograd.grad(loss, self.network.parameters, materialize_grads=True)
        torch.cat([gradient.reshape(-1) for gradient in gradients], out=self._gradient)
        if self._max_norm is not None:
            self._gradient.div_((torch.linalg.vector_norm(self._gradient) / self._max_norm).clamp_(min=1))
        rate, kept, correction, epsilon = fresh(self._count_step, flat.device).unbind()
        self._find_direction(correction, epsilon)
        if self._weight_decay:
            flat.mul_(kept)
        flat.addcmul_(self._direction, rate, value=-1)
        return value

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self._mean.cpu().numpy(), "square": self._square.cpu().numpy(), "steps": np.array(self._steps)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._mean.copy_(torch.tensor(state["mean"]))
        self._square.copy_(torch.tensor(state["square"]))
        self._steps = int(state["steps"])

    def _count_step(self) -> tuple[float, ...]:
        """The learning rate, the share of a weight that decay keeps, and the two terms of the denominator."""
        self._steps += 1
        # Both averages start at zero. Their corrections are folded into the denominator.
        mean_share, square_share = (1 - beta**self._steps for beta in self._betas)
        kept = 1 - self.learning_rate * self._weight_decay
        return self.learning_rate, kept, mean_share / math.sqrt(square_share), 1e-8 * mean_share

    def _find_direction(self, correction: Tensor, epsilon: Tensor) -> None:
        (beta1, beta2), gradient = self._betas, self._gradient
        self._mean.lerp_(gradient, 1 - beta1)
        self._square.lerp_(gradient.mul_(gradient), 1 - beta2)
        denominator = torch.sqrt(self._square, out=self._direction).mul_(correction).add_(epsilon)
        torch.div(self._mean, denominator, out=self._direction)


def _check_finite(loss: float) -> None:
    if not math.isfinite(loss):
        raise FloatingPointError(f"The loss is {'NaN' if math.isnan(loss) else 'infinite'}")


class Muon(Adam):
    """Moves each hidden layer's weights along their orthogonalised momentum (Jordan et al. 2024), the rest by Adam.

    Weak directions of the gradient then learn as fast as strong ones.
    """

    def __init__(self, network: Network, *args: Any, **options: Any) -> None:
        super().__init__(network, *args, **options)
        layers = [layer for layer in network.module.modules() if isinstance(layer, Linear | nn.Linear)]
        hidden = {layer.weight for layer in layers[:-1]}
        views = zip(network.parameters, network.split(self._mean), network.split(self._direction), strict=True)
        self._matrices = [(mean, direction) for parameter, mean, direction in views if parameter in hidden]

    def _find_direction(self, correction: Tensor, epsilon: Tensor) -> None:
        super()._find_direction(correction, epsilon)
        for mean, direction in self._matrices:
            torch.mul(orthogonalize(mean), muon_scale(mean), out=direction)


def muon_scale(matrix: Tensor) -> float:
    return _MUON_STEP * math.sqrt(max(matrix.shape[-2:]))


def orthogonalize(matrix: Tensor) -> Tensor:
    """[..., m, n] with the same singular vectors, by Newton-Schulz steps.

    Each singular value above a fiftieth of the matrix's norm ends between 0.68 and 1.21. A larger matrix spreads its
    norm over more of them, so it gets more steps, each of which lowers that floor more than threefold.
    """
    rows, columns = matrix.shape[-2:]
    if rows > columns:  # the products below grow with the square of the rows
        return orthogonalize(matrix.mT).mT
    add_product = torch.addmm if matrix.dim() == 2 else torch.baddbmm
    # The steps diverge above a norm of 1, and tiny entries vanish from the norm when they are squared. Under this
    # floor they cannot add up to enough to matter.
    x = matrix / torch.linalg.matrix_norm(matrix, keepdim=True).clamp_(min=1e-12)
    for _ in range(3 + (rows > 64) + (rows > 256)):
        gram = x @ x.mT
        x = add_product(x, add_product(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


OPTIMIZERS = {"adam": Adam, "muon": Muon}
