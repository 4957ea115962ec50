"""Fast, reproducible reinforcement learning on DI-engine."""

import importlib
from typing import Any

__all__ = [
    "ConfigError",
    "RunError",
    "SimulationEnv",
    "compare",
    "evaluate",
    "export",
    "load_policy",
    "make_env",
    "train",
]


def __getattr__(name: str) -> Any:
    # Resolved on first use, so that `--help` and a config's imports do not wait for torch.
    if name == "SimulationEnv":
        return importlib.import_module("ding_ext.envs.simulation").SimulationEnv
    if name in __all__:
        return getattr(importlib.import_module("ding_ext.api"), name)
    if name in ("envs", "exploration", "policies"):
        return importlib.import_module(f"ding_ext.{name}")
    raise AttributeError(f"module 'ding_ext' has no attribute {name!r}")
