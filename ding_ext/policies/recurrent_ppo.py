"""PPO with memory. The actor and the critic share one recurrent network, whose last output is the value."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ding_ext.core.protocols import Transitions
from ding_ext.core.spaces import action_mask
from ding_ext.core.trees import Tree
from ding_ext.policies.base import Extras
from ding_ext.policies.inputs import to_tensor
from ding_ext.policies.learner import Batch, Rows, finite
from ding_ext.policies.losses import squared_error
from ding_ext.policies.networks import Network
from ding_ext.policies.networks.recurrent import Recurrent
from ding_ext.policies.ppo import PPOPolicy, Rollout

_DEFAULT_SIZE = 64  # of the memory, where there is no hidden layer to take it from


class RecurrentPPOPolicy(PPOPolicy):
    """It learns from each env's part of a rollout as one sequence, so gradients span n_sample / envs steps."""

    can_remember = True

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        features = self.inputs.encode(obs)
        state = self._state_or_zeros(state, len(features))
        with torch.no_grad():
            output, after = self._step(self._average if self.testing else self._actor, features, state)
            value = finite(output)[:, -1]
            actions, log_prob = self._distribution.act(output[:, :-1], action_mask(obs), self.exploration)
        extras = {"features": features, "log_prob": log_prob, "value": value}
        return actions, extras | {"state_before": state, "state": after.cpu().numpy()}

    def compute_log_likelihoods(
        self, actions: Tree, obs_batch: Tree = None, state: Tree = None, **_: Any
    ) -> np.ndarray:
        rows = self.inputs.encoder(obs_batch)
        with torch.no_grad():
            output = self._step(self._average, rows, self._state_or_zeros(state, len(rows)))[0]
            return self._log_likelihoods(output[:, :-1], actions, obs_batch)

    def gradient_step(self, batch: Batch) -> dict[str, float]:
        output = self._core.unroll(batch["obs"], batch["state"], batch["done"])
        policy_loss, figures = self._policy_loss(output[:, :-1], batch)
        value_loss = squared_error(output[:, -1], batch["return"])
        self._actor_optimizer.minimize(policy_loss + value_loss)
        return figures | {"value_loss": value_loss.mean().item()}

    def greedy_action(self, obs: Tensor, mask: Tensor | None, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        output, state = self._average(obs, state)
        return self._distribution.mode(output[:, :-1], mask), state

    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        """Each row is one step. `batch` may add `state`, the memory that was passed in with `obs`."""
        rows = dict(super().encode_batch(batch))
        count = len(rows["obs"])
        return rows | {"state": self._state_or_zeros(batch.get("state"), count), "done": np.zeros((count, 1), bool)}

    def _build_networks(self) -> None:
        *hidden, size = self.settings.model.encoder_hidden_size_list or [_DEFAULT_SIZE]
        rng, outputs = self.spawn("actor"), self._distribution.outputs + 1
        body = self.new_mlp(rng, 3 * size, hidden=hidden)
        head = self.new_mlp(rng, outputs, inputs=size, hidden=[size], encoder=None, output_gain=0.01)
        self._core = Recurrent(body, head, rng)
        self._actor = self.add_network("actor", self._core)

    def _state_or_zeros(self, state: Tree, rows: int) -> np.ndarray:
        return np.zeros((rows, self._core.size), np.float32) if state is None else np.asarray(state, np.float32)

    def _step(self, network: Network, rows: np.ndarray, state: np.ndarray) -> tuple[Tensor, Tensor]:
        return network(self.inputs.read(rows), to_tensor(state, self.device))

    def _rollout_row(self, step: Transitions, extras: Extras) -> dict[str, np.ndarray]:
        return super()._rollout_row(step, extras) | {name: extras[name] for name in ("value", "state_before", "state")}

    @torch.no_grad()
    def _values(self, rollout: Rollout, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        output = self._step(self._actor, rollout["next_obs"][cut], rollout.pop("state")[cut])[0]
        return rollout.pop("value"), finite(output[:, -1])

    def _minibatches(self, rollout: Rollout) -> Iterator[Rows]:
        learn, (steps, count) = self.settings.learn, rollout["done"].shape
        first_state, done = rollout.pop("state_before")[0], rollout.pop("done").T
        for _ in range(learn.epoch_per_collect):
            for envs in np.array_split(
                self.rng.permutation(count), np.clip(steps * count // learn.batch_size, 1, count)
            ):
                rows = {
                    name: array.swapaxes(0, 1)[envs].reshape(-1, *array.shape[2:]) for name, array in rollout.items()
                }
                yield rows | {"state": first_state[envs], "done": done[envs]}
