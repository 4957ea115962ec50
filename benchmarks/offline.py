"""Learning from control logs: python -m benchmarks.offline [learning] [coverage].

Logs and runs are kept in runs/offline, and are not repeated.
"""

import functools

import numpy as np

from benchmarks.problems import PROBLEMS, BatchSimulator, Rule
from benchmarks.tools import ROOT
from ding_ext.core.statistics import mean_interval
from ding_ext.offline import estimation
from ding_ext.offline.log import ControlLog

RUNS = ROOT / "runs" / "offline"


@functools.cache
def best_rule(name: str) -> Rule:
    return max(PROBLEMS[name].rules(), key=PROBLEMS[name].value)


def noisy_log(name: str, share: float, episodes: int, seed: int) -> ControlLog:
    """Of the problem's best rule, with that share of random actions."""
    envs, rng, steps = BatchSimulator(name, episodes), np.random.default_rng([seed, 1]), []
    obs, playing = envs.reset(seed=seed)[0], np.ones(episodes, bool)
    while playing.any():
        action = np.where(
            rng.random(episodes) < share, rng.choice(envs.problem.actions, episodes), best_rule(name)(obs)
        )
        after, reward, ended, *_ = envs.step(action)
        steps.append((playing, obs, after, np.float32(action[:, None]), np.float32(reward), ended))
        obs, playing = after, playing & ~ended
    kept, *columns = (np.stack(each, 1) for each in zip(*steps, strict=True))
    names = [f"obs_{index}" for index in range(obs.shape[1])]
    return ControlLog(kept.sum(1), *(column[kept] for column in columns), names, ["action"])


def coverage(name: str, logs: int, episodes: int) -> tuple[int, float, float, float]:
    """How many logs gave an estimate of the best rule, and how often the intervals of `return`, `gain` and the log's
    own return held the truth.
    """
    problem, rule, holds = PROBLEMS[name], best_rule(name), []
    truth, logged = problem.value(rule), noisy_log(name, 0.3, 50_000, logs).returns.mean()

    def pair(obs: np.ndarray, action: np.ndarray) -> np.ndarray:
        return np.c_[obs, action, action[:, None] == problem.actions]

    for seed in range(logs):
        log = noisy_log(name, 0.3, episodes, seed)
        pairs = pair(log.obs, log.action[:, 0]), pair(log.obs, rule(log.obs)), pair(log.next_obs, rule(log.next_obs))
        found = estimation.estimate(log, estimation.Pairs(*pairs), seed)
        if found["gain"].value is not None:
            checks = (found["return"], truth), (found["gain"], truth - logged), (mean_interval(log.returns), logged)
            holds.append([each.low <= value <= each.high for each, value in checks])
    return len(holds), *np.mean(holds or [[np.nan] * 3], 0)
