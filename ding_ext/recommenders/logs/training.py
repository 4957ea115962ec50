"""Training on a log: the policy draws batches from it, and no env is stepped."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import PrivateGlobals, derive_seed, spawn
from ding_ext.core.trees import leaves
from ding_ext.recommenders.logs.log import Log


class LogTrainer:
    """A Trainer whose `env_steps` are logged steps that were drawn, `task.num_envs` at a time.

    Our recommenders take the whole log with `learn_from`. Any other policy gets batches through `learn_on_batch`.
    """

    def __init__(self, log: Log, policy: Any, task: Task, seed: int) -> None:
        self.policy, self.env_steps, self._log, self._task, self._seed = policy, 0, log, task, seed
        self._globals = PrivateGlobals(derive_seed(seed, "globals") % 2**31)
        self._draws_itself = hasattr(policy, "learn_from")
        if self._draws_itself:
            policy.learn_from(log)
        digest = hashlib.sha256()
        for array in leaves((log.lengths, log.user, log.items, log.candidates, log.slate, log.response, log.reward)):
            digest.update(array.tobytes())
        self._digest = digest.hexdigest()

    def start(self, saved: dict[str, Any] | None) -> None:
        if saved is None:
            return
        if saved["envs"]["digest"] != self._digest:
            raise ConfigError("The log has changed since this run began. Start a new run, with init_from=RUN_DIR.")
        self.env_steps = saved["env_steps"]
        self.policy.load_state_dict(saved["policy"])
        self._globals.load_state_dict(saved["globals"])

    def run(self, proceed: Callable[[], bool], folder: Path) -> None:
        with self._globals:
            while proceed():
                self.env_steps += self._task.num_envs
                if self._draws_itself:
                    self.policy.env_steps = self.env_steps
                    self.policy.update()
                else:
                    self.policy.learn_on_batch(self._batch())

    def evaluation_due(self, since: dict[str, Any], every: int) -> bool:
        return self.env_steps // every > since["env_steps"] // every

    def take_figures(self) -> dict[str, float]:
        return {}

    def snapshot(self, envs_intact: bool) -> dict[str, Any]:
        state = {"env_steps": self.env_steps, "policy": self.policy.state_dict(), "envs": {"digest": self._digest}}
        return state | {"globals": self._globals.state_dict()}

    def close(self) -> None:
        pass

    def _batch(self) -> dict[str, Any]:
        log = self._log
        steps = spawn(self._seed, f"batch {self.env_steps}").integers(len(log.reward), size=self._task.num_envs)
        step = {"obs": log.before(steps), "action": log.slate[steps], "reward": log.reward[steps]}
        return step | {"next_obs": log.after(steps), "discount": log.goes_on(self._task)[steps].astype(np.float32)}
