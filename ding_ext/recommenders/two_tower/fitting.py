"""Fitting a ResponseModel to logged slates."""

import copy
import math
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ding_ext.core.errors import RunError
from ding_ext.core.state import Stateful
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.serving.ranker import Rows
from ding_ext.recommenders.two_tower.networks import MANY_CATEGORIES, ResponseModel, Shape

LEARNING_RATE = 0.4
_SHARED_RATE = 0.1  # times the learning rate, for the weights that every row moves
_DROPOUT = 0.05  # the share of categories that are hidden, so that the code for an unseen one is trained too
_KEPT = 0.25  # what is left of a rare category's progress when a new pass begins


class Impressions(NamedTuple):
    """S slates of K items."""

    users: Rows  # [S]
    items: Rows  # any number
    shown: np.ndarray  # [S, K]: indices into `items`
    clicked: np.ndarray  # [S, K] bool
    reward: np.ndarray  # [S, K], and 0 without a click
    exclusive: bool  # whether a slate's items compete for one click
    weight: np.ndarray  # [S, K], as in Log

    @classmethod
    def of(cls, log: Log) -> Self:
        users = Rows.of(log.schema.parts["user"].space, log.user, len(log.reward))
        items = Rows.of(log.schema.parts["item"].space, log.items, len(log.item_id))
        weight = np.ones_like(log.slot_reward) if log.weight is None else log.weight
        return cls(users, items, log.shown, log.earned, log.slot_reward, log.is_exclusive, weight)

    def at(self, steps: np.ndarray) -> "Impressions":
        by_step = {name: getattr(self, name)[steps] for name in ("shown", "clicked", "reward", "weight")}
        return self._replace(users=self.users.at(steps), **by_step)


def modelled(log: Log) -> tuple[Impressions, tuple[Shape, Shape]]:
    """For a model of any learner's log. It reads an item as the catalogue has it, with its id."""
    slates = Impressions.of(log)
    user, item = (Shape.of(log.schema.parts[part].space) for part in ("user", "item"))
    user, item = (Shape([size + 1 for size in shape.sizes], shape.numbers) for shape in (user, item))
    if log.offers_catalogue and all(each.column != log.id_column for each in log.schema.parts["item"].features):
        codes = torch.cat([slates.items.codes, torch.from_numpy(log.item_id)[:, None]], 1)
        slates = slates._replace(items=Rows(codes, slates.items.numbers))
        item = Shape([*item.sizes, len(log.ids) + 1], item.numbers)
    return slates._replace(shown=log.first_item[:, None] + log.slate), (user, item)


class Adagrad(Stateful):
    """Duchi et al. 2011. A step touches only the embeddings of its batch, so its cost is the same for any catalogue.

    The loss is a sum over the batch and the squares start at 1, so a category moves as far as its few rows warrant.
    """

    saved = ("squares",)

    def __init__(self, module: nn.Module, learning_rate: float) -> None:
        self._parameters, self._rate = dict(module.named_parameters()), learning_rate
        # One sum for each row, which halves the memory of an embedding.
        self.squares = {name: np.ones(len(parameter), np.float32) for name, parameter in self._parameters.items()}

    @torch.no_grad()
    def minimize(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, list(self._parameters.values()), allow_unused=True)
        for (name, parameter), gradient in zip(self._parameters.items(), gradients, strict=True):
            if gradient is None or not gradient.numel():
                continue
            squares = torch.from_numpy(self.squares[name])
            if gradient.is_sparse:
                rows, places = map(torch.from_numpy, np.unique(gradient._indices()[0], return_inverse=True))
                gradient = torch.zeros(len(rows), parameter.shape[1]).index_add_(0, places, gradient._values())
                squares.index_add_(0, rows, gradient.square().sum(1))
                parameter.index_add_(0, rows, gradient * (-self._rate * squares[rows, None].rsqrt()))
            else:
                gradient = gradient.reshape(len(parameter), -1)
                squares += gradient.square().sum(1)
                parameter.view_as(gradient).addcdiv_(
                    gradient, squares[:, None].sqrt(), value=-self._rate * _SHARED_RATE
                )


