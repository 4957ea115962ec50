"""The mean reward of a policy's step, from another policy's log: doubly robust (Dudík et al. 2011).

A model gives any slate's expected reward, and the log's weighted errors correct it. Every estimate is then a mean over
steps, and its interval treats a user, or else a session, as one draw.
"""

import functools
import math
from typing import Any

import numpy as np

from ding_ext.core.randomness import derive_seed, spawn
from ding_ext.core.statistics import Estimate, mean_margins, verdict_of
from ding_ext.recommenders.logs.answers import Poll, at_random
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.weights import Unsupported, Weights, importance_weights
from ding_ext.recommenders.two_tower.fitting import Impressions, expected_rewards, modelled
from ding_ext.recommenders.two_tower.networks import ResponseModel, Shape
from ding_ext.recommenders.two_tower.passes import quick_model

NAMES = "step_reward", "direct", "inverse_propensity", "self_normalized", "doubly_robust", "logged", "gain"
RETURNS = "return", "fitted_q"
_NO_RETURN = "A policy changes the course of a session, and no interval from the log would hold for its return."
_FEW_DRAWS, _FEW_REWARDS = 10, 5
_ROWS_AT_A_TIME = 50_000


def refused(reason: str) -> dict[str, Estimate]:
    return dict.fromkeys(NAMES + RETURNS, Estimate(None, reason=reason))


