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

    Episodes are played in rounds of one per env. Taking the first ones to end would favour the short ones.
    """
    policy, count = policy.for_evaluation(derive_seed(seed, "policy")), envs.task.num_envs
    figures: dict[str, list[float]] = {"return": [], "episode_length": []}
    for played in range(0, episodes, count):
        checked_reset(envs, derive_seed(seed, "envs", played))
        playing, returns, memory = np.arange(count) < episodes - played, np.zeros(count), None
        for length in range(1, max_steps + 1):
            poll()
            actions, extras = policy.compute_actions(envs.obs, memory)
            step = checked_step(envs, actions)
            memory = clear_rows(extras.get("state"), step.done)
            returns += step.reward
            if (ended := step.done & playing).any():
                for name, values in {"return": returns, **step.episode}.items():
                    figures.setdefault(name, []).extend(values[ended].tolist())
                figures["episode_length"] += [length] * int(ended.sum())
                playing &= ~ended
                if not playing.any():
                    break
        figures["return"].extend(returns[playing])  # cut at max_steps
        figures["episode_length"] += [max_steps] * int(playing.sum())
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
