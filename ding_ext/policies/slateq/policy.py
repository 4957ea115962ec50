"""SlateQ (Ie et al. 2019): a slate's value is its items' values, weighted by a learned choice model."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Positive
from ding_ext.core.spaces import SlateSpace
from ding_ext.core.trees import Tree
from ding_ext.exploration import EGreedyParameters, ExplorationSetting, Needs
from ding_ext.policies.base import Extras
from ding_ext.policies.losses import cross_entropy, q_loss
from ding_ext.policies.networks import Network
from ding_ext.policies.off_policy import OffPolicyLearner, OffPolicySettings
from ding_ext.policies.slateq.features import SlateFeatures, Standardizer
from ding_ext.policies.slateq.selection import SELECTIONS, document_scores, slate_value
from ding_ext.replay import check_memory

Array = np.ndarray


class SlateQSettings(OffPolicySettings):
    exploration: ExplorationSetting = EGreedyParameters()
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
    offers = Needs.VALUES
    acts_on = (SlateSpace,), "slates as actions"
    saved = ("_q", "_target", "_choice", "_q_optimizer", "_choice_optimizer", "_scaler", "_pending")

    def __init__(self, task: Task, settings: SlateQSettings, seed: int) -> None:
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
        self._scaler = Standardizer(state_size)
        # Outputs: the vector, its bias and, for values, the value of no click.
        self._q = self.new_network("q", width + 2, inputs=state_size, images=())
        self._choice = self.new_network("choice", width + 1, inputs=state_size, images=())
        self._target = self._q.clone()
        self.targets = [(self._target, self._q)]
        self._q_optimizer, self._choice_optimizer = self.new_optimizer(self._q), self.new_optimizer(self._choice)
        self._pending: dict[str, Array] | None = None  # the last step, until the slate after it is known

    @property
    def parts(self) -> Mapping[str, Any]:
        return {"q": self._q, "choice": self._choice, "scaler": self._scaler}

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Array, Extras]:
        summary = self._features.summary(obs, state)
        user, documents = self._state(obs, summary), self._features.documents(obs)
        weight, gain, _ = self._assess(self._q, user, documents)
        scores = document_scores(weight, self.checked(gain), self._select(weight, gain, self._slate_size))
        slates, probabilities = self.exploration.get_action(scores)
        return slates, {"state": summary, "user": user, "documents": documents, "probabilities": probabilities}

    def observe(self, step: Transitions, extras: Extras) -> None:
        fields = self._fields(step._asdict(), extras["user"], extras["documents"], extras["state"])
        self._store_pending(fields["shown"])
        self._scaler.add(extras["user"])
        self._pending = fields | {"done": step.done}
        super().observe(step, extras)

    def learn_on_batch(self, batch: Mapping[str, Any]) -> dict[str, float]:
        """Takes the Q-learning target. `batch` may add `state`, the memory that was passed in with `obs`."""
        obs, summary = batch["obs"], self._features.summary(batch["obs"], batch.get("state"))
        rows = self._fields(batch, self._state(obs, summary), self._features.documents(obs), summary)
        return self.learn_on_rows(rows | {"discount": rows["discount"] * self.settings.discount_factor})

    def end_episodes(self) -> None:
        self._store_pending(None)
        super().end_episodes()

    def learn_on_rows(self, batch: Mapping[str, Array]) -> dict[str, float]:
        weight, gain, no_click = self._assess(self._target, batch["next_state"], batch["next_documents"])
        after = no_click + slate_value(weight, gain, self._select(weight, gain, self._slate_size))
        state, shown, clicked = self._scaler(batch["state"]), batch["shown"], batch["clicked"]

        # Each row's outcomes are a click on each slot, then no click.
        output = self._q(state)
        target = batch["reward"] + batch["discount"] * after
        loss, gradient = q_loss(_with_no_click(_products(output, shown)) + output[:, -1:], clicked, target)
        self._q.backward(np.concatenate([_pull_back(gradient, shown), gradient.sum(1, keepdims=True)], 1))
        self._q_optimizer.step()

        choice_loss, gradient = cross_entropy(_with_no_click(_products(self._choice(state), shown)), clicked)
        self._choice.backward(_pull_back(gradient, shown))
        self._choice_optimizer.step()
        self.updates += 1
        self.update_targets(self.updates)
        return {"loss": loss, "choice_loss": choice_loss}

    def _fields(self, step: Mapping[str, Any], state: Array, documents: Array, summary: Array) -> dict[str, Array]:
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

    def _assess(self, q: Network, state: Array, documents: Array) -> tuple[Array, Array, Array]:
        """Each document's odds of a click and its gain [B, n], and the value of no click [B]."""
        state = self._scaler(state)
        output, log_odds = q(state), _products(self._choice(state), documents)
        return np.exp(log_odds.clip(-30, 30), dtype=np.float64), _products(output, documents), output[:, -1]

    def _store_pending(self, next_shown: Array | None) -> None:
        if self._pending is None:
            return
        fields, self._pending = self._pending, None
        if self.settings.target == "sarsa":
            # No slate follows the end of an episode, so a time limit bootstraps from the best one.
            weight, gain, _ = self._assess(self._q, fields["next_state"], documents := fields["next_documents"])
            best = documents[np.arange(len(gain))[:, None], self._select(weight, gain, self._slate_size)]
            taken = best if next_shown is None else np.where(fields["done"][:, None, None], best, next_shown)
            fields["next_documents"] = taken
        self.replay.ring.add(fields, fields["done"])


def _products(output: Array, documents: Array) -> Array:
    """output: [B, width + 1 or more], a vector and its bias; documents: [B, n, width]. Returns [B, n]."""
    width = documents.shape[2]
    return np.einsum("bnw,bw->bn", documents, output[:, :width]) + output[:, width, None]


def _with_no_click(by_slot: Array) -> Array:
    return np.concatenate([by_slot, np.zeros((len(by_slot), 1), by_slot.dtype)], 1)


def _pull_back(by_outcome: Array, shown: Array) -> Array:
    """From the gradient of the outcomes [B, slots + 1] to that of the vector and its bias [B, width + 1]."""
    by_slot = by_outcome[:, :-1]
    return np.concatenate([np.einsum("bk,bkw->bw", by_slot, shown), by_slot.sum(1, keepdims=True)], 1)
