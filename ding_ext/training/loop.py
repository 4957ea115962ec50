"""The one training loop."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from ding_ext.core.protocols import VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.core.trees import Tree, clear_rows
from ding_ext.policies import Policy
from ding_ext.training.stepping import checked_reset, checked_step


class Trainer(Protocol):
    """What a Supervisor drives: the array loop, or one of DI-engine's pipelines."""

    env_steps: int

    @property
    def policy(self) -> Policy: ...

    def start(self, saved: dict[str, Any] | None) -> None:
        """Gets ready for the first step, or for the step after a `snapshot`."""

    def run(self, proceed: Callable[[], bool], folder: Path) -> None:
        """Trains for as long as `proceed`, asked between steps, says so. Any files of its own go below `folder`."""

    def evaluation_due(self, since: dict[str, Any], every: int) -> bool:
        """`since` is the latest line of the metrics."""

    def snapshot(self, envs_intact: bool) -> dict[str, Any] | None:
        """All that `start` needs to go on from here."""

    def close(self) -> None: ...


class Loop:
    def __init__(self, envs: VectorEnv, policy: Policy, seed: int) -> None:
        self.envs, self.policy, self._seed = envs, policy, seed
        self.env_steps = 0
        self._memory: Tree = None

    def run(self, proceed: Callable[[], bool], folder: Path) -> None:
        envs, policy = self.envs, self.policy
        while proceed():
            actions, extras = policy.compute_actions(envs.obs, self._memory)
            step = checked_step(envs, actions)
            self._memory = clear_rows(extras.get("state"), step.done)
            self.env_steps += len(step.done)
            policy.observe(step, extras)
            policy.update()

    def start(self, saved: dict[str, Any] | None) -> None:
        self.env_steps = 0 if saved is None else saved["env_steps"]
        checked_reset(self.envs, derive_seed(self._seed, "training envs", self.env_steps))
        if saved is None:
            return
        self.policy.load_state_dict(saved["policy"])
        if saved["envs"]:
            self.envs.load_state_dict(saved["envs"])
            self._memory = saved["memory"]
        else:
            self.policy.end_episodes()

    def evaluation_due(self, since: dict[str, Any], every: int) -> bool:
        return self.env_steps // every > since["env_steps"] // every

    def snapshot(self, envs_intact: bool) -> dict[str, Any]:
        return {
            "env_steps": self.env_steps,
            "policy": self.policy.state_dict(),
            "envs": self.envs.state_dict() if envs_intact else {},
            "memory": self._memory,
        }

    def close(self) -> None:
        self.envs.close()
