"""Playing whole episodes with a fixed policy, and what they say."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ding_ext.core.protocols import Goal, Transitions, VectorEnv
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.core.statistics import mean_interval
from ding_ext.core.trees import clear_rows
from ding_ext.envs.stepping import checked_reset, checked_step
from ding_ext.evaluation.allowance import Allowance, work_of
from ding_ext.policies import Policy
from ding_ext.policies.rule import RulePolicy

# A value for each episode, and NaN where it gave none: `return`, `episode_length` and the env's own metrics.
# `cut` says that it did not end, and `late` that a deadline was the cause.
Episodes = dict[str, np.ndarray]
Metrics = dict[str, Any]


class Stage:
    """Envs on which policies play rounds of one episode each. Taking the first ones to end would favour the short."""

    def __init__(self, envs: VectorEnv, goal: Goal | None = None, in_order: bool = False) -> None:
        """With a `goal`, an episode that reports no success has one if it ends at its goal.

        `in_order`, a round plays the episode that the last one's end began, since another reset would skip it.
        """
        self.envs, self._goal, self._in_order, self._begun = envs, goal, in_order, False
        self.work = 0  # all so far, in the units of `work_of`
        self.longest = 0  # of the episodes that have ended

    def play(self, policy: Policy, seed: int, count: int, max_steps: int, allowance: Allowance) -> Episodes:
        """The same seed gives any policy the same random numbers. To meet the deadline, it may play fewer."""
        envs, memory, deadline = self.envs, None, allowance.deadline
        cutoff = max(deadline, allowance.cutoff) if self.longest else deadline
        policy = policy.for_evaluation(derive_seed(seed, "policy"))
        playing, steps_taken = np.arange(envs.task.num_envs) < count, 0
        episodes = {name: np.zeros(len(playing)) for name in ("return", "episode_length", *envs.task.track)}
        if isinstance(policy, RulePolicy):
            policy.playing = playing
        with PrivateGlobals(derive_seed(seed, "globals") % 2**31):
            if self._begun:
                envs.reseed(derive_seed(seed, "envs"))
            else:
                checked_reset(envs, derive_seed(seed, "envs"))
            began = time.perf_counter()
            for elapsed in range(1, max_steps + 1):
                allowance.poll()
                envs.rest(~playing)
                actions, extras = policy.compute_actions(envs.obs, memory)
                step = checked_step(envs, actions)
                memory = clear_rows(extras.get("state"), step.done)
                steps_taken += (active := int(np.count_nonzero(playing)))
                self.work += work_of(env_steps=active, decisions=1)
                self._tally(episodes, step, playing, elapsed)
                if deadline < math.inf and playing.any():
                    now = time.perf_counter()
                    if now > cutoff:
                        break
                    # Once the pace is known. The last ones go, finished or not, so that the choice knows no outcome.
                    if envs.can_rest and now - began > 0.1 * (deadline - began):
                        ahead = self.longest - elapsed if elapsed < self.longest else elapsed / 2
                        affordable = max(int((deadline - now) * steps_taken / (now - began) / ahead), 1)
                        if affordable < np.count_nonzero(playing):
                            count = int(np.flatnonzero(playing)[affordable])
                            playing[count:] = False
                if not playing.any():
                    break
        self._begun = self._in_order and not playing.any()
        unfinished: Episodes = {"cut": playing, "late": playing & (elapsed < max_steps)}
        return {name: values[:count] for name, values in (episodes | unfinished).items()}

    def _tally(self, episodes: Episodes, step: Transitions, playing: np.ndarray, elapsed: int) -> None:
        """Takes the episodes that end out of `playing`."""
        for name, values in {"return": step.reward, "episode_length": 1, **step.tracked}.items():
            episodes[name] += values * playing
        if (ended := step.done & playing).any():
            metrics = step.episode
            if self._goal is not None and "success" not in metrics:
                metrics = metrics | {"success": self._goal.is_met(step.next_obs)}
            for name, values in metrics.items():
                episodes.setdefault(name, np.full(len(playing), np.nan))[ended] = values[ended]
            playing &= ~ended
            self.longest = max(self.longest, elapsed)


def joined(rounds: Sequence[Episodes]) -> Episodes:
    names = dict.fromkeys(name for each in rounds for name in each)
    return {
        name: np.concatenate([each.get(name, np.full(len(each["cut"]), np.nan)) for each in rounds]) for name in names
    }


def returns_of(episodes: Episodes) -> list[float | None]:
    """None for an episode that did not end."""
    return [None if cut else float(value) for value, cut in zip(episodes["return"], episodes["cut"], strict=True)]


def successes(episodes: Episodes) -> np.ndarray:
    """An episode that claims no success had none."""
    return np.nan_to_num(episodes.get("success", episodes.get("is_success", 0 * episodes["return"])))


def summarise(episodes: Episodes, track: Sequence[str] = (), limits: Mapping[str, float] = {}) -> Metrics:
    """If any episode was cut before its end, there is no sum over episodes to give, but only means for a step."""
    returns, lengths, cut = episodes["return"], episodes["episode_length"], episodes["cut"]
    summary: Metrics = {"eval_return_mean": None, "episodes": len(returns)}
    if cut.any():
        summary["eval_cut_share"] = float(cut.mean())
        sums = {"reward": returns} | {key: episodes[key] for key in track}
        summary |= {f"eval_{name}_per_step": float(values.sum() / lengths.sum()) for name, values in sums.items()}
    else:
        summary |= zip(("eval_return_mean", "eval_return_low", "eval_return_high"), mean_interval(returns), strict=True)
        summary["eval_return_sem"] = float(returns.std(ddof=1) / math.sqrt(len(returns))) if len(returns) > 1 else 0.0
    for name, values in episodes.items():
        if name in ("success", "is_success"):
            summary |= _with_interval("eval_success", successes(episodes))
        elif name in ("return", "cut", "late") or cut.any():
            continue
        elif name in track:
            summary |= _with_interval(f"eval_{name}", values)
        elif (given := np.isfinite(values)).any():
            summary[f"eval_{name}" if given.all() else f"eval_{name}_where_given"] = float(values[given].mean())
    if limits:
        summary["limits_met"] = all(summary.get(f"eval_{key}", math.inf) <= bound for key, bound in limits.items())
    return summary


def _with_interval(name: str, values: np.ndarray) -> Metrics:
    return dict(zip((name, f"{name}_low", f"{name}_high"), mean_interval(values), strict=True))
