"""Measuring a policy on distinct episodes."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ding_ext.core.protocols import Goal, Transitions, VectorEnv
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.core.trees import clear_rows
from ding_ext.policies import Policy
from ding_ext.training.pacing import work_of
from ding_ext.training.stepping import checked_reset, checked_step

Figures = dict[str, Any]


class Evaluator(Protocol):
    work: int  # all so far, in the units of `work_of`

    def measure(self, policy: Policy, seed: int, poll: Callable[[], None] = ...) -> Figures:
        """`eval_return_mean`, `eval_return_sem`, `episodes`, and any other `eval_*`. `poll` may raise to stop."""

    def close(self) -> None: ...


class EpisodeEvaluator:
    """Episodes are played in rounds of one per env. Taking the first ones to end would favour the short ones."""

    def __init__(self, envs: VectorEnv, episodes: int, max_steps: int, goal: Goal | None = None) -> None:
        """With a `goal`, an episode that reports no success has one if it ends at its goal."""
        self._envs, self._episodes, self._max_steps, self._goal = envs, episodes, max_steps, goal
        self.work = 0

    def measure(self, policy: Policy, seed: int, poll: Callable[[], None] = lambda: None) -> Figures:
        count, rounds = self._envs.task.num_envs, []
        with PrivateGlobals(derive_seed(seed, "globals") % 2**31):
            policy = policy.for_evaluation(derive_seed(seed, "policy"))
            for played in range(0, self._episodes, count):
                checked_reset(self._envs, derive_seed(seed, "envs", played))
                rounds.append(self._play_round(policy, min(count, self._episodes - played), poll))
        episodes: dict[str, np.ndarray] = {}
        for index, figures in enumerate(rounds):
            for name, values in figures.items():
                episodes.setdefault(name, np.full(self._episodes, np.nan))[index * count :][:count] = values
        return _summary(episodes)

    def close(self) -> None:
        self._envs.close()

    def _play_round(self, policy: Policy, episodes: int, poll: Callable[[], None]) -> dict[str, np.ndarray]:
        """Each figure of each episode, and NaN where the episode did not give it."""
        envs, count, memory = self._envs, self._envs.task.num_envs, None
        playing = np.arange(count) < episodes
        figures = {"return": np.zeros(count), "episode_length": np.zeros(count)}
        envs.rest(~playing)
        for _ in range(self._max_steps):
            poll()
            actions, extras = policy.compute_actions(envs.obs, memory)
            step = checked_step(envs, actions)
            memory = clear_rows(extras.get("state"), step.done)
            figures["return"] += step.reward * playing
            figures["episode_length"] += playing
            self.work += work_of(env_steps=np.count_nonzero(playing), decisions=1)
            if (ended := step.done & playing).any():
                for name, values in self._episode_figures(step).items():
                    figures.setdefault(name, np.full(count, np.nan))[ended] = values[ended]
                playing &= ~ended
                if not playing.any():
                    break
                envs.rest(~playing)
        if playing.any():
            figures["cut"] = playing.astype(float)
        return {name: values[:episodes] for name, values in figures.items()}

    def _episode_figures(self, step: Transitions) -> dict[str, np.ndarray]:
        if self._goal is None or "success" in step.episode:
            return step.episode
        return step.episode | {"success": self._goal.is_met(step.next_obs)}


def _summary(episodes: dict[str, np.ndarray]) -> Figures:
    returns = episodes.pop("return")
    summary = {
        "eval_return_mean": float(returns.mean()),
        "eval_return_sem": float(returns.std(ddof=1) / math.sqrt(len(returns))) if len(returns) > 1 else 0.0,
        "episodes": len(returns),
    }
    for name, values in episodes.items():
        given = np.isfinite(values)
        if name in ("success", "is_success"):  # an episode that claims none had none
            summary["eval_success"] = float(values[given].sum() / len(values))
        elif name == "cut":  # at max_steps, and so with only a part of its return
            summary["eval_cut_share"] = float(values[given].sum() / len(values))
        elif given.all():
            summary[f"eval_{name}"] = float(values.mean())
        elif given.any():
            summary[f"eval_{name}_where_given"] = float(values[given].mean())
    return summary
