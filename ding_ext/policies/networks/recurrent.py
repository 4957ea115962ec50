"""A gated recurrent core (Cho et al. 2014) between two MLPs. With items, each slot has its own state."""

import numpy as np
import torch
from torch import Tensor, nn

from ding_ext.policies.networks.layers import Linear
from ding_ext.policies.networks.mlp import MLP

_LONGEST_MEMORY = 32  # steps for which a unit keeps its value at the start
_FORGETFUL = -2.0  # the bias of a gate that keeps about an eighth


class Recurrent(nn.Module):
    """`body` gives the inputs of the two gates and of the candidate, so it runs once for a whole sequence."""

    def __init__(self, body: MLP, head: MLP, rng: np.random.Generator) -> None:
        super().__init__()
        self.size = size = head.architecture.inputs
        self.body, self.feedback, self.head = body, Linear(size, 3 * size, None, 1.0, rng), head
        # Half of the units start with memories of many lengths (Tallec and Ollivier 2018). Those blur the order of
        # recent steps, so the others start by overwriting themselves at each step.
        keep = np.full(size, _FORGETFUL)
        keep[: size // 2] = np.log(rng.uniform(1, _LONGEST_MEMORY, size // 2))
        with torch.no_grad():
            self.feedback.bias[0, size : 2 * size] = torch.tensor(keep)

    def forward(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step. obs: [B, inputs]; state: [B, size]. Returns the output and the next state."""
        state = self._cell(self.body(obs), state)
        return self.head(state), state

    def unroll(self, obs: Tensor, state: Tensor, done: Tensor) -> Tensor:
        """obs and the output: [B * T, ...], env by env; state: [B, size], before the first step; done: [B, T]."""
        states, going_on = [], (~done).float().unsqueeze(-1)
        for drive, kept in zip(self.body(obs).unflatten(0, done.shape[:2]).unbind(1), going_on.unbind(1), strict=True):
            states.append(self._cell(drive, state))
            state = states[-1] * kept
        return self.head(torch.stack(states, 1).flatten(0, 1))

    def _cell(self, drive: Tensor, state: Tensor) -> Tensor:
        sizes = [2 * self.size, self.size]
        gate_drive, candidate_drive = drive.split_with_sizes(sizes, -1)
        gate_feedback, candidate_feedback = (
            self.feedback(state.flatten(0, -2)).view_as(drive).split_with_sizes(sizes, -1)
        )
        reset, keep = (gate_drive + gate_feedback).sigmoid().chunk(2, -1)
        candidate = torch.addcmul(candidate_drive, reset, candidate_feedback).tanh()
        return torch.addcmul(candidate, keep, state - candidate)
