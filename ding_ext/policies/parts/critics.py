"""Twin critics of continuous actions, which span [-1, 1] inside the networks."""

import torch
from gym import spaces
from torch import Tensor

from ding_ext.core.actions import ActionScale
from ding_ext.policies.losses import squared_error
from ding_ext.policies.networks import Network
from ding_ext.policies.parts.networks import Batch, Networks
from ding_ext.policies.parts.transitions import ReturnSettings

BOUNDED = "continuous (Box) actions with bounds"


class TwinCriticSettings(ReturnSettings):
    twin_minimum: bool = True  # bootstraps from the lower critic; False takes their mean, which is less pessimistic


class TwinCritics:
    def __init__(self, pair: Network, networks: Networks, scale: ActionScale, minimum: bool) -> None:
        """`pair` is an ensemble of two, which one batched product computes."""
        self._pair, self._minimum = pair, minimum
        # A dimension with equal bounds is 0 in replay, so the critics can say nothing of an actor's other values.
        self._free = None if scale.free.all() else torch.from_numpy(scale.free).to(networks.device)
        self.target, self.optimizer = networks.target(pair), networks.optimizer(pair)

    def value_after(self, next_obs: Tensor, next_action: Tensor) -> Tensor:
        """[B], from the target critics."""
        values = self.target(next_obs, self._as_taken(next_action)).squeeze(-1)
        return values.amin(0) if self._minimum else values.sum(0) / 2

    def update(self, batch: Batch, target: Tensor) -> float:
        values = self._pair(batch["obs"], self._as_taken(batch["action"])).squeeze(-1)
        return self.optimizer.minimize(squared_error(values, target)) / 2

    def actor_loss(self, batch: Batch, action: Tensor) -> Tensor:
        """[B], of an actor's `action`: minus its value, and with `her.imitation` its distance from the one taken."""
        loss = self._pair(batch["obs"], self._as_taken(action)).squeeze(-1).sum(0) / -2
        if "imitation" in batch:
            loss = loss + batch["imitation"] * (action - batch["action"]).square().sum(1)
        return loss

    def _as_taken(self, action: Tensor) -> Tensor:
        return action if self._free is None else action * self._free


def is_bounded_box(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded()


def in_env_units(unit: Tensor, scale: ActionScale) -> Tensor:
    """`scale.to_env` in torch, and clipped."""
    centre, radius, low, high = map(torch.from_numpy, (scale.centre, scale.radius, scale.low, scale.high))
    return (centre + radius * unit).clamp(low, high).reshape(-1, *scale.space.shape)