class Fit(Stateful):
    """A model in training, and `best`: its weights when they predicted the validation slates best."""

    saved = ("_optimizer", "_rng", "_best_loss", "_priors")

    def __init__(self, user: Shape, item: Shape, slots: int, width: int, learning_rate: float, seed: int) -> None:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed % 2**63)
            self.model = ResponseModel(user, item, slots, width)
        self.best, self._best_loss = copy.deepcopy(self.model).requires_grad_(False), math.inf
        self._optimizer, self._rng = Adagrad(self.model, learning_rate), np.random.default_rng(seed)
        self._last_codes = [torch.tensor(shape.sizes, dtype=torch.int64) - 1 for shape in (user, item)]
        self._priors, self._is_new = self._large_tables(), True

    def start_from_best(self) -> None:
        """Goes on from weights that were put into `best`."""
        self.model.load_state_dict(self.best.state_dict())
        self._priors, self._is_new = self._large_tables(), False

    def calibrate(self, sample: Impressions) -> None:
        """Starts a new model at the sample's mean clicks and rewards, and scales its numbers."""
        model, item_numbers = self.model, sample.items.numbers[sample.shown.ravel()]
        if model.reward_spread == 0 and len(rewards := sample.reward[sample.clicked].astype(np.float64)):
            model.reward_mean.fill_(rewards.mean())
            model.reward_spread.fill_(rewards.std())
        if not self._is_new:
            return
        for tower in model.user, model.paying_user:
            tower.calibrate(sample.users.numbers)
        for tower in model.item, model.paying_item:
            tower.calibrate(item_numbers)
        misses = ~sample.clicked.any(1, keepdims=True) if sample.exclusive else ~sample.clicked
        model.base_log_odds[:] = torch.from_numpy(np.log((sample.clicked.sum(0) + 0.5) / (misses.sum(0) + 0.5)))

    def forget(self) -> None:
        """Moves the large tables back towards their start, before another pass.

        An embedding with few rows has memorised their clicks. If it met them again, the shared weights would learn to
        trust it far too much. This way they go on improving, pass after pass.
        """
        for name, prior in self._priors.items():
            self.model.get_parameter(name).data.lerp_(torch.from_numpy(prior), 1 - _KEPT)
            self._optimizer.squares[name][:] = 1 + _KEPT * (self._optimizer.squares[name] - 1)

    def step(self, batch: Impressions) -> float:
        """Returns the mean loss of a slate."""
        users, items = map(self._hide_some, (batch.users, batch.items.at(batch.shown.ravel())), self._last_codes)
        loss = _loss(self.model, users, items, batch)
        if not loss.isfinite():
            raise RunError("The loss is not finite. Lower policy.learn.learning_rate.")
        self._optimizer.minimize(loss)
        return loss.item() / len(batch.shown)

    def validate(self, slates: Impressions) -> float:
        loss = mean_loss(self.model, slates)
        if loss < self._best_loss:
            self._best_loss = loss
            self.best.load_state_dict(self.model.state_dict())
        return loss

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"model": weights_of(self.model), "best": weights_of(self.best)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        load_weights(self.model, state["model"])
        load_weights(self.best, state["best"])

    def _large_tables(self) -> dict[str, np.ndarray]:
        tables = ((name, array) for name, array in weights_of(self.model).items() if ".tables." in name)
        return {name: array.copy() for name, array in tables if len(array) > MANY_CATEGORIES}

    def _hide_some(self, rows: Rows, unseen: Tensor) -> Rows:
        hidden = torch.from_numpy(self._rng.random(rows.codes.shape) < _DROPOUT)
        return Rows(torch.where(hidden, unseen, rows.codes), rows.numbers)


@torch.no_grad()
def mean_loss(model: ResponseModel, slates: Impressions) -> float:
    return _loss(model, slates.users, slates.items.at(slates.shown.ravel()), slates).item() / len(slates.shown)


@torch.no_grad()
def expected_rewards(model: ResponseModel, slates: Impressions) -> np.ndarray:
    """[S, K]: what each shown item is expected to earn."""
    items, (steps, slots) = slates.items.at(slates.shown.ravel()), slates.shown.shape
    log_odds = model.log_odds(slates.users, items)
    chances = _with_no_click(log_odds).softmax(1)[:, :-1] if slates.exclusive else log_odds.sigmoid()
    reward = model.reward_mean
    if model.reward_spread > 0:
        standard = model.standard_reward(slates.users.at(np.repeat(np.arange(steps), slots)), items)
        reward = reward + model.reward_spread * standard.view(steps, slots)
    return (chances * reward).numpy()


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Any) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def _loss(model: ResponseModel, users: Rows, items: Rows, slates: Impressions) -> Tensor:
    """The negative log likelihood of the clicks, and of their rewards as normal, summed over the slates."""
    log_odds, clicked = model.log_odds(users, items), torch.from_numpy(slates.clicked).float()
    weight = torch.from_numpy(slates.weight)
    if slates.exclusive:
        loss = weight[:, -1] @ (_with_no_click(log_odds).logsumexp(1) - (clicked * log_odds).sum(1))
    else:
        loss = (weight * (functional.softplus(log_odds) - clicked * log_odds)).sum()
    if model.reward_spread > 0 and len(paid := np.flatnonzero(slates.clicked)):
        target = (torch.from_numpy(slates.reward.ravel()[paid]) - model.reward_mean) / model.reward_spread
        predicted = model.standard_reward(users.at(paid // log_odds.shape[1]), items.at(paid))
        loss = loss + weight.ravel()[paid] @ (predicted - target).square() / 2
    return loss


def _with_no_click(log_odds: Tensor) -> Tensor:
    return functional.pad(log_odds, (0, 1))
