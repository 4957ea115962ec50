"""The two forms of an actor with a state-value critic: apart, or sharing a memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from ding_ext.core.randomness import spawn
from ding_ext.policies.networks import Network
from ding_ext.policies.networks.recurrent import Recurrent
from ding_ext.policies.parts.inputs import Inputs, finite, to_tensor
from ding_ext.policies.parts.networks import Batch, Networks
from ding_ext.policies.parts.rollouts import Rollout, shuffled_sequences, shuffled_steps

_DEFAULT_MEMORY = 64  # units, where there is no hidden layer to take their number from


class Separate:
    """Two MLPs, each with its optimiser."""

    def __init__(self, networks: Networks, inputs: Inputs, outputs: int) -> None:
        self._inputs, reading = inputs, inputs.architecture()
        self.actor = networks.add("actor", networks.mlp("actor", outputs, output_gain=0.01, **reading))
        self.critic = networks.add("critic", networks.mlp("critic", 1, **reading))
        self.critic_optimizer, self.actor_optimizer = networks.optimizer(self.critic), networks.optimizer(self.actor)

    def step(self, actor: Network, obs: Tensor, state: Any) -> tuple[Tensor, dict[str, Tensor]]:
        """The output of `actor`, which may be an average, and what else a rollout keeps of the step."""
        return actor(obs), {}

    def values(self, rollout: Rollout, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values of all observations [T, N], and of the true next ones where `cut`."""
        rows = rollout["obs"].reshape(cut.size, -1), rollout["next_obs"][cut]
        value, after = (finite(self.critic(self._inputs.read(each)))[:, 0] for each in rows)
        return value.reshape(cut.shape), after

    def batches(self, rollout: Rollout, size: int, rng: np.random.Generator) -> Iterator[Rollout]:
        return shuffled_steps(rollout, size, rng)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The actor's output and the value of each step."""
        return self.actor(batch["obs"]), self.critic(batch["obs"])[:, 0]

    def minimize(self, actor_loss: Tensor, critic_loss: Tensor) -> None:
        self.actor_optimizer.minimize(actor_loss)
        self.critic_optimizer.minimize(critic_loss)


class SharedMemory:
    """One recurrent network, whose last output is the value. Gradients span an env's part of a rollout."""

    def __init__(self, networks: Networks, inputs: Inputs, outputs: int, widths: tuple[int, ...], seed: int) -> None:
        *hidden, size = widths or [_DEFAULT_MEMORY]
        body = networks.mlp("actor", 3 * size, hidden=hidden, **inputs.architecture())
        head = networks.mlp("head", outputs + 1, inputs=size, hidden=[size], output_gain=0.01)
        self._inputs, self._core = inputs, Recurrent(body, head, spawn(seed, "memory"))
        self.actor = networks.add("actor", self._core)
        self.actor_optimizer = networks.optimizer(self.actor)

    def step(self, actor: Network, obs: Tensor, state: Any) -> tuple[Tensor, dict[str, Tensor]]:
        before = self._memory(state, obs)
        output, after = actor(obs, before)
        return output[:, :-1], {"value": output[:, -1], "state_before": before, "state": after}

    def values(self, rollout: Rollout, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        after = self.step(self.actor, self._inputs.read(rollout["next_obs"][cut]), rollout["state"][cut])[1]
        rollout["state"] = rollout.pop("state_before")
        return rollout.pop("value"), finite(after["value"])

    def batches(self, rollout: Rollout, size: int, rng: np.random.Generator) -> Iterator[Rollout]:
        return shuffled_sequences(rollout, size, rng)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """A batch without `done` has single steps."""
        obs, state = batch["obs"], self._memory(batch.get("state"), batch["obs"])
        output = (
            self._core.unroll(obs, state, batch["done"])[batch["live"]]
            if "done" in batch
            else self.actor(obs, state)[0]
        )
        return output[:, :-1], output[:, -1]

    def minimize(self, actor_loss: Tensor, critic_loss: Tensor) -> None:
        self.actor_optimizer.minimize(actor_loss + critic_loss)

    def _memory(self, state: Any, obs: Tensor) -> Tensor:
        if state is None:
            return obs.new_zeros(len(obs), self._core.size)
        return to_tensor(state if isinstance(state, Tensor) else np.asarray(state, np.float32), obs.device)
