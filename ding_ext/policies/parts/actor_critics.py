"""The two forms of an actor with a critic of states: apart, or sharing a memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ding_ext.policies.networks import Network
from ding_ext.policies.networks.recurrent import Recurrent
from ding_ext.policies.networks.sets import WIDTH, Pointing, Pooling, split_slots
from ding_ext.policies.parts.inputs import Inputs, finite, to_tensor
from ding_ext.policies.parts.networks import Batch, Networks
from ding_ext.policies.parts.rollouts import Rollout, shuffled_sequences, shuffled_steps

_DEFAULT_MEMORY = 64  # units, where there is no hidden layer to take their number from
_COLUMNS = "obs", "action", "log_prob", "mask", "done", "live"  # of a rollout, which updates read


class Heads(NamedTuple):
    outputs: int  # of the actor
    values: int  # of the critic: the return's, then one for each limit
    pointer: tuple[str, tuple[int, int, int]] | None = None  # the list that a choice indexes, and its place
    per_item: bool = False  # then all values but the first are shared by the items

    @property
    def actor_outputs(self) -> int:
        return self.outputs + (WIDTH if self.pointer else 0)

    def wrap(self, actor: nn.Module, networks: Networks, inputs: Inputs) -> Network:
        if self.pointer is not None:
            actor = Pointing(actor, inputs.encoder, *self.pointer, networks.generator("pointer"))
        return networks.add("actor", actor)

    def pool(self, critic: nn.Module, inputs: Inputs) -> nn.Module:
        return Pooling(critic, inputs.encoder, self.values - 1) if self.per_item else critic


class Separate:
    """Two MLPs, each with its optimiser."""

    def __init__(self, networks: Networks, inputs: Inputs, heads: Heads) -> None:
        self._inputs, reading = inputs, inputs.architecture()
        self.actor = heads.wrap(
            networks.mlp("actor", heads.actor_outputs, output_gain=0.01, **reading), networks, inputs
        )
        self.critic = networks.add("critic", heads.pool(networks.mlp("critic", heads.values, **reading), inputs))
        self.critic_optimizer, self.actor_optimizer = networks.optimizer(self.critic), networks.optimizer(self.actor)

    def step(self, actor: Network, obs: Tensor, state: Any) -> tuple[Tensor, dict[str, Tensor]]:
        """The output of `actor`, which may be an average, and what else a rollout keeps of the step."""
        return actor(obs), {}

    def values(self, rollout: Rollout, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of all observations [T, N, values], and of the true next ones where `cut`."""
        rows = rollout["obs"].reshape(cut.size, -1), rollout["next_obs"][cut]
        value, after = (finite(self.critic(self._inputs.read(each))) for each in rows)
        return value.reshape(*cut.shape, *value.shape[1:]), after

    def columns(self, rollout: Rollout) -> Rollout:
        return {name: rollout[name] for name in _COLUMNS if name in rollout}

    def batches(self, rollout: Rollout, size: int, rng: np.random.Generator) -> Iterator[Rollout]:
        return shuffled_steps(rollout, size, rng)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The actor's output and the values of each step."""
        return self.actor(batch["obs"]), self.critic(batch["obs"])

    def minimize(self, actor_loss: Tensor, critic_loss: Tensor) -> None:
        self.actor_optimizer.minimize(actor_loss)
        self.critic_optimizer.minimize(critic_loss)

    def fit_critic(self, loss: Tensor, log_prob: Tensor) -> None:
        self.critic_optimizer.minimize(loss)


class SharedMemory:
    """One recurrent network, whose last outputs are the values. Gradients span an env's part of a rollout."""

    def __init__(self, networks: Networks, inputs: Inputs, heads: Heads, widths: tuple[int, ...]) -> None:
        *hidden, size = widths or [_DEFAULT_MEMORY]
        self._inputs, self._size, self._outputs = inputs, size, heads.outputs
        body = networks.mlp("actor", 3 * size, hidden=hidden, **inputs.architecture())
        head = networks.mlp("head", heads.actor_outputs + heads.values, inputs=size, hidden=[size], output_gain=0.01)
        core = Recurrent(body, head, networks.generator("memory"))
        self.actor = heads.wrap(heads.pool(core, inputs), networks, inputs)
        self.actor_optimizer = networks.optimizer(self.actor)

    def step(self, actor: Network, obs: Tensor, state: Any) -> tuple[Tensor, dict[str, Tensor]]:
        before = self._memory(state, obs)
        output, after = actor(obs, before)
        kept = {"value": output[..., self._outputs :], "state_before": before, "state": after}
        return output[..., : self._outputs], kept

    def values(self, rollout: Rollout, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        after = self.step(self.actor, self._inputs.read(rollout["next_obs"][cut]), rollout["state"][cut])[1]
        return rollout["value"], finite(after["value"])

    def columns(self, rollout: Rollout) -> Rollout:
        return {name: rollout[name] for name in _COLUMNS if name in rollout} | {"state": rollout["state_before"]}

    def batches(self, rollout: Rollout, size: int, rng: np.random.Generator) -> Iterator[Rollout]:
        return shuffled_sequences(rollout, size, rng)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        obs, state = batch["obs"], self._memory(batch.get("state"), batch["obs"])
        if "done" in batch:
            output = self.actor.module.unroll(obs, state, batch["done"])[batch["live"]]  # type: ignore[operator]
        else:  # single steps
            output = self.actor(obs, state)[0]
        return output[..., : self._outputs], output[..., self._outputs :]

    def minimize(self, actor_loss: Tensor, critic_loss: Tensor) -> None:
        self.actor_optimizer.minimize(actor_loss + critic_loss)

    def fit_critic(self, loss: Tensor, log_prob: Tensor) -> None:
        """The actor has the same weights, so it is held in place by imitating the actions that it took."""
        self.minimize(-log_prob, loss)

    def _memory(self, state: Any, obs: Tensor) -> Tensor:
        """[B, size], or for items [B, slots, size], where a slot that is new starts afresh."""
        encoder = self._inputs.encoder
        slots = () if encoder.items is None else split_slots(obs, encoder)[1].shape[1:2]
        if state is None:
            return obs.new_zeros(len(obs), *slots, self._size)
        state = to_tensor(state if isinstance(state, Tensor) else np.asarray(state, np.float32), obs.device)
        return (
            torch.cat([state, state.new_zeros(state.shape[0], *slots, self._size)], 1)[:, : slots[0]]
            if slots
            else state
        )


ActorCritic = Separate | SharedMemory