class Estimator:
    """Fits its model once, when an estimate first needs it, for `seconds` at most. A poor one only widens intervals."""

    def __init__(self, log: Log, seed: int = 0, seconds: float = math.inf) -> None:
        self._log, self._seed, self._seconds, self._models = log, seed, seconds, list[ResponseModel]()
        draws = np.arange(len(log.lengths)) if log.person is None else np.unique(log.person, return_inverse=True)[1]
        self._draw = draws[log.session]  # [S]
        self._half = spawn(seed, "halves").permutation(len(log.lengths))[log.session] % 2

    def estimate(self, slates: np.ndarray | None, poll: Poll = lambda: None) -> dict[str, Estimate]:
        """slates: [S, K], what the policy shows at each step, or None for the uniform policy."""
        log, draws = self._log, len(np.unique(self._draw))
        if draws < _FEW_DRAWS:
            unit = "sessions" if log.person is None else "users"
            return refused(
                f"An estimate needs {_FEW_DRAWS} {unit} that the policy did not learn from, and has {draws}."
            )
        try:
            found = self._off_policy(slates, poll)
        except Unsupported as reason:
            found = refused(str(reason))
        found["logged"] = self._mean(log.reward.astype(np.float64), Weights(np.ones((len(log.reward), 1))))
        if log.lengths.max() == 1 or found["step_reward"].value is None:
            return found | dict.fromkeys(RETURNS, found["step_reward"])
        return found | dict.fromkeys(RETURNS, Estimate(None, reason=_NO_RETURN))

    def verdict(self, slates: np.ndarray | None, gain: Estimate) -> str:
        """What the `gain` at each step shows, unless the policy has the opposite effect on how long users stay."""
        log, verdict = self._log, verdict_of(gain.low, gain.high)
        if verdict == "not_shown" or log.lengths.max() == 1:
            return verdict
        weights, at_stake = importance_weights(log, slates)[0], ~log.is_last * log.reward.mean()
        kept = self._mean(_normalized(weights, at_stake[:, None]) / weights.values.shape[1] - at_stake, weights)
        return verdict if verdict_of(kept.low, kept.high) in (verdict, "not_shown") else "not_shown"

    def _off_policy(self, slates: np.ndarray | None, poll: Poll) -> dict[str, Estimate]:
        log, kinds = self._log, importance_weights(self._log, slates)
        rewarded = log.slot_reward != 0
        agreeing = np.count_nonzero((rewarded & (kinds[0].values > 0)).any(1))
        if kinds[0].worth * rewarded.any(1).mean() < _FEW_REWARDS and agreeing < 2 * _FEW_REWARDS:
            raise Unsupported(f"Rewards are too rare: {agreeing} of the steps that agree with the policy earned one.")
        self._fit_models(poll)
        reward, logged = log.slot_reward.astype(np.float64), self._expected(log.slate)
        direct = self._expected(at_random(log, spawn(self._seed, "slates")) if slates is None else slates).sum(1)

        weights, errors = kinds[0], _normalized(kinds[0], reward - logged)
        if kinds[1:] and weights.is_additive:  # whole slates assume nothing, so they can refute the first kind
            gap = self._mean(errors - (other := _normalized(kinds[1], reward - logged)), kinds[1], level=0.997)
            if not gap.low <= 0 <= gap.high:  # type: ignore[operator]
                weights, errors = kinds[1], other
        robust = self._mean(direct + errors, weights)
        model = float(direct.mean())
        plain = {
            "inverse_propensity": self._mean((weights.values * reward).sum(1), weights),
            "self_normalized": self._mean(_normalized(weights, reward), weights),
        }
        if weights.is_additive:  # without the model, they miss how a slate's items affect each other
            plain = {name: _reaching(estimate, robust) for name, estimate in plain.items()}
        found = {"step_reward": robust, "direct": _reaching(Estimate(model, model, model), robust), **plain}
        return found | {"doubly_robust": robust, "gain": self._mean(direct + errors - reward.sum(1), weights)}

    def _mean(self, terms: np.ndarray, weights: Weights, level: float = 0.95) -> Estimate:
        """terms: [S]."""
        value, reward = float(terms.mean()), self._log.reward
        by_draw = np.bincount(self._draw, terms - value)
        margins = mean_margins(by_draw * len(by_draw) / len(terms), level)
        # The rule of three: an outcome that is absent from n steps may still have a chance of 3 / n.
        typical = np.abs(reward[reward != 0]).mean() if reward.any() else 1.0
        margins = np.hypot(margins, 3 * typical / weights.worth)
        # Choices that the log never shows may earn anything that the others do.
        below, above = margins + weights.unshown * (max(reward.max(), 0) - min(reward.min(), 0))
        return Estimate(value, value - float(below), value + float(above))

    @functools.cached_property
    def _impressions(self) -> tuple[Impressions, tuple[Shape, Shape]]:
        return modelled(self._log)

    def _fit_models(self, poll: Poll) -> None:
        """Each half of the sessions gets a model of the other half, so that its errors are honest."""
        slates, shapes = self._impressions
        for half in range(len(self._models), 2):
            other, seed = slates.at(np.flatnonzero(self._half != half)), derive_seed(self._seed, "reward model", half)
            self._models.append(quick_model(other, shapes, seed, self._seconds / 2, poll))

    def _expected(self, slates: np.ndarray) -> np.ndarray:
        """[S, K]."""
        shown = self._impressions[0]._replace(shown=self._log.first_item[:, None] + slates.clip(0))
        expected = np.empty(slates.shape)
        for half, model in enumerate(self._models):
            own = np.flatnonzero(self._half == half)
            for steps in np.array_split(own, math.ceil(len(own) * slates.shape[1] / _ROWS_AT_A_TIME)):
                expected[steps] = expected_rewards(model, shown.at(steps))
        return expected


def _reaching(biased: Any, robust: Any) -> Estimate:
    """A bias shows only beside the doubly robust estimate, so the interval has to reach as far as that one's."""
    return Estimate(biased.value, min(biased.low, robust.low), max(biased.high, robust.high))


def _normalized(weights: Weights, by_slot: np.ndarray) -> np.ndarray:
    """[S] terms whose mean is the weighted mean of `by_slot`, summed over the slots, and whose spread is its error."""
    scaled = weights.values / weights.values.mean(0)
    mean = (scaled * by_slot).mean(0)
    return (mean + scaled * (by_slot - mean)).sum(1)
