"""Training on a log: the policy draws batches from it, and no env is stepped."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.core.trees import Tree, leaves
from ding_ext.policies import Policy
from ding_ext.training.loop import Trainer


class LogTrainer(Trainer):
    """Its `env_steps` are logged steps that were drawn."""

    def __init__(self, policy: Policy, learn: Callable[[int], int], content: Tree, seed: int) -> None:
        """`learn` gets the steps so far, draws some more, and returns how many. A resume needs the same `content`."""
        self.policy, self.env_steps, self._learn = policy, 0, learn
        self._globals = PrivateGlobals(derive_seed(seed, "globals") % 2**31)
        digest = hashlib.sha256()
        for array in leaves(content):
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
                self.env_steps += self._learn(self.env_steps)

    def snapshot(self, envs_intact: bool) -> dict[str, Any]:
        state = {"env_steps": self.env_steps, "policy": self.policy.state_dict(), "envs": {"digest": self._digest}}
        return state | {"globals": self._globals.state_dict()}
