"""How much each logged slate says about another policy's, and whether the log can speak for that policy at all."""

from typing import NamedTuple

import numpy as np

from ding_ext.recommenders.logs.answers import ABSENT
from ding_ext.recommenders.logs.log import Log

_FEW_STEPS = 30  # a log that is worth fewer of the policy's own gives no interval that holds
_PLENTY_OF_STEPS = 1000  # with as many, an estimate is better off noisy than resting on an assumption
_MOST_UNSHOWN = 0.1  # beyond this share of the policy's choices, bounds would say next to nothing
_ROUNDING = 0.02  # of propensities


class Unsupported(Exception):
    """The reason why a log supports no estimate."""


class Weights(NamedTuple):
    """Importance weights, which average 1 if the log could have shown all that the policy shows."""

    values: np.ndarray  # [S, 1] for whole slates, or [S, K] for each slot
    is_additive: bool = False  # unbiased only for what is a sum of one term for each slot
    unshown: float = 0.0  # the share of the policy's choices that the log may never show

    @property
    def worth(self) -> float:
        """The effective sample size: so many steps of the policy's own would say as much."""
        squares = np.square(self.values).sum(0)
        return float((self.values.sum(0).clip(0) ** 2 / np.where(squares > 0, squares, 1)).min())


def importance_weights(log: Log, slates: np.ndarray | None) -> list[Weights]:
    """The kinds that the log supports, the best first. slates: the policy's, [S, K], or None for the uniform policy."""
    if log.propensity is None:
        raise Unsupported(
            "The log has no propensities, so the effect of an item cannot be told from the reasons for showing it. "
            "Name their column with data.columns.propensity, or set data.propensity=uniform for a random log."
        )
    unshown = 0.0 if slates is None else _share_unshown(log, slates)
    if unshown > _MOST_UNSHOWN:
        raise Unsupported(f"At {unshown:.0%} of its steps the policy shows an item that the log never showed.")
    supported, reasons = [], []
    for weights in _kinds(log, log.propensity, slates):
        try:
            supported.append(_checked(weights._replace(unshown=unshown)))
        except Unsupported as reason:
            reasons.append(reason)
    if not supported:
        raise reasons[-1]
    return sorted(supported, key=lambda weights: -min(weights.worth, _PLENTY_OF_STEPS))


def pseudo_inverse(logged: np.ndarray, slates: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """[S]: the weight of a ranking that was drawn uniformly, without repeats (Swaminathan et al. 2017).

    It is unbiased for a reward that is a sum of one term for each slot's item. Its variance grows with slots times
    candidates, where that of a whole slate's weight grows with the number of slates.
    """
    slots, in_place = logged.shape[1], (logged == slates).sum(1)
    shared = sum((logged == slates[:, slot, None]).sum(1) for slot in range(slots))
    spare = np.maximum(candidates - slots, 1)
    partial = 1 + (candidates - 1) * (in_place - (slots - shared) / spare)
    return np.where(candidates > slots, partial, (candidates - 1) * (in_place - 1) + 1)


def _kinds(log: Log, propensity: np.ndarray, slates: np.ndarray | None) -> list[Weights]:
    """From the one that assumes least."""
    slots, candidates = propensity.shape[1], log.candidates
    if log.offers_catalogue and np.ptp(propensity[:, 0]) == 0:  # a uniform log need not have shown every item
        candidates = np.maximum(candidates, round((1 - _ROUNDING) / propensity[0, 0]))
    uniform = 1 / (candidates[:, None] - np.arange(slots))
    if any(np.allclose(propensity, form, rtol=_ROUNDING, atol=0) for form in (uniform, uniform[:, :1])):
        propensity = uniform
    elif slots > 1 and not log.is_conditional:
        if log.is_exclusive:
            raise Unsupported(
                "The items of a slate compete for one click, which marginal propensities cannot account for. Log "
                "each item's chance given the positions before it."
            )
        return [Weights((uniform[:, :1] if slates is None else log.slate == slates) / propensity)]
    to_uniform = (uniform / propensity).prod(1, keepdims=True)
    if slates is None:
        return [Weights(to_uniform)]
    whole = Weights(((log.slate == slates) / propensity).prod(1, keepdims=True))
    if slots == 1:
        return [whole]
    return [whole, Weights(to_uniform * pseudo_inverse(log.slate, slates, candidates)[:, None], is_additive=True)]


def _share_unshown(log: Log, slates: np.ndarray) -> float:
    shown = np.bincount(log.item_id[log.shown].ravel(), minlength=len(log.ids)) > 0
    return float(((slates == ABSENT) | ~shown[log.item_id[log.first_item[:, None] + slates]]).any(1).mean())


def _checked(weights: Weights) -> Weights:
    """Weights that average less than 1 betray choices that the logging policy never makes, at least for some users."""
    values = weights.values
    if weights.worth < _FEW_STEPS:
        raise Unsupported(
            f"The log agrees too seldom with the policy: it is worth {weights.worth:.0f} steps of the policy's own, "
            f"and an estimate needs {_FEW_STEPS}. Use a longer log, or one that explores the policy's items."
        )
    mean, error = values.mean(0), values.std(0) / np.sqrt(len(values))
    if (mean - 4 * error > 1 + 2 * _ROUNDING).any():
        raise Unsupported(
            f"The importance weights average {mean.max():.2f}, and true propensities give 1. Check their column, and "
            "data.propensity."
        )
    lacking = np.where(1 - mean > 2 * error + 1e-6, 1 - mean, 0)
    if ((lacking > _MOST_UNSHOWN) & (lacking > 3.5 * error)).any():
        raise Unsupported(
            f"The log shows only about {mean.min():.0%} of what the policy would show to its users, or else its "
            "propensities are too large."
        )
    return weights._replace(unshown=max(weights.unshown, float(lacking.max())))
