"""Valuing a policy on the sessions of a log that it did not learn from."""

import math
import time
from typing import Any

import numpy as np

from ding_ext.core.randomness import spawn
from ding_ext.evaluation.allowance import ONE_EVALUATION, Allowance
from ding_ext.evaluation.episodes import Metrics
from ding_ext.evaluation.evaluator import Evaluator
from ding_ext.policies import Policy, RandomPolicy
from ding_ext.recommenders.base import CataloguePolicy
from ding_ext.recommenders.logs.answers import Poll, from_candidates, from_catalogue
from ding_ext.recommenders.logs.choices import Chooser
from ding_ext.recommenders.logs.estimators import Estimator, refused
from ding_ext.recommenders.logs.fingerprints import Fingerprints
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.record import Record

_TRIAL_STEPS = 1000  # on which the cost of a policy's answers is timed
_NONE_HELD_OUT = "No session was held out. Set data.holdout, or run `ding-ext estimate` on a later log."


def unseen(log: Log, learned: Fingerprints | None) -> np.ndarray:
    """[sessions] bool: those with no step among the `learned`."""
    seen = np.zeros(len(log.reward), bool) if learned is None else log.fingerprints.among(learned)
    return np.bincount(log.session, seen) == 0


def ranks_catalogue(log: Log, policy: Policy, catalogue: Record | None) -> bool:
    return log.offers_catalogue and isinstance(policy, CataloguePolicy) and bool(catalogue and catalogue.ids)


def slates_shown(log: Log, policy: Any, catalogue: Any, poll: Poll = lambda: None) -> np.ndarray | None:
    """[S, K], or None for the uniform policy, whose weights are known without the noise of a draw."""
    if isinstance(policy, RandomPolicy):
        return None
    if ranks_catalogue(log, policy, catalogue):
        return from_catalogue(log, policy, catalogue, poll)
    return from_candidates(log, Chooser(policy, policy.task), poll)


class HeldOutEvaluator(Evaluator):
    """With `seconds`, it takes about that long, on as many of the sessions as that allows."""

    closing_share = 0.1  # `seconds` is an upper bound, and the final evaluation repeats none

    def __init__(self, log: Log, sessions: np.ndarray, record: Record, seed: int, seconds: float = math.inf) -> None:
        self._whole, self._sessions, self._record, self._seed, self._seconds = log, sessions, record, seed, seconds
        self._part: tuple[Log, Estimator] | None = None
        self._latest: tuple[Policy, int, Metrics] | None = None

    def measure(self, policy: Policy, seed: int, allowance: Allowance = ONE_EVALUATION) -> Metrics:
        found = self.conclude(policy, seed, allowance)
        return {name: value for name, value in found.items() if not isinstance(value, str)}

    def prefers(self, earlier: Policy, last: Policy, seed: int, allowance: Allowance) -> bool:
        """Never: sessions that had picked the weights would flatter them, and a step's reward is not the return."""
        return False

    def conclude(self, policy: Policy, seed: int, allowance: Allowance) -> Metrics:
        if self._latest is None or self._latest[:2] != (policy, policy.updates):
            self._latest = policy, policy.updates, self._metrics(policy.for_evaluation(seed), allowance.poll)
        return dict(self._latest[2])

    def report(self, policy: Policy, seed: int) -> Metrics:
        return self.conclude(policy, seed, ONE_EVALUATION)

    def _metrics(self, policy: Policy, poll: Poll) -> Metrics:
        found, sessions, verdict = refused(_NONE_HELD_OUT), 0, "not_shown"
        if self._sessions.any():
            self._part = log, estimator = self._part or self._affordable(policy)
            slates = slates_shown(log, policy, self._record, poll)
            found, sessions = estimator.estimate(slates, poll), len(log.lengths)
            verdict = estimator.verdict(slates, found["gain"])
            self.work += len(log.reward)
        metrics: Metrics = {"episodes": sessions, "estimated": True, "verdict": verdict}
        for name, key in ("return", "eval_return"), ("step_reward", "eval_step_reward"), ("gain", "gain"):
            value, low, high, _ = found[name]
            metrics |= {key + "_mean" if name == "return" else key: value, f"{key}_low": low, f"{key}_high": high}
        _, low, high, _ = found["return"]
        metrics["eval_return_sem"] = None if low is None or high is None else (high - low) / (2 * 1.96)
        metrics["logged_step_reward"] = found["logged"].value
        return metrics | ({"reason": reason} if (reason := found["step_reward"].reason) else {})

    def _affordable(self, policy: Policy) -> tuple[Log, Estimator]:
        log = self._whole.of_sessions(self._sessions)
        if math.isfinite(self._seconds):
            draws = spawn(self._seed, "affordable sessions").random(len(log.lengths))
            trial = log.of_sessions(draws <= max(_TRIAL_STEPS / len(log.reward), draws.min()))
            began = time.perf_counter()
            slates_shown(trial, policy, self._record)
            whole_cost = (time.perf_counter() - began) * len(log.reward) / len(trial.reward)
            log = log.of_sessions(draws <= max(self._seconds / 2 / whole_cost, _TRIAL_STEPS / len(log.reward)))
        return log, Estimator(log, self._seed, self._seconds / 2)
