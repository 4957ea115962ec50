"""A model of which item a user clicks, fitted to a log for the estimators. It is no part of any policy."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from ding_ext.core.randomness import PrivateGlobals
from ding_ext.policies.networks import Adam, Network

_SCORES, _HIDDEN, _LEARNING_RATE = 2, 16, 0.01
_ROUNDS, _UPDATES_PER_ROUND, _BATCH, _CHECKED_ROWS = 12, 50, 512, 20_000


class ClickModel(nn.Module):
    """Log odds against no click: a small network over bilinear scores of user and item, and a term for the slot.

    The scores hold what plain layers learn slowly, the match of a user with an item, and the network bends them.
    """

    def __init__(self, state_size: int, document_size: int, slots: int) -> None:
        super().__init__()
        self.taste = nn.Linear(state_size, _SCORES * document_size)
        self.mood = nn.Linear(state_size, _HIDDEN)
        self.inner, self.outer = nn.Linear(_SCORES, _HIDDEN), nn.Linear(_HIDDEN, 1)
        self.by_slot = nn.Parameter(torch.zeros(slots))
        for layer in self.taste, self.mood:
            nn.init.zeros_(layer.weight)

    def forward(self, state: Tensor, shown: Tensor) -> Tensor:
        """state: [B, d]; shown: [B, slots, width]. Returns logits [B, slots + 1], the last for no click."""
        scores = shown @ self.taste(state).view(len(state), -1, _SCORES)
        bend = self.outer(torch.tanh(self.inner(scores) + self.mood(state)[:, None]))
        return nn.functional.pad(scores[..., 0] + bend[..., 0] + 10 * self.by_slot, (0, 1))  # slots learn faster

    @torch.no_grad()
    def chances(self, state: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """[B, slots]: of a click on each."""
        return self(torch.from_numpy(state), torch.from_numpy(shown)).softmax(1)[:, :-1].numpy()


def fit_clicks(state: np.ndarray, shown: np.ndarray, clicked: np.ndarray, rows: np.ndarray, seed: int) -> ClickModel:
    """Fits `rows`, and keeps the round that predicts the other rows best. clicked: the slot, or `slots` for none."""
    rng, columns = np.random.default_rng(seed), (state, shown, clicked)
    with PrivateGlobals(seed):
        model = ClickModel(state.shape[1], shown.shape[2], shown.shape[1])
    counts = np.bincount(clicked[rows], minlength=shown.shape[1] + 1) + 0.5
    model.by_slot.data[:] = torch.from_numpy(np.log(counts[:-1] / counts[-1]) / 10)

    def loss(batch: np.ndarray) -> Tensor:
        *inputs, outcome = (torch.from_numpy(column[batch]) for column in columns)
        return nn.functional.cross_entropy(model(*inputs), outcome)

    fitted, checked = np.flatnonzero(rows), rng.permutation(np.flatnonzero(~rows))[:_CHECKED_ROWS]
    optimizer = Adam(Network(model), _LEARNING_RATE)
    rounds = [(loss(checked).item(), copy.deepcopy(model))]
    for done in range(_ROUNDS):
        optimizer.learning_rate = _LEARNING_RATE * (1 - done / _ROUNDS)
        for batch in rng.choice(fitted, (_UPDATES_PER_ROUND, _BATCH)):
            optimizer.minimize(loss(batch))
        rounds.append((loss(checked).item(), copy.deepcopy(model)))
    return min(rounds, key=lambda pair: pair[0])[1]
