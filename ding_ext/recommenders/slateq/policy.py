"""SlateQ (Ie et al. 2019): a slate's value is its items' values, weighted by a learned choice model."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ding_ext.core.errors import RunError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.randomness import spawn
from ding_ext.core.spaces import ACTION_MASK, SlateSpace, action_mask, has_action_mask
from ding_ext.core.trees import Tree, tree_map
from ding_ext.exploration import Needs
from ding_ext.policies.base import Extras, Weights
from ding_ext.policies.losses import cross_entropy, pick, squared_error, td_target
from ding_ext.policies.networks import MLP, Architecture, Network
from ding_ext.policies.parts.inputs import check_batch, finite, to_tensor
from ding_ext.policies.parts.networks import Batch, Networks
from ding_ext.policies.parts.normalization import ObservationNormalizer
from ding_ext.policies.parts.replay import ReplaySource
from ding_ext.policies.parts.rewards import RewardTransform
from ding_ext.policies.parts.strategy import for_testing, new_strategy, wrong_actions
from ding_ext.recommenders.base import CataloguePolicy
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.serving.recommender import Recommender
from ding_ext.recommenders.slateq.features import SlateFeatures, clicked_slot
from ding_ext.recommenders.slateq.graphs import GreedySlates, SlateRanker
from ding_ext.recommenders.slateq.logged import Histories, LoggedSlates
from ding_ext.recommenders.slateq.networks import TwoTowers, scores
from ding_ext.recommenders.slateq.selection import SELECTIONS, TIE_BREAK, document_scores, slate_value, without_absent
from ding_ext.recommenders.slateq.settings import SlateQSettings
from ding_ext.recommenders.slateq.widening import widen
from ding_ext.replay import check_memory

Array = np.ndarray
_EPISODES_BEFORE_REFUSAL = 100
_SCALED_STEPS = 10_000  # of a log, from which the inputs' scales are taken


class SlateQPolicy(CataloguePolicy):
    """Two networks read the user's state, and each gives a vector to multiply with a document's features.

    One product is the document's gain in value over "no click", and the other its log odds of a click. So the cost is
    linear in the candidates. An observation's `action_mask`, if it has one, says which of them are on offer.
    """

    settings_class = SlateQSettings
    saved = ("networks", "source", "rewards", "exploration", "env_steps", "_pending")

    def __init__(self, task: Task, settings: SlateQSettings, seed: int) -> None:
        if not isinstance(task.action_space, SlateSpace):
            raise wrong_actions("slateq", "slates as actions", task.action_space)
        self.task, self.settings, self.env_steps, self._seed = task, settings, 0, seed
        self.exploration = new_strategy("slateq", Needs.VALUES, task.action_space, task, settings, seed)
        self.networks = networks = Networks(settings, seed)
        self._features = features = SlateFeatures(task.observation_space, settings)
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
        sizes: Any = ("returns",) if settings.normalize_rewards else ()
        sizes += ("rewards",) if settings.standardize_rewards else ()
        self.rewards = RewardTransform(task.num_envs, settings.discount_factor, 0.0, settings.reward_scale, sizes)
        options = dict(rng=spawn(seed, "replay"), rewards=self.rewards)
        self.source: Any = ReplaySource(settings, task.num_envs, self.exploration, layout, **options)
        # Beside the vector, both give its bias, and the first the value of no click.
        self._q = self._new_scorer("q", state_size, 2, seed)
        self._choice = self._new_scorer("choice", state_size, 1, seed)
        self._target = networks.target(self._q)
        self._q_optimizer, self._choice_optimizer = networks.optimizer(self._q), networks.optimizer(self._choice)
        # Sums over an episode have no bounds to scale by.
        self._scaler = networks.weights["scaler"] = ObservationNormalizer(np.arange(state_size), state_size, None, 1.0)
        self._document_scaler = None
        if settings.standardize_documents:
            self._document_scaler = ObservationNormalizer(np.arange(width), width, None, 1.0)
            networks.weights["document_scaler"] = self._document_scaler
        networks.weights |= self.rewards.statistics
        networks.check_use("slateq", {})
        self._pending: dict[str, Array] | None = None  # the last step, until the slate after it is known
        self._cut_episodes: int | None = 0 if settings.discount_factor == 1 else None  # None: values are bounded

    @property
    def updates(self) -> int:  # type: ignore[override]
        return self.networks.updates

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Array, Extras]:
        summary, offered = self._features.summary(obs, state), action_mask(obs)
        user, documents = self._features.state(obs, summary), self._features.documents(obs)
        weight, gain, _ = self._assess(self._q, user, documents, offered)
        gain = gain - TIE_BREAK * np.arange(gain.shape[1])
        values = document_scores(weight, gain, self._select(weight, gain, self._slate_size))
        slates, probabilities = self.exploration.get_action(values, offered)
        memory = self._features.memory(summary, _of_slates(documents, slates))
        return slates, {"state": memory, "user": user, "documents": documents, "probabilities": probabilities}

    def ranker(self) -> SlateRanker:
        networks, scalers = (self._choice.module, self._q.module), (self._scaler, self._document_scaler)
        return SlateRanker(networks, scalers, self._features, self.settings, self._slate_size)

    def greedy_module(self) -> GreedySlates:
        return GreedySlates(self)

    def plausible(self, obs: Tree) -> Tree:
        """Of made-up observations, for the check of an export. Wild responses would saturate the odds of a click."""
        if (offered := obs.get(ACTION_MASK)) is not None:
            offered[:, : self._slate_size] = 1
        return obs | {"response": tree_map(lambda x: x.clip(-1, 1) if x.dtype.kind == "f" else x, obs["response"])}

    def histories(self, log: Log) -> Callable[[Array], Array]:
        return Histories(log, self._features).before

    def learn_from(self, log: Log) -> None:
        """The log takes the place of replay. Scales that came with an earlier run's weights stay as they are."""
        options = self.settings, self.rewards, self.task, spawn(self._seed, "log")
        self.source = source = LoggedSlates(log, self._features, *options)
        if self._scaler.count == 0:
            steps = source.draw(_SCALED_STEPS)
            self._scaler.add(source.states(steps))
            if self._document_scaler is not None:
                self._document_scaler.add(source.documents(log.shown[steps]).reshape(-1, self._features.document_size))
            self.rewards.calibrate(log.reward, np.bincount(log.session, log.reward))

    def widened(self, weights: Mapping[str, Array], earlier: Task) -> Weights:
        return widen(weights, self._features, SlateFeatures(earlier.observation_space, self.settings), self.settings)

    def observe(self, step: Transitions, extras: Extras) -> None:
        summary = extras["state"][:, : self._features.summary_size]
        columns = self._replay_columns(step._asdict(), extras["user"], extras["documents"], summary)
        self._store_pending(columns["shown"])
        self._scaler.add(extras["user"])
        if self._document_scaler is not None:
            self._document_scaler.add(np.concatenate(extras["documents"].swapaxes(0, 1)))
        self._pending = columns | {"done": step.done}
        self._watch_for_endless_episodes(step)
        self.env_steps += len(step.done)
        self.rewards.observe(step)
        if step.done.any():
            self.exploration.reset(step.done)

    def pace(self, budget_left: float, overdue: bool, deadline: float = math.inf) -> None:
        self.networks.budget_left, self.networks.deadline, self.source.overdue = budget_left, deadline, overdue

    def update(self) -> None:
        if batches := self.source.batches(self.env_steps):
            self.networks.train(self.gradient_step, map(self._on_device, batches), self.env_steps)

    def learn_on_batch(self, batch: Mapping[str, Any]) -> dict[str, float]:
        """Takes the Q-learning target. `batch` may add `state`, the memory that was passed in with `obs`."""
        obs, summary = batch["obs"], self._features.summary(batch["obs"], batch.get("state"))
        rows = self._replay_columns(batch, self._features.state(obs, summary), self._features.documents(obs), summary)
        rows |= {"reward": self.rewards(rows["reward"]), "discount": rows["discount"] * self.settings.discount_factor}
        check_batch(rows)
        return self.networks.train(self.gradient_step, [self._on_device(rows)], self.env_steps)

    def end_episodes(self) -> None:
        self._store_pending(None)
        self.exploration.reset()
        self.rewards.end_episodes()
        self.source.end_episodes()

    def metrics(self) -> dict[str, float]:
        return self.networks.losses | {"exploration": float(self.exploration.get_control_param())}

    def for_evaluation(self, seed: int, noise: bool = True) -> Self:
        view, params = copy.copy(self), self.exploration.params
        params = params if noise else params.without_evaluation_noise()
        view.exploration = for_testing(params, self.task.action_space, seed)
        return view

    def get_weights(self) -> Weights:
        return self.networks.get_weights()

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        self.networks.set_weights(weights)
        self.recommender = self.recommender and Recommender(self.recommender.record, self.ranker())

    def gradient_step(self, batch: Batch) -> dict[str, float]:
        offered = batch["next_offered"].cpu().numpy() != 0 if "next_offered" in batch else None
        weight, gain, no_click = self._assess(self._target, batch["next_state"], batch["next_documents"], offered)
        after = no_click + slate_value(weight, gain, self._select(weight, gain, self._slate_size))
        target = td_target(batch["reward"], batch["discount"], to_tensor(after, self.networks.device))
        inputs, clicked = self._standardized(batch["state"], batch["shown"]), batch["clicked"]

        # Each row's outcomes are a click on each slot, then no click.
        gains, base = scores(self._q, *inputs)
        values = _with_no_click(gains) + base[:, None]
        loss = self._q_optimizer.minimize(squared_error(pick(values, clicked), target))

        log_odds = _with_no_click(scores(self._choice, *inputs)[0])
        choice_loss = self._choice_optimizer.minimize(cross_entropy(log_odds, clicked))
        self.networks.update_targets(self.updates)
        return {"loss": loss, "choice_loss": choice_loss}

    def _new_scorer(self, name: str, state_size: int, more_outputs: int, seed: int) -> Network:
        width, layers = self._features.document_size, self.settings.document_hidden_size_list
        user = self.networks.mlp(name, width + sum(layers[-1:]) + more_outputs, inputs=state_size)
        if not layers:
            return self.networks.add(name, user)
        shape = Architecture(width, layers, layers[-1], activation=self.settings.model.activation)
        return self.networks.add(name, TwoTowers(user, MLP(shape, spawn(seed, f"{name} of documents"))))

    def _on_device(self, rows: Mapping[str, Array]) -> Batch:
        return {name: to_tensor(array, self.networks.device) for name, array in rows.items()}

    def _replay_columns(
        self, step: Mapping[str, Any], state: Array, documents: Array, summary: Array
    ) -> dict[str, Array]:
        next_obs, offered = step["next_obs"], action_mask(step["next_obs"])
        shown = _of_slates(documents, step["action"])
        next_summary = self._features.summary(next_obs, self._features.memory(summary, shown))
        return {
            "state": state,
            "shown": shown,
            "clicked": clicked_slot(np.stack([slot["click"] for slot in next_obs["response"]], 1)),
            "next_state": self._features.state(next_obs, next_summary),
            "next_documents": self._features.documents(next_obs),
            "reward": np.ravel(step["reward"]),
            "discount": np.ravel(step["discount"]),
            **({} if offered is None else {"next_offered": offered}),
        }

    def _standardized(self, state: Array | Tensor, documents: Array | Tensor) -> tuple[Tensor, Tensor]:
        state, documents = (to_tensor(array, self.networks.device).float() for array in (state, documents))
        return self._scaler(state), documents if self._document_scaler is None else self._document_scaler(documents)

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
        self.source.add(
            Transitions(None, None, columns["reward"], None, columns["discount"], columns["done"], {}), columns
        )

    def _watch_for_endless_episodes(self, step: Transitions) -> None:
        if self._cut_episodes is None:
            return
        self._cut_episodes += int(step.done.sum())
        if (step.discount < 1).any():
            self._cut_episodes = None
        elif self._cut_episodes >= _EPISODES_BEFORE_REFUSAL:
            raise RunError(
                f"All {self._cut_episodes} episodes so far were cut by a time limit, and policy.discount_factor is 1, "
                "so values would grow without bound. Set a discount below 1."
            )


def _of_slates(documents: Array, slates: Array) -> Array:
    return documents[np.arange(len(slates))[:, None], slates]


def _with_no_click(by_slot: Tensor) -> Tensor:
    return functional.pad(by_slot, (0, 1))
