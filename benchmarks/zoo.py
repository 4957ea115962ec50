"""The settings that the installed RL Zoo ships for a task."""

import importlib.util
from pathlib import Path
from typing import Any

import yaml

# Those that are usually quicker come first, since the best time so far limits the later ones.
_ZOO = "a2c", "ppo", "ars", "trpo", "dqn", "sac", "td3", "tqc", "qrdqn", "ddpg", "crossq", "ppo_lstm"
MASKED = "ppo_mask"  # sb3-contrib's MaskablePPO, with PPO's settings: none of the Zoo's own reads an action mask
ALGORITHMS = MASKED, *_ZOO
# The Zoo has no settings for these tasks. They get its defaults, or those of its most similar task.
_STAND_INS = {
    "Taxi": ("default", (MASKED, "ppo", "dqn", "trpo", "a2c", "qrdqn")),
    "WalkerWalk": ("Walker2d", _ZOO),
    "popgym-RepeatPreviousEasy": ("CartPoleNoVel", ("ppo_lstm",)),
}


def tuned(task: str) -> dict[str, dict[str, Any]]:
    """By algorithm, for any version of the task."""
    folder = Path(importlib.util.find_spec("rl_zoo3").origin).parent / "hyperparams"
    name, algorithms = _STAND_INS.get(_unversioned(task), (_unversioned(task), _ZOO))
    return {
        algorithm: settings
        for algorithm in algorithms
        for key, settings in yaml.safe_load((folder / f"{algorithm.removesuffix('_mask')}.yml").read_text()).items()
        if _unversioned(key) == name
    }


def _unversioned(env_id: str) -> str:
    return env_id.rsplit("-v", 1)[0]
