"""Measuring a policy on distinct episodes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ding_ext.core.protocols import VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.core.trees import clear_rows
from ding_ext.policies import Policy
from ding_ext.training.stepping import checked_reset, checked_step


def evaluate_policy(
    policy: Policy, envs: VectorEnv, episodes: int, seed: int, max_steps: int, poll: Callable[[], None] = lambda: None
) -> dict[str, Any]:
    """The mean return, its standard error, and the mean of each of the env's own figures. `poll` may raise to stop.

    Each env owes a fixed share of the episodes. Taking the first ones to end would favour the short ones.
    """
    policy, count = policy.for_evaluation(derive_seed(seed, "policy")), envs.task.num_envs
    owed = episodes // count + (np.arange(count) < episodes % count)
    figures: dict[str, list[float]] = {"return": [], "episode_length": []}
    rounds = 0
    while owed.any():
        checked_reset(envs, derive_seed(seed, "envs", rounds))
        rounds, memory = rounds + 1, None
        lengths, returns = np.zeros(count, np.int64), np.zeros(count)
        while owed.any():
            poll()
            actions, extras = policy.compute_actions(envs.obs, memory)
            step = checked_step(envs, actions)
            memory = clear_rows(extras.get("state"), step.done)
            lengths += owed > 0
            returns += step.reward
            if step.done.any():
                counted = step.done & (owed > 0)
                for name, values in {"return": returns, **step.episode, "episode_length": lengths}.items():
                    figures.setdefault(name, []).extend(values[counted])
                owed -= counted
                lengths[step.done] = returns[step.done] = 0
            if lengths.max() >= max_steps:
                cut = lengths >= max_steps
                figures["return"].extend(returns[cut])
                figures["episode_length"].extend(lengths[cut])
                owed -= cut
                break  # envs restart only all together
    return _summary(figures)


def _summary(figures: dict[str, list[float]]) -> dict[str, Any]:
    returns = np.array(figures.pop("return"), np.float64)
    known = {name: [value for value in values if math.isfinite(value)] for name, values in figures.items()}
    return {
        "eval_return_mean": float(returns.mean()),
        "eval_return_sem": float(returns.std(ddof=1) / math.sqrt(len(returns))) if len(returns) > 1 else 0.0,
        "episodes": len(returns),
        **{f"eval_{name}": float(np.mean(values)) for name, values in known.items() if values},
    }
