"""SlateQ (Ie et al. 2019): a slate's value is its items' values, weighted by a learned choice model."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from gym import spaces
from torch import Tensor
from torch.nn import functional

from ding_ext.core.errors import ConfigError, Notice
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Count, Positive
from ding_ext.core.spaces import SlateSpace, action_mask, has_action_mask
from ding_ext.core.trees import Tree
from ding_ext.policies.base import Extras
from ding_ext.policies.inputs import to_tensor
from ding_ext.policies.learner import Batch, Rows, finite
from ding_ext.policies.losses import cross_entropy, pick, squared_error, td_target
from ding_ext.policies.networks import MLP, Architecture, Network
from ding_ext.policies.off_policy import OffPolicyLearner, OffPolicySettings
from ding_ext.recommenders.slateq.features import RewardSize, SlateFeatures, Standardizer
from ding_ext.recommenders.slateq.networks import TwoTowers, scores
from ding_ext.recommenders.slateq.selection import SELECTIONS, document_scores, slate_value, without_absent
from ding_ext.replay import check_memory

Array = np.ndarray
_EPISODES_BEFORE_WARNING = 100


class SlateQSettings(OffPolicySettings):
    target: Literal["q_learning", "sarsa"] = "q_learning"  # bootstraps from the best slate, or from the next one shown
    slate_selection: Literal["exact", "greedy", "top_k"] = "exact"  # how the best slate is found
    history: bool = True  # add a summary of the episode's responses to the user's features
    click_history: bool = False  # add the clicked documents to that summary, for effects that no response shows
    reward_scale: Positive = 1.0  # multiplies every reward, inside the learner only
    standardize_rewards: bool = False  # first divide them by their root mean square, which a long horizon leaves steady
    document_hidden_size_list: tuple[Count, ...] = ()  # layers that read each document. With none, scores are linear
    standardize_documents: bool = False  # centre the documents' features, and scale the large ones down

    def model_post_init(self, context: Any) -> None:
        if self.click_history and not self.history:
            raise ValueError("click_history adds to history, so history=False needs click_history=False")


class SlateQPolicy(OffPolicyLearner):
    """Two networks read the user's state, and each gives a vector to multiply with a document's features.

    One product is the document's gain in value over "no click", and the other its log odds of a click. So the cost is
    linear in the candidates. An observation's `action_mask`, if it has one, says which of them are on offer.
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
        features = SlateFeatures(task.observation_space, settings.model.rescale_inputs, settings.click_history)
        self._features = features
        self._select, self._slate_size = SELECTIONS[settings.slate_selection], task.action_space.slate_size
        state_size, width = features.user_size + settings.history * features.summary_size, features.document_size
        # SARSA's target needs only the next slate, where Q-learning's needs every candidate.
        after = self._slate_size if settings.target == "sarsa" else task.action_space.num_candidates
        batch_size, widest = settings.learn.batch_size, width + max(settings.document_hidden_size_list, default=0)
        check_memory(batch_size * after * widest * 4, "A batch", f"policy.learn.batch_size={batch_size}")
        layout: dict[str, Any] = {
            "state": ((state_size,), np.float32),
            "shown": ((self._slate_size, width), np.float32),
            "clicked": ((), np.int64),
            "next_state": ((state_size,), np.float32),
            "next_documents": ((after, width), np.float32),
        }
        if has_action_mask(task.observation_space) and settings.target == "q_learning":
            layout["next_offered"] = (after,), np.bool_
        self.replay = self.new_replay(layout)
        # Beside the vector, both give its bias, and the first the value of no click.
        self._q, self._choice = self._new_scorer("q", state_size, 2), self._new_scorer("choice", state_size, 1)
        self._target = self.new_target(self._q)
        self._scaler = self.weight_holders["scaler"] = Standardizer(state_size)
        self._document_scaler = self._reward_size = None
        if settings.standardize_rewards:
            self._reward_size = self.weight_holders["reward_size"] = RewardSize(1)
        if settings.standardize_documents:
            self._document_scaler = self.weight_holders["document_scaler"] = Standardizer(width)
        self._q_optimizer, self._choice_optimizer = self.new_optimizer(self._q), self.new_optimizer(self._choice)
        self._pending: dict[str, Array] | None = None  # the last step, until the slate after it is known
        self._cut_episodes: int | None = 0 if settings.discount_factor == 1 else None  # None: no cause for a warning

    @classmethod
    def accepts(cls, space: spaces.Space) -> bool:
        return isinstance(space, SlateSpace)

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Array, Extras]:
        summary, offered = self._features.summary(obs, state), action_mask(obs)
        user, documents = self._state(obs, summary), self._features.documents(obs)
        weight, gain, _ = self._assess(self._q, user, documents, offered)
        values = document_scores(weight, gain, self._select(weight, gain, self._slate_size))
        slates, probabilities = self.exploration.get_action(values, offered)
        memory = self._features.memory(summary, _of_slates(documents, slates))
        return slates, {"state": memory, "user": user, "documents": documents, "probabilities": probabilities}

    def observe(self, step: Transitions, extras: Extras) -> None:
        summary = extras["state"][:, : self._features.summary_size]
        columns = self._replay_columns(step._asdict(), extras["user"], extras["documents"], summary)
        self._store_pending(columns["shown"])
        self._scaler.add(extras["user"])
        if self._document_scaler is not None:
            self._document_scaler.add(np.concatenate(extras["documents"].swapaxes(0, 1)))
        if self._reward_size is not None:
            self._reward_size.add(step.reward[:, None])
        self._pending = columns | {"done": step.done}
        self._watch_for_endless_episodes(step)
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
        offered = _array(batch["next_offered"]) != 0 if "next_offered" in batch else None
        weight, gain, no_click = self._assess(self._target, batch["next_state"], batch["next_documents"], offered)
        after = no_click + slate_value(weight, gain, self._select(weight, gain, self._slate_size))
        reward = batch["reward"] if self._reward_size is None else batch["reward"] / self._reward_size.value
        target = td_target(reward, batch["discount"], to_tensor(after, self.device))
        inputs, clicked = self._standardized(batch["state"], batch["shown"]), batch["clicked"]

        # Each row's outcomes are a click on each slot, then no click.
        gains, base = scores(self._q, *inputs)
        values = _with_no_click(gains) + base[:, None]
        loss = self._q_optimizer.minimize(squared_error(pick(values, clicked), target))

        log_odds = _with_no_click(scores(self._choice, *inputs)[0])
        choice_loss = self._choice_optimizer.minimize(cross_entropy(log_odds, clicked))
        self.update_targets(self.updates)
        return {"loss": loss, "choice_loss": choice_loss}

    def _new_scorer(self, name: str, state_size: int, more_outputs: int) -> Network:
        width, layers = self._features.document_size, self.settings.document_hidden_size_list
        if not layers:
            return self.new_network(name, width + more_outputs, inputs=state_size, encoder=None)
        user = self.new_mlp(self.spawn(name), width + layers[-1] + more_outputs, inputs=state_size, encoder=None)
        shape = Architecture(width, layers, layers[-1], activation=self.settings.model.activation)
        return self.add_network(name, TwoTowers(user, MLP(shape, self.spawn(f"{name} of documents"))))

    def _replay_columns(
        self, step: Mapping[str, Any], state: Array, documents: Array, summary: Array
    ) -> dict[str, Array]:
        next_obs, offered = step["next_obs"], action_mask(step["next_obs"])
        shown = _of_slates(documents, step["action"])
        next_summary = self._features.summary(next_obs, self._features.memory(summary, shown))
        return {
            "state": state,
            "shown": shown,
            "clicked": self._features.clicked_slot(next_obs),
            "next_state": self._state(next_obs, next_summary),
            "next_documents": self._features.documents(next_obs),
            "reward": np.ravel(step["reward"]) * np.float32(self.settings.reward_scale),
            "discount": np.ravel(step["discount"]),
            **({} if offered is None else {"next_offered": offered}),
        }

    def _state(self, obs: Tree, summary: Array) -> Array:
        user = self._features.user(obs)
        return np.concatenate([user, summary], 1) if self.settings.history else user

    def _standardized(self, state: Array | Tensor, documents: Array | Tensor) -> tuple[Tensor, Tensor]:
        if self._document_scaler is not None:
            documents = self._document_scaler(_array(documents))
        return to_tensor(self._scaler(_array(state)), self.device), to_tensor(documents, self.device)

    @torch.no_grad()
    def _assess(
        self, q: Network, state: Array | Tensor, documents: Array | Tensor, offered: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Each document's odds of a click and its gain [B, n], and the value of no click [B]."""
        inputs = self._standardized(state, documents)
        gain, no_click = map(finite, scores(q, *inputs))
        weight = np.exp(finite(scores(self._choice, *inputs)[0]).clip(-30, 30), dtype=np.float64)
        return *without_absent(weight, gain, offered), no_click

    def _store_pending(self, next_shown: Array | None) -> None:
        if self._pending is None:
            return
        columns, self._pending = self._pending, None
        if self.settings.target == "sarsa":
            # No slate follows the end of an episode, so a time limit bootstraps from the best one.
            documents, offered = columns["next_documents"], columns.pop("next_offered", None)
            weight, gain, _ = self._assess(self._q, columns["next_state"], documents, offered)
            best = _of_slates(documents, self._select(weight, gain, self._slate_size))
            taken = best if next_shown is None else np.where(columns["done"][:, None, None], best, next_shown)
            columns["next_documents"] = taken
        self.replay.ring.add(columns, columns["done"])

    def _watch_for_endless_episodes(self, step: Transitions) -> None:
        if self._cut_episodes is None:
            return
        self._cut_episodes += int(step.done.sum())
        if (step.discount < 1).any():
            self._cut_episodes = None
        elif self._cut_episodes >= _EPISODES_BEFORE_WARNING:
            warnings.warn(
                f"All {self._cut_episodes} episodes so far were cut by a time limit, and policy.discount_factor is 1. "
                "If this task never ends, its values grow without bound. Set a discount below 1, or policy.type=auto.",
                Notice,
                stacklevel=2,
            )
            self._cut_episodes = None


def _of_slates(documents: Array, slates: Array) -> Array:
    return documents[np.arange(len(slates))[:, None], slates]


def _array(values: Array | Tensor) -> Array:
    return values.cpu().numpy() if isinstance(values, Tensor) else values


def _with_no_click(by_slot: Tensor) -> Tensor:
    return functional.pad(by_slot, (0, 1))
