"""What `--env NAME` means, as a config's `env` section."""

import sys
from typing import Any

from ding.envs import BaseEnv
from ding.utils import ENV_REGISTRY

from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import import_object, name_of
from ding_ext.envs.gymnasium.loading import is_registered


def env_section(env: Any) -> dict[str, Any]:
    """`env` is a name, or a class or a function that makes one. Any module that it needs is on the path already."""
    name = as_name(env)
    library, _, task = name.partition("/")
    if name in ENV_REGISTRY:
        module = ENV_REGISTRY[name].__module__
        ours = module.startswith(("ding_ext.", "__main__"))
        return {"type": name} if ours else {"type": name, "import_names": [module]}
    if library == "dm_control" and task:
        if "-" not in task:
            raise ConfigError(
                f"--env {name} must have the form dm_control/DOMAIN-TASK, such as dm_control/cheetah-run."
            )
        domain, task = task.split("-", 1)
        return {"type": "dm_control", "domain": domain, "task": task}
    if library == "bsuite" and task:
        return {"type": "dm_bsuite", "bsuite_id": task}
    if library == "recsim" and task:
        return {"type": "recsim", "scenario": task}
    if ":" in name and not is_registered(name) and isinstance(made_by := import_object(name, "--env"), type):
        if issubclass(made_by, BaseEnv):
            return {"type": name}
        if "dm_env" in sys.modules and issubclass(made_by, sys.modules["dm_env"].Environment):
            return {"type": "dm_env", "factory": name}
    return {"type": "gymnasium", "env_id": name}


def as_name(env: Any) -> str:
    if isinstance(env, str):
        return env.strip()
    if not callable(env):
        raise ConfigError(
            f"env={env!r} must be a name, a class or a function. A run needs many envs, so it cannot take a ready one."
        )
    return name_of(env)
