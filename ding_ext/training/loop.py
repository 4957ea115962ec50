"""The one training loop."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.core.columns import Ranges
from ding_ext.core.protocols import Transitions, VectorEnv
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.core.state import Stateful
from ding_ext.core.trees import Tree, clear_rows
from ding_ext.envs.stepping import checked_reset, checked_step
from ding_ext.policies import Policy
from ding_ext.training.discounting import Discounting


class Trainer(ABC):
    """What gives a policy its batches: the array loop, draws from a log, or one of DI-engine's pipelines."""

    policy: Policy
    env_steps = 0

    @functools.cached_property
    def ranges(self) -> Ranges:
        """Of the observations that the policy has learned from, as far as they were added."""
        return Ranges(self.policy.task.observation_space)

    def start(self, saved: dict[str, Any] | None) -> None:
        """Gets ready for the first step, or for the step after a `snapshot`."""

    @abstractmethod
    def run(self, proceed: Callable[[], bool], folder: Path) -> None:
        """Trains for as long as `proceed`, asked between steps, says so. Any files of its own go below `folder`."""

    def evaluation_due(self, steps: int, since: Mapping[str, Any], every: int) -> bool:
        """`since` is the latest line of the metrics."""
        return steps // every > since["env_steps"] // every

    def take_metrics(self) -> dict[str, float]:
        """Those of the training episodes that have ended since the last call."""
        return {}

    def snapshot(self, envs_intact: bool) -> dict[str, Any] | None:
        """All that `start` needs to go on from here. None if it cannot."""
        return None

    def close(self) -> None:
        """Releases any envs."""


class ReturnTally(Stateful):
    saved = ("running", "_total", "_count")

    def __init__(self, num_envs: int) -> None:
        self.running, self._total, self._count = np.zeros(num_envs), 0.0, 0

    def add(self, step: Transitions) -> None:
        self.running += step.reward
        if step.done.any():
            returns = step.episode.get("return", self.running)[step.done & step.live]
            known = np.isfinite(returns)
            self._total, self._count = self._total + float(returns[known].sum()), self._count + int(known.sum())
            self.running[step.done] = 0

    def take(self) -> dict[str, float]:
        metrics = {"train_return_mean": self._total / self._count} if self._count else {}
        self._total, self._count = 0.0, 0
        return metrics


class Loop(Trainer):
    def __init__(
        self, envs: VectorEnv, policy: Policy, seed: int, overlap: bool = False, discounting: Discounting | None = None
    ) -> None:
        """With `overlap`, the policy updates while the envs step, and so lags exactly one step behind."""
        self.envs, self.policy, self._seed, self._overlap = envs, policy, seed, overlap
        self._discounting = discounting or Discounting()
        self._memory: Tree = None
        self._returns = ReturnTally(envs.task.num_envs)
        self._globals = PrivateGlobals(derive_seed(seed, "globals") % 2**31)  # for users' modules, such as dropout

    def run(self, proceed: Callable[[], bool], folder: Path) -> None:
        envs, policy = self.envs, self.policy
        with self._globals:
            while proceed():
                if (seed := policy.restart()) is not None:
                    checked_reset(envs, seed)
                    self._returns.running[:] = 0
                actions, extras = policy.compute_actions(envs.obs, self._memory)
                if envs.can_rest and "resting" in extras:
                    envs.rest(extras["resting"])
                    self.env_steps -= int(np.count_nonzero(extras["resting"]))
                if self._overlap:
                    envs.begin_step(actions)
                    policy.update()
                step = checked_step(envs, actions)
                self._memory = clear_rows(extras.get("state"), step.done)
                self.env_steps += len(step.done)
                self._returns.add(step)
                self.ranges.add(step.obs)
                policy.observe(self._discounting(step), extras)
                if not self._overlap:
                    policy.update()

    def start(self, saved: dict[str, Any] | None) -> None:
        self.env_steps = 0 if saved is None else saved["env_steps"]
        checked_reset(self.envs, derive_seed(self._seed, "training envs", self.env_steps))
        if saved is None:
            return
        self.policy.load_state_dict(saved["policy"])
        self._returns.load_state_dict(saved["returns"])
        self._discounting.load_state_dict(saved["discounting"])
        self._globals.load_state_dict(saved["globals"])
        if saved["envs"]:
            self.envs.load_state_dict(saved["envs"])
            self._memory = saved["memory"]
        else:
            self.policy.end_episodes()
            self._returns.running[:] = 0

    def take_metrics(self) -> dict[str, float]:
        return self._returns.take()

    def snapshot(self, envs_intact: bool) -> dict[str, Any]:
        return {
            "env_steps": self.env_steps,
            "policy": self.policy.state_dict(),
            "envs": self.envs.state_dict() if envs_intact else {},
            "memory": self._memory,
            "returns": self._returns.state_dict(),
            "discounting": self._discounting.state_dict(),
            "globals": self._globals.state_dict(),
        }

    def close(self) -> None:
        self.envs.close()
