"""SlateQ (Ie et al. 2019): a slate's value is its items' values, weighted by a learned choice model."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from gym import spaces
from torch import Tensor
from torch.nn import functional

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Positive
from ding_ext.core.spaces import SlateSpace
from ding_ext.core.trees import Tree
from ding_ext.policies.base import Extras
from ding_ext.policies.inputs import to_tensor
from ding_ext.policies.learner import Batch, Rows, finite
from ding_ext.policies.losses import cross_entropy, pick, squared_error, td_target
from ding_ext.policies.networks import Network
from ding_ext.policies.off_policy import OffPolicyLearner, OffPolicySettings
from ding_ext.policies.slateq.features import SlateFeatures, Standardizer
from ding_ext.policies.slateq.selection import SELECTIONS, document_scores, slate_value
from ding_ext.replay import check_memory

Array = np.ndarray


class SlateQSettings(OffPolicySettings):
    target: Literal["q_learning", "sarsa"] = "q_learning"
    slate_selection: Literal["exact", "greedy", "top_k"] = "exact"
    history: bool = True  # add a summary of the episode's responses to the user's features
    reward_scale: Positive = 1.0  # multiplies every reward, inside the learner only


class SlateQPolicy(OffPolicyLearner):
    """Two networks read the user's state, and each gives a vector to multiply with a document's features.

    One product is the document's gain in value over "no click", and the other its log odds of a click. So a
    network runs once per user, however many candidates there are.
    """

    name = "slateq"
    settings_class = SlateQSettings
    acts_on = "slates as actions"
    saved = ("_pending",)
    settings: SlateQSettings

    def __init__(self, task: Task, settings: SlateQSettings, seed: int) -> None:
        if settings.model.encoder or settings.model.grid_codes or settings.normalize_observations:
            raise ConfigError(
                "policy.type=slateq reads and standardises the user and the documents itself, so it takes no "
                "policy.model.encoder, policy.model.grid_codes or policy.normalize_observations."
            )
        super().__init__(task, settings, seed)
        self._features = features = SlateFeatures(task.observation_space, settings.model.rescale_inputs)
        self._select, self._slate_size = SELECTIONS[settings.slate_selection], task.action_space.slate_size
        state_size, width = features.user_size + settings.history * features.summary_size, features.document_size
        # SARSA's target needs only the next slate, where Q-learning's needs every candidate.
        after = self._slate_size if settings.target == "sarsa" else task.action_space.num_candidates
        batch_size = settings.learn.batch_size
        check_memory(batch_size * after * width * 4, "A batch", f"policy.learn.batch_size={batch_size}")
        self.replay = self.new_replay(
            {
                "state": ((state_size,), np.float32),
                "shown": ((self._slate_size, width), np.float32),
                "clicked": ((), np.int64),
                "next_state": ((state_size,), np.float32),
                "next_documents": ((after, width), np.float32),
            }
        )
        # Outputs: the vector, its bias and, for values, the value of no click.
        self._q = self.new_network("q", width + 2, inputs=state_size, encoder=None)
        self._choice = self.new_network("choice", width + 1, inputs=state_size, encoder=None)
        self._target = self.new_target(self._q)
        self._scaler = self.weight_holders["scaler"] = Standardizer(state_size)
        self._q_optimizer, self._choice_optimizer = self.new_optimizer(self._q), self.new_optimizer(self._choice)
        self._pending: dict[str, Array] | None = None  # the last step, until the slate after it is known

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return isinstance(space, SlateSpace)

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Array, Extras]:
        summary = self._features.summary(obs, state)
        user, documents = self._state(obs, summary), self._features.documents(obs)
        weight, gain, _ = self._assess(self._q, user, documents)
        scores = document_scores(weight, gain, self._select(weight, gain, self._slate_size))
        slates, probabilities = self.exploration.get_action(scores)
        return slates, {"state": summary, "user": user, "documents": documents, "probabilities": probabilities}

    def observe(self, step: Transitions, extras: Extras) -> None:
        columns = self._replay_columns(step._asdict(), extras["user"], extras["documents"], extras["state"])
        self._store_pending(columns["shown"])
        self._scaler.add(extras["user"])
        self._pending = columns | {"done": step.done}
        super().observe(step, extras)

    def encode_batch(self, batch: Mapping[str, Any]) -> Rows:
        """Takes the Q-learning target. `batch` may add `state`, the memory that was passed in with `obs`."""
        obs, summary = batch["obs"], self._features.summary(batch["obs"], batch.get("state"))
        rows = self._replay_columns(batch, self._state(obs, summary), self._features.documents(obs), summary)
        return rows | {"discount": rows["discount"] * self.settings.discount_factor}

    def end_episodes(self) -> None:
        self._store_pending(None)
        super().end_episodes()

    def gradient_step(self, batch: Batch) -> dict[str, float]:
        weight, gain, no_click = self._assess(self._target, batch["next_state"], batch["next_documents"])
        after = no_click + slate_value(weight, gain, self._select(weight, gain, self._slate_size))
        target = td_target(batch["reward"], batch["discount"], to_tensor(after, self.device))
        state, shown, clicked = self._standardized(batch["state"]), batch["shown"], batch["clicked"]

        # Each row's outcomes are a click on each slot, then no click.
        output = self._q(state)
        values = _with_no_click(_products(output, shown)) + output[:, -1:]
        loss = self._q_optimizer.minimize(squared_error(pick(values, clicked), target))

        log_odds = _with_no_click(_products(self._choice(state), shown))
        choice_loss = self._choice_optimizer.minimize(cross_entropy(log_odds, clicked))
        self.update_targets(self.updates)
        return {"loss": loss, "choice_loss": choice_loss}

    def _replay_columns(
        self, step: Mapping[str, Any], state: Array, documents: Array, summary: Array
    ) -> dict[str, Array]:
        next_obs = step["next_obs"]
        return {
            "state": state,
            "shown": documents[np.arange(len(state))[:, None], step["action"]],
            "clicked": self._features.clicked_slot(next_obs),
            "next_state": self._state(next_obs, self._features.summary(next_obs, summary)),
            "next_documents": self._features.documents(next_obs),
            "reward": np.ravel(step["reward"]) * np.float32(self.settings.reward_scale),
            "discount": np.ravel(step["discount"]),
        }

    def _state(self, obs: Tree, summary: Array) -> Array:
        user = self._features.user(obs)
        return np.concatenate([user, summary], 1) if self.settings.history else user

    def _standardized(self, state: Array | Tensor) -> Tensor:
        return to_tensor(self._scaler(state.cpu().numpy() if isinstance(state, Tensor) else state), self.device)

    @torch.no_grad()
    def _assess(self, q: Network, state: Array | Tensor, documents: Array | Tensor) -> tuple[Array, Array, Array]:
        """Each document's odds of a click and its gain [B, n], and the value of no click [B]."""
        state, documents = self._standardized(state), to_tensor(documents, self.device)
        output, log_odds = q(state), finite(_products(self._choice(state), documents))
        weight = np.exp(log_odds.clip(-30, 30), dtype=np.float64)
        return weight, finite(_products(output, documents)), finite(output[:, -1])

    def _store_pending(self, next_shown: Array | None) -> None:
        if self._pending is None:
            return
        columns, self._pending = self._pending, None
        if self.settings.target == "sarsa":
            # No slate follows the end of an episode, so a time limit bootstraps from the best one.
            weight, gain, _ = self._assess(self._q, columns["next_state"], documents := columns["next_documents"])
            best = documents[np.arange(len(gain))[:, None], self._select(weight, gain, self._slate_size)]
            taken = best if next_shown is None else np.where(columns["done"][:, None, None], best, next_shown)
            columns["next_documents"] = taken
        self.replay.ring.add(columns, columns["done"])


def _products(output: Tensor, documents: Tensor) -> Tensor:
    """output: [B, width + 1 or more], a vector and its bias; documents: [B, n, width]. Returns [B, n]."""
    width = documents.shape[2]
    return (documents * output[:, None, :width]).sum(2) + output[:, width, None]


def _with_no_click(by_slot: Tensor) -> Tensor:
    return functional.pad(by_slot, (0, 1))
