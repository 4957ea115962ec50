"""Making an actor the clone of demonstrated actions, as a start for PPO."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ding_ext.core.spaces import mask_values
from ding_ext.core.trees import take
from ding_ext.policies.learner import Learner
from ding_ext.policies.networks import metric
from ding_ext.policies.parts.actor_critics import ActorCritic
from ding_ext.policies.parts.distributions import Distribution
from ding_ext.policies.parts.networks import Batch, recordable

_UPDATES, _BATCH_SIZE = 300, 256
_OWN_ACTIONS = 24  # in each batch, drawn by the untrained policy, so that the clone keeps exploring


class Imitation:
    def __init__(self, learner: Learner, model: ActorCritic, distribution: Distribution) -> None:
        self._learner, self._model, self._distribution = learner, model, distribution

    def clone(self, steps: Mapping[str, Any]) -> None:
        """steps: batches of `obs` and `action`, as the env has them."""
        learner = self._learner
        columns = {"obs": learner.inputs.encode(steps["obs"])}
        if (mask := mask_values(steps["obs"])) is not None:
            columns["mask"] = mask
        learner.inputs.observe(columns["obs"])
        shown, own = self._distribution.rows(steps["action"]), learner.compute_actions(steps["obs"])[1]["action"]

        def batch(rows: np.ndarray) -> Batch:
            action = np.concatenate([own[rows[:_OWN_ACTIONS]], shown[rows[_OWN_ACTIONS:]]])
            return learner.inputs.batch(take(columns, rows) | {"action": action})

        draws = learner.rng.integers(len(shown), size=(_UPDATES, _BATCH_SIZE))
        learner.networks.train(self.gradient_step, map(batch, draws), learner.env_steps)

    @recordable
    def gradient_step(self, batch: Batch) -> dict[str, float]:
        output, value = self._model.forward(batch)
        loss = -self._distribution.score(output, batch["action"], batch.get("mask"))[0]
        self._model.minimize(loss, value.square().sum(-1))
        return {"imitation_loss": metric(loss.detach().mean())}
