"""The settings that the installed RL Zoo ships for a task."""

import importlib.util
from pathlib import Path
from typing import Any

import yaml

# Those that are usually quicker come first, since the best time so far limits the later ones.
ALGORITHMS = "ppo", "sac", "td3", "dqn", "trpo", "a2c", "ars", "tqc", "qrdqn", "ddpg", "crossq", "ppo_lstm"
# The Zoo has no settings for these tasks. They get its defaults, or those of its most similar task.
_STAND_INS = {
    "Taxi": ("default", ("ppo", "dqn", "trpo", "a2c", "qrdqn")),
    "WalkerWalk": ("Walker2d", ALGORITHMS),
    "popgym-RepeatPreviousEasy": ("CartPoleNoVel", ("ppo_lstm",)),
}


def tuned(task: str) -> dict[str, dict[str, Any]]:
    """By algorithm, for any version of the task."""
    folder = Path(importlib.util.find_spec("rl_zoo3").origin).parent / "hyperparams"
    name, algorithms = _STAND_INS.get(_unversioned(task), (_unversioned(task), ALGORITHMS))
    return {
        algorithm: settings
        for algorithm in algorithms
        for key, settings in yaml.safe_load((folder / f"{algorithm}.yml").read_text()).items()
        if _unversioned(key) == name
    }


def _unversioned(env_id: str) -> str:
    return env_id.rsplit("-v", 1)[0]
