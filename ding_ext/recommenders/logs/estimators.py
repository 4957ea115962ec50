"""A policy's value from a log: the mean reward of a step, and the mean return of a session.

A step is a state, then an outcome (which item was clicked), then a result (the reward and the next state). A click
model gives any slate's expected outcome, and least squares gives the result of an outcome. Weighted residuals correct
both, which makes the estimates doubly robust. With linear values, fitted Q evaluation (Le et al. 2019) has its fixed
point in closed form. So every estimate is a function of sums over steps, and a jackknife over sessions is cheap.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.trees import take
from ding_ext.recommenders.logs.choices import Chooser
from ding_ext.recommenders.logs.clicks import fit_clicks
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.schema import CLICK
from ding_ext.recommenders.logs.states import encoding, least_squares, states
from ding_ext.recommenders.logs.weights import answer, coverage_warnings, slate_weights, slot_weights

MIN_SESSIONS = 10
_GROUPS = 30  # of sessions, for the jackknife
Sums = dict[str, np.ndarray]


class Estimate(NamedTuple):
    value: float
    low: float  # with `high`, a 95% interval
    high: float
    standard_error: float


class Estimates(NamedTuple):
    by_name: dict[str, Estimate]
    warnings: list[str]


class Estimator:
    """Fits once what does not depend on the policy."""

    def __init__(self, log: Log, seed: int = 0) -> None:
        if len(log.lengths) < MIN_SESSIONS:
            raise ConfigError(f"An estimate needs {MIN_SESSIONS} sessions or more, and has {len(log.lengths)}.")
        self._log, self._seed = log, seed
        self._encode_items = encoding(log.schema.parts["item"].space, log.items)
        clicks, shown = log.response[CLICK] != 0, self._documents(log.slate, np.s_[:])
        clicked = np.where(clicks.any(1), clicks.argmax(1), clicks.shape[1])
        self._attention = (clicks.sum(0) + 1) / (clicks.sum(0) + 1).mean()  # each slot's share of the clicks
        self._outcome = self._outcome_of(shown, clicked[:, None] == np.arange(clicks.shape[1]))

        # Each half of the sessions gets the model of the other half, so that residuals are honest.
        group = np.random.default_rng(seed).permutation(len(log.lengths))[log.session] % _GROUPS
        width = shown.shape[2]
        self._groups = [np.flatnonzero(group == index) for index in range(group.max() + 1)]
        self._state = states(log, self._outcome[:, :-width], self._outcome[:, -width:], group % 2 == 0)
        self._models = [fit_clicks(self._state, shown, clicked, group % 2 != half, seed) for half in (0, 1)]
        self._logged = self._expected(log.slate)

    def estimate(self, choose: Chooser, poll: Callable[[], None] = lambda: None) -> Estimates:
        log, answers = self._log, answer(self._log, choose, self._seed, poll)
        expected = self._expected(answers.slate)
        weights, by_slot = {"model": _balancing_weights(self._logged, expected)}, None
        if log.propensity is not None:
            by_slot = slot_weights(answers, log.propensity, log.is_conditional)
            weights["propensity"] = slate_weights(by_slot)
        groups = [self._sums(steps, expected, weights) for steps in self._groups]
        return Estimates(_jackknife(_solve, groups), coverage_warnings(log, answers, by_slot))

    def _documents(self, slate: np.ndarray, steps: np.ndarray | slice) -> np.ndarray:
        items = self._log.first_item[steps, None] + slate[steps]
        return self._encode_items(take(self._log.items, items.ravel())).reshape(*items.shape, -1)

    def _outcome_of(self, shown: np.ndarray, click: np.ndarray) -> np.ndarray:
        """Whether there was a click, the clicked item, and all the shown. click: [B, slots], 0 or 1 or a chance."""
        clicked, exposure = np.einsum("bk,bkw->bw", click, shown), np.einsum("k,bkw->bw", self._attention, shown)
        return np.c_[click.sum(1), clicked, exposure].astype(np.float32)

    def _expected(self, slate: np.ndarray) -> np.ndarray:
        expected = np.empty_like(self._outcome)
        for index, steps in enumerate(self._groups):
            shown = self._documents(slate, steps)
            expected[steps] = self._outcome_of(shown, self._models[index % 2].chances(self._state[steps], shown))
        return expected

    def _sums(self, steps: np.ndarray, expected: np.ndarray, weights: Sums) -> Sums:
        log, state = self._log, self._state[steps].astype(np.float64)
        goes_on = ~log.is_last[steps]
        result = np.c_[log.reward[steps], self._state[steps + goes_on] * goes_on[:, None]].astype(np.float64)
        happened = np.c_[state, self._outcome[steps]]
        sums = {
            "happened, happened": happened.T @ happened,
            "happened, result": happened.T @ result,
            "state, expected": state.T @ np.c_[state, expected[steps]],
            "first states": state[log.elapsed[steps] == 0].sum(0),
        }
        for kind, weight in weights.items():
            sums[f"{kind}, result"] = weight[steps] @ result
            sums[f"{kind}, logged"] = weight[steps] @ np.c_[state, self._logged[steps]]
        return sums


def _solve(sums: Sums) -> dict[str, float]:
    """The estimates. A state's first feature is 1, so the first row of a sum over states is the plain sum."""
    steps, size = sums["state, expected"][0, 0], len(sums["first states"])
    model = least_squares(sums["happened, happened"], sums["happened, result"])
    by_state, squares = sums["state, expected"] @ model, sums["happened, happened"][:size, :size]

    def corrected(kind: str) -> np.ndarray:
        """[state, 1 + state]: each state feature times the policy's reward and next state, summed over the steps."""
        residual = sums[f"{kind}, result"] - sums[f"{kind}, logged"] @ model
        return by_state + np.outer(squares[0], residual / steps)

    best = corrected("propensity" if "propensity, result" in sums else "model")
    found = {"step_reward": best[0, 0] / steps, "direct": corrected("model")[0, 0] / steps}
    if "propensity, result" in sums:
        reward, weight = sums["propensity, result"][0], sums["propensity, logged"][0]
        found |= {"inverse_propensity": reward / steps, "self_normalized": reward / weight if weight else 0.0}
        found["doubly_robust"] = found["step_reward"]
    values = least_squares(squares - best[:, 1:], best[:, 0])  # value = reward + next value, on average
    first_value = sums["first states"] @ values / sums["first states"][0]
    return found | {"return": first_value, "fitted_q": first_value}


def _jackknife(solve: Callable[[Sums], dict[str, float]], groups: list[Sums]) -> dict[str, Estimate]:
    """Leaves out one group of sessions at a time."""
    from scipy.special import stdtrit  # slow to import

    total = {name: np.sum([group[name] for group in groups], 0) for name in groups[0]}
    without = [solve({name: total[name] - group[name] for name in total}) for group in groups]
    estimates, quantile = {}, stdtrit(len(groups) - 1, 0.975)
    for name, value in solve(total).items():
        error = np.std([found[name] for found in without]) * np.sqrt(len(groups) - 1)
        estimates[name] = Estimate(*map(float, (value, value - quantile * error, value + quantile * error, error)))
    return estimates


def _balancing_weights(logged: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """[S]: the smallest weights under which the log's expected outcomes average the policy's."""
    features = np.c_[np.ones(len(logged)), logged]
    return features @ least_squares(features.T @ features, np.r_[len(logged), expected.sum(0, dtype=np.float64)])
