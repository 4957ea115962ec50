"""Modules for lists of any length: pooling (Zaheer et al. 2017), and pointing at an element (Vinyals et al. 2015)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ding_ext.core.encoding import Encoder
from ding_ext.core.items import ListedItems
from ding_ext.policies.networks.layers import Linear, parameter

WIDTH = 32  # of an element's features
_SUMMARY = 16  # numbers that tell an item about all of them
_TYPICAL_LENGTH = 8.0
_ABSENT = -1e9  # a logit that is never sampled, and yet above that of an illegal action


def split_slots(rows: Tensor, encoder: Encoder) -> tuple[Tensor, Tensor]:
    """The fixed part [B, size], and the slots [B, length, slot_size]."""
    return rows[:, : encoder.size], rows[:, encoder.size :].reshape(rows.shape[0], -1, encoder.slot_size)


class Elements(nn.Module):
    """Two layers that read each element, beside something that they all share."""

    def __init__(self, columns: slice, shared: int, rng: np.random.Generator) -> None:
        super().__init__()
        self._columns = columns
        self.own = Linear(columns.stop - columns.start - 1, WIDTH, None, 1.0, rng)
        self.shared = Linear(shared, WIDTH, None, 1.0, rng) if shared else None
        self.second = Linear(WIDTH, WIDTH, None, 1.0, rng)

    def forward(self, slots: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
        """Their features [B, length, WIDTH], and [B, length, 1] with 1 for those that are there."""
        there, elements = slots[..., self._columns][..., :1], slots[..., self._columns][..., 1:]
        hidden = elements @ self.own.weight + (self.own.bias if self.shared is None else self.shared(shared)[:, None])
        return (hidden.relu_() @ self.second.weight + self.second.bias).relu_(), there


class SetEncoder(nn.ModuleList):
    """The fixed part of a row, then each list's mean, maximum, sum and length. No order changes those."""

    def __init__(self, encoder: Encoder, rng: np.random.Generator) -> None:
        super().__init__(Elements(columns, encoder.size, rng) for columns in encoder.list_columns().values())
        self._encoder, self.outputs = encoder, encoder.size + len(self) * (3 * WIDTH + 1)

    def forward(self, rows: Tensor) -> Tensor:
        fixed, slots = split_slots(rows, self._encoder)
        parts = [fixed]
        for elements in self:
            features, there = elements(slots, fixed)
            features, count = features * there, there.sum(1)
            total = features.sum(1)
            parts += [total / count.clamp(min=1), features.amax(1), total / _TYPICAL_LENGTH, count / _TYPICAL_LENGTH]
        return torch.cat(parts, 1)


class ItemEncoder(nn.Module):
    """Gives each slot [B, slots, outputs] its item, what is common to all, and a mean of features of all.

    A mean says the same of any number of items. Where that number varies in training, it is an input too.
    """

    def __init__(self, encoder: Encoder, rng: np.random.Generator) -> None:
        super().__init__()
        self._encoder, self._counts = encoder, isinstance(encoder.items, ListedItems)
        self._width = next(iter(encoder.list_columns().values())).stop
        self.lists = SetEncoder(encoder, rng) if len(encoder.lists) > 1 else None
        inputs = self._width + (encoder.size if self.lists is None else self.lists.outputs) + self._counts
        self.features, self.outputs = Linear(inputs, _SUMMARY, None, 1.0, rng), inputs + _SUMMARY

    def forward(self, rows: Tensor) -> Tensor:
        fixed, slots = split_slots(rows, self._encoder)
        common, there = fixed if self.lists is None else self.lists(rows), slots[..., :1]
        if self._counts:  # in a form that levels off, for lists far longer than those of training
            common = torch.cat([common, 4 * _TYPICAL_LENGTH / (_TYPICAL_LENGTH + there.sum(1)) - 1], 1)
        seen = _beside(slots[..., : self._width], common[:, None])
        return _beside(seen, _mean((seen @ self.features.weight + self.features.bias).relu_(), there))


class Pooling(nn.Module):
    """Wraps a network over items. Its last `shared` outputs become their mean over the items, in every slot.

    An empty slot keeps no memory.
    """

    def __init__(self, network: Any, encoder: Encoder, shared: int) -> None:
        super().__init__()
        self.network, self._encoder, self._shared = network, encoder, shared

    def forward(self, obs: Tensor, state: Tensor | None = None) -> Any:
        there = split_slots(obs, self._encoder)[1][..., :1]
        if state is None:
            return self._pooled(self.network(obs), there)
        output, state = self.network(obs, state)
        return self._pooled(output, there), state * there

    def unroll(self, obs: Tensor, state: Tensor, done: Tensor) -> Tensor:
        there = split_slots(obs, self._encoder)[1][..., :1]
        forgets = done[..., None] | (there.reshape(*done.shape, -1) == 0)
        return self._pooled(self.network.unroll(obs, state, forgets), there)

    def _pooled(self, output: Tensor, there: Tensor) -> Tensor:
        there = torch.cat([torch.ones_like(there[:, :1]), there[:, 1:]], 1)  # with no item, the empty first slot speaks
        own, shared = output.split([output.shape[2] - self._shared, self._shared], 2)
        return _beside(own, _mean(shared, there))


def _mean(features: Tensor, there: Tensor) -> Tensor:
    """[B, slots, F] to [B, 1, F], over the slots where `there` [B, slots, 1] is 1."""
    return (there / there.sum(1, keepdim=True).clamp(min=1)).transpose(1, 2) @ features


def _beside(by_slot: Tensor, common: Tensor) -> Tensor:
    return torch.cat([by_slot, common.expand(-1, by_slot.shape[1], -1)], 2) if common.shape[2] else by_slot


class Pointing(nn.Module):
    """Wraps an actor whose first WIDTH outputs sum up the situation, and scores each element of a list in that light.

    The scores replace the actor's further outputs from `start` on: `depth` for each of `count` elements, a logit first.
    """

    def __init__(
        self, actor: Any, encoder: Encoder, key: str, place: tuple[int, int, int], rng: np.random.Generator
    ) -> None:
        super().__init__()
        self._encoder, (self._start, self._count, depth) = encoder, place
        self.elements = Elements(encoder.list_columns()[(key,)], encoder.size + WIDTH, rng)
        self.scores = parameter(rng.uniform(-0.01, 0.01, (WIDTH, depth)))
        self.actor = actor

    def forward(self, obs: Tensor, state: Tensor | None = None) -> Any:
        if state is None:
            return self._pointed(self.actor(obs), obs)
        output, state = self.actor(obs, state)
        return self._pointed(output, obs), state

    def unroll(self, obs: Tensor, state: Tensor, done: Tensor) -> Tensor:
        return self._pointed(self.actor.unroll(obs, state, done), obs)

    def _pointed(self, output: Tensor, obs: Tensor) -> Tensor:
        fixed, slots = split_slots(obs, self._encoder)
        slots = nn.functional.pad(slots, (0, 0, 0, self._count))[:, : self._count]
        situation, output = output[:, :WIDTH], output[:, WIDTH:]
        features, there = self.elements(slots, torch.cat([fixed, situation], 1))
        scores = features @ self.scores
        # With no element at all, the action is the first index.
        absent = _ABSENT * (1 + torch.arange(self._count, device=obs.device)[:, None])
        pointed = torch.cat([torch.where(there > 0, scores[..., :1], absent), scores[..., 1:]], 2).flatten(1)
        end = self._start + self._count * self.scores.shape[1]
        return torch.cat([output[:, : self._start], pointed, output[:, end:]], 1)
