"""Optimisers on a network's flat parameters. `torch.optim` has both, but takes over a second to import."""

import math
from typing import Any

import torch
from torch import Tensor

from ding_ext.core.state import Stateful
from ding_ext.policies.networks.network import Network

_MUON_STEP = 0.3  # the root mean square of a step over the learning rate: about Adam's, so one rate serves both


class Adam(Stateful):
    """AdamW (Loshchilov and Hutter 2019) as one fused call, with an optional clip of the gradient norm."""

    def __init__(
        self,
        network: Network,
        learning_rate: float,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        max_norm: float | None = None,
    ) -> None:
        self.learning_rate, self._grads, self._max_norm = learning_rate, network.grads, max_norm
        mean, square = torch.zeros_like(network.params), torch.zeros_like(network.params)
        self._state = {"mean": mean, "square": square, "steps": mean.new_zeros(())}
        self._options: dict[str, Any] = dict(
            beta1=betas[0], beta2=betas[1], weight_decay=weight_decay, eps=1e-8, amsgrad=False, maximize=False
        )
        spans = self._spans(network)
        self._groups = [[flat[span] for span in spans] for flat in (network.params, network.grads, mean, square)]

    def step(self) -> None:
        if self._max_norm is not None and (norm := float(torch.linalg.vector_norm(self._grads))) > self._max_norm:
            self._grads.mul_(self._max_norm / norm)
        params, grads, means, squares = self._groups
        steps = [self._state["steps"].add_(1)] * len(params)
        torch._fused_adamw_(params, grads, means, squares, [], steps, lr=self.learning_rate, **self._options)

    def state_dict(self) -> dict[str, Any]:
        return {name: tensor.cpu().numpy() for name, tensor in self._state.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensor in self._state.items():
            tensor.copy_(torch.tensor(state[name]))

    def _spans(self, network: Network) -> list[slice]:
        """The parts of the flat parameters that Adam's rule moves."""
        return [slice(None)]


class Muon(Adam):
    """Moves each hidden layer's weights along their orthogonalised momentum (Jordan et al. 2024), the rest by Adam.

    Weak directions of the gradient then learn as fast as strong ones.
    """

    def __init__(self, network: Network, *args: Any, **options: Any) -> None:
        super().__init__(network, *args, **options)
        flats = network.params, network.grads, self._state["mean"]
        self._matrices = [[flat[span].view(shape) for flat in flats] for span, shape in network.hidden_weights]

    def step(self) -> None:
        super().step()
        for weight, grad, mean in self._matrices:
            muon_step(weight, grad, mean, self.learning_rate, self._options["beta1"], self._options["weight_decay"])

    def _spans(self, network: Network) -> list[slice]:
        edges = [0, *(edge for span, _ in network.hidden_weights for edge in (span.start, span.stop)), None]
        return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start != stop]


def muon_step(weight: Tensor, grad: Tensor, mean: Tensor, rate: float, beta: float, weight_decay: float) -> None:
    """Updates `weight` and the gradient's running `mean` in place. All [..., m, n]."""
    direction = orthogonalize(mean.lerp_(grad, 1 - beta))
    weight.mul_(1 - rate * weight_decay)
    weight.sub_(direction, alpha=rate * _MUON_STEP * math.sqrt(max(weight.shape[-2:])))


def orthogonalize(matrix: Tensor) -> Tensor:
    """[..., m, n] with the same singular vectors, by Newton-Schulz steps.

    Each singular value above a fiftieth of the matrix's norm ends between 0.68 and 1.21. A larger matrix spreads its
    norm over more of them, so it gets more steps, each of which lowers that floor more than threefold.
    """
    rows, columns = matrix.shape[-2:]
    if rows > columns:  # the products below grow with the square of the rows
        return orthogonalize(matrix.mT).mT
    add_product = torch.addmm if matrix.dim() == 2 else torch.baddbmm
    x = matrix / torch.linalg.matrix_norm(matrix, keepdim=True).clamp_(min=1e-20)
    for _ in range(3 + (rows > 64) + (rows > 256)):
        gram = x @ x.mT
        x = add_product(x, add_product(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


OPTIMIZERS = {"adam": Adam, "muon": Muon}
