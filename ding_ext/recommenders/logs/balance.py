"""Weights that make a log look as if its items had been shown for no reason that the learner cannot see.

A logging policy may have known more of a user than the log's columns say. An item that it kept for eager users then
seems better than it is. Its propensities undo that, at the price of noise, so they are used only as far as they help.
"""

import dataclasses
from typing import Any

import numpy as np

from ding_ext.core.randomness import spawn
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.two_tower.fitting import Impressions, mean_loss, modelled
from ding_ext.recommenders.two_tower.networks import MANY_CATEGORIES, Shape
from ding_ext.recommenders.two_tower.passes import quick_model

_SAMPLED_ROWS, _FEWEST_STEPS, _ROWS_IN_A_GROUP = 50_000, 50, 10
_RAREST = 100  # times its group's usual row, so that one stray row cannot outweigh thousands
_CHANCE_GAIN = 20  # a split of the rows must explain so many times the variance of one, or it may be noise
_LEAST_WORTH = 1 / 30  # the share of its effective sample size that a log keeps


def balanced(log: Log) -> Log:
    """With its `weight`, unless equal weights predict better."""
    if log.propensity is None:
        return log
    rarity = 1 / (log.propensity * (log.candidates[:, None] - np.arange(log.slates.slate_size)))
    if _follows_the_item(log, rarity):
        return log
    slates, shapes = modelled(log)
    sample = spawn(0, "balance").permutation(len(rarity))[: _SAMPLED_ROWS // rarity.shape[1]]
    weights = np.stack([_unexplained(slates, shapes[0], slot, each, sample) for slot, each in enumerate(rarity.T)], 1)
    weights = weights.cumprod(1) if log.is_conditional else weights
    weighted = slates._replace(weight=np.stack([*map(_tempered, weights.T)], 1, dtype=np.float32))
    # Importance-weighted validation (Sugiyama et al. 2007).
    tested, fitted = np.split(sample, [len(sample) // 4])
    with_weights, without = (quick_model(each.at(fitted), shapes, seed=0) for each in (weighted, slates))
    helps = mean_loss(with_weights, weighted.at(tested)) < mean_loss(without, weighted.at(tested))
    return dataclasses.replace(log, weight=weighted.weight) if helps else log


def _follows_the_item(log: Log, rarity: np.ndarray) -> bool:
    """As in a uniform log, or one that shows items by their popularity. Or there are too few steps to tell."""
    items, of_item = log.item_id[log.shown], np.zeros(len(log.ids))
    of_item[items] = rarity
    return len(rarity) < _FEWEST_STEPS or np.allclose(rarity, of_item[items], rtol=0.05)


def _unexplained(slates: Impressions, user: Shape, slot: int, rarity: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """[S]: `rarity` beside that of rows with like features. It is 1 where the features say why the item was shown."""
    from sklearn.tree import DecisionTreeRegressor  # slow to import

    shown = slates.shown[:, slot]
    # A learner knows too little of one person among many to allow for what the logging policy knew.
    broad = slates.users.codes.numpy()[:, np.array(user.sizes) <= MANY_CATEGORIES]
    columns: Any = [broad, slates.users.numbers, *slates.items.at(shown), np.bincount(shown)[shown, None]]
    features, target = np.concatenate(columns, 1, dtype=np.float32), np.log(rarity[sample])
    pruning = _CHANCE_GAIN * target.var() / len(sample)
    tree = DecisionTreeRegressor(min_samples_leaf=_ROWS_IN_A_GROUP, ccp_alpha=pruning, random_state=0)
    group = np.unique(tree.fit(features[sample], target).apply(features), return_inverse=True)[1]
    rarity = rarity.clip(max=_RAREST * np.exp(tree.predict(features)))
    return rarity * (np.bincount(group, rarity) / np.bincount(group, rarity**2))[group]


def _tempered(weights: np.ndarray) -> np.ndarray:
    """Evened out until they are worth enough, and scaled so that their sum is their effective sample size."""
    while (scale := weights.sum() / np.square(weights).sum()) * weights.mean() < _LEAST_WORTH:
        weights = weights**0.9
    return weights * scale
