"""Making an actor the clone of demonstrated actions, as a start for PPO.

A clone that is sure of itself would never try anything else. So its targets are blurred, in ways that leave its
likeliest action where it is.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.trees import take
from ding_ext.policies.learner import Learner
from ding_ext.policies.networks import OPTIMIZERS
from ding_ext.policies.parts.actor_critics import ActorCritic
from ding_ext.policies.parts.distributions import Distribution
from ding_ext.policies.parts.networks import Batch, recordable

_PASSES, _UPDATES, _BATCH_SIZE, _LEARNING_RATE = 20, (300, 1_000), 256, 1e-2
_SMOOTHING = 0.1  # of discrete actions: the share of the targets that the untrained policy draws
_SPREAD, _LEAST_SPREAD = 0.3, 0.03  # of continuous actions: in their own deviations, and in widths of their space


class Imitation:
    def __init__(self, learner: Learner, model: ActorCritic, distribution: Distribution) -> None:
        self._learner, self._model, self._distribution = learner, model, distribution
        self._optimizer = OPTIMIZERS[learner.settings.learn.optimizer](model.actor, _LEARNING_RATE, (0.9, 0.99))

    def clone(self, steps: Mapping[str, Any]) -> None:
        """steps: batches of `obs` and `action`, as the env has them."""
        learner = self._learner
        columns = {"obs": learner.inputs.encode(steps["obs"])}
        if (mask := learner.inputs.encoder.mask(steps["obs"], columns["obs"])) is not None:
            columns["mask"] = mask
        learner.inputs.observe(columns["obs"])
        untrained = learner.compute_actions(steps["obs"])[1]
        columns |= {"action": self._distribution.rows(steps["action"]), "other": untrained["action"]}
        if isinstance(space := self._distribution.strategy_space, spaces.Box):
            columns["action"], columns["other"] = _to_either_side(columns["action"], space)
        self._other_share = 0.5 if isinstance(space, spaces.Box) else _SMOOTHING
        size = max(_BATCH_SIZE // untrained["log_prob"][0].size, 16)  # a step may hold an action for each of many items
        learner.networks.train(self.gradient_step, self._batches(columns, size), learner.env_steps)

    @recordable
    def gradient_step(self, batch: Batch) -> dict[str, float]:
        output = self._model.forward(batch)[0]
        shown, other = (
            self._distribution.score(output, batch[name], batch.get("mask"))[0] for name in ("action", "other")
        )
        return {"imitation_loss": self._optimizer.minimize(-shown.lerp(other, self._other_share))}

    def _batches(self, columns: Mapping[str, np.ndarray], size: int) -> Iterator[Batch]:
        count = len(columns["obs"])
        updates = int(np.clip(_PASSES * count / size, *_UPDATES))
        for update, rows in enumerate(self._learner.rng.integers(count, size=(updates, size))):
            self._optimizer.learning_rate = _LEARNING_RATE * (1 - update / updates)
            yield self._learner.inputs.batch(take(columns, rows))


def _to_either_side(actions: np.ndarray, space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """As far on both, and so not past a bound."""
    flat, low, high = actions.reshape(-1, space.low.size), space.low.ravel(), space.high.ravel()
    spread = np.maximum(_SPREAD * flat.std(0), _LEAST_SPREAD * np.where(np.isfinite(high - low), high - low, 0))
    spread = np.minimum(spread, 0.99 * np.minimum(flat - low, high - flat)).reshape(actions.shape)
    return (actions - spread).astype(np.float32), (actions + spread).astype(np.float32)
