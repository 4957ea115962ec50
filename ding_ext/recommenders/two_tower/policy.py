"""Two towers (Yi et al. 2019): the items with the highest expected reward, from embeddings of users and items."""

import copy
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.settings import Positive, Search, Settings
from ding_ext.core.spaces import SlateSpace, action_mask
from ding_ext.core.trees import Tree, batch_size, tree_map
from ding_ext.policies.base import Extras, PolicySettings, Weights, check_weights
from ding_ext.policies.parts.strategy import wrong_actions
from ding_ext.recommenders.base import CataloguePolicy
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.observations import slate_parts
from ding_ext.recommenders.serving.ranker import Ranker, Rows, Vectors
from ding_ext.recommenders.serving.recommender import Recommender
from ding_ext.recommenders.two_tower.fitting import LEARNING_RATE, Fit, Impressions, load_weights, weights_of
from ding_ext.recommenders.two_tower.networks import ResponseModel, Shape
from ding_ext.recommenders.two_tower.passes import Passes


class TwoTowerLearnSettings(Settings):
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 1024  # slates in an update
    learning_rate: Annotated[Positive, Search("log:0.05..1")] = LEARNING_RATE  # of Adagrad


class TwoTowerSettings(PolicySettings):
    embedding_size: Annotated[int, Field(ge=4, le=512), Search("16,32,64")] = 32  # of a user's and an item's vector
    learn: TwoTowerLearnSettings = TwoTowerLearnSettings()

    def model_post_init(self, context: Any) -> None:
        if self.cuda:
            raise ValueError("two_tower runs on the CPU, so set cuda=False")


class ExpectedReward(Ranker):
    """The chance of a click times what it earns. Where all clicks earn the same, the log odds alone give the order."""

    def __init__(self, model: ResponseModel) -> None:
        super().__init__()
        self.model, self._by_clicks = model, bool(model.reward_spread == 0 and model.reward_mean > 0)

    def users(self, rows: Rows, history: Tensor | None = None) -> Vectors:
        return (self.model.user(*rows),) if self._by_clicks else (self.model.user(*rows), self.model.paying_user(*rows))

    def items(self, rows: Rows) -> Vectors:
        return (self.model.item(*rows),) if self._by_clicks else (self.model.item(*rows), self.model.paying_item(*rows))

    def choose(self, users: Vectors, items: Vectors, count: int) -> Tensor:
        return self.scores(*(user @ item.T for user, item in zip(users, items, strict=True))).topk(count, 1).indices

    def scores(self, log_odds: Tensor, standard_reward: Tensor | None = None) -> Tensor:
        if standard_reward is None:
            return log_odds
        model = self.model
        chance = (log_odds + float(model.base_log_odds[0] + model.by_slot[0])).sigmoid()
        return chance * (standard_reward * float(model.reward_spread) + float(model.reward_mean))


class TwoTowerPolicy(CataloguePolicy):
    """It maximises the reward of each step, and does not plan for later ones. It learns from logs only."""

    settings_class = TwoTowerSettings
    saved = ("_fit", "updates", "env_steps", "_losses")

    def __init__(self, task: Task, settings: TwoTowerSettings, seed: int) -> None:
        if not isinstance(task.action_space, SlateSpace):
            raise wrong_actions("two_tower", "slates as actions", task.action_space)
        self.task, self.settings, self._seed = task, settings, seed
        self._user, self._item, _ = slate_parts(task.observation_space, needed_by="policy.type=two_tower")
        shapes = Shape.of(self._user), Shape.of(self._item), task.action_space.slate_size
        self._fit = Fit(*shapes, settings.embedding_size, settings.learn.learning_rate, seed)
        self.updates, self.env_steps, self._losses = 0, 0, dict[str, float]()

    @torch.no_grad()
    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[np.ndarray, Extras]:
        """`obs["doc"]` may hold any number of candidates."""
        ranker, rows, documents = self.ranker(), batch_size(obs), list(obs["doc"].values())
        joined = tree_map(lambda *leaves: np.stack(leaves, 1), *documents)
        users = ranker.users(Rows.of(self._user, obs["user"], rows))
        items = ranker.items(Rows.of(self._item, joined, rows * len(documents)))
        pairs = zip(users, items, strict=True)
        scores = ranker.scores(
            *((user[:, None] * item.unflatten(0, (rows, -1))).sum(2) for user, item in pairs)
        ).numpy()
        if (offered := action_mask(obs)) is not None:
            scores = np.where(offered, scores, -np.inf)
        slates = np.argsort(-scores, 1, kind="stable")[:, : len(obs["response"])]
        return slates, {"probabilities": (slates[..., None] == np.arange(len(documents))).astype(np.float64)}

    def ranker(self) -> ExpectedReward:
        return ExpectedReward(self._fit.best)

    def learn_from(self, log: Log) -> None:
        self._passes = Passes(self._fit, Impressions.of(log), self.settings.learn.batch_size, self._seed)

    def update(self) -> None:
        while self.updates * self.settings.learn.batch_size < self.env_steps:
            self._losses |= self._passes.update(self.updates)
            self.updates += 1

    def observe(self, step: Transitions, extras: Extras) -> None:
        raise ConfigError("policy.type=two_tower learns from a log: add --data FILE. On a simulator, use slateq.")

    def metrics(self) -> dict[str, float]:
        return dict(self._losses)

    def for_evaluation(self, seed: int) -> Self:
        return copy.copy(self)

    def get_weights(self) -> Weights:
        return {name: array.copy() for name, array in weights_of(self._fit.best).items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        check_weights(weights, weights_of(self._fit.best))
        load_weights(self._fit.best, weights)
        if not self.updates:
            self._fit.start_from_best()
        self.recommender = self.recommender and Recommender(self.recommender.record, self.ranker())

    def widened(self, weights: Mapping[str, np.ndarray], earlier: Task) -> Weights:
        widened = dict(weights)
        for name, own in weights_of(self._fit.best).items():
            if ".tables." in name and name in weights and own.shape[1:] == weights[name].shape[1:]:
                widened[name] = weights[name].take(np.arange(len(own)), 0, mode="clip")
        return widened
