"""From a config's `policy` section to a policy."""

import functools
from collections.abc import Callable
from typing import Any

from ding_ext.core.errors import ConfigError, RunError, describe
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.exploration import resolve_exploration
from ding_ext.plan.overriding import EXPLORATION
from ding_ext.policies import Policy, PolicySettings, policy_class
from ding_ext.settings.loading import plain


def resolve_policy(given: dict[str, Any], task: Task, seed: int) -> tuple[dict[str, Any], Callable[[], Policy]]:
    """The whole section, and what builds that policy."""
    section = dict(given)
    name = section.pop("type")
    cls = policy_class(name)
    if cls is None:
        raise ConfigError(f"policy.type={name} does not run in the array loop.")
    if task.limits and not cls.keeps_limits:
        raise ConfigError(f"policy.type={name} cannot keep env.limits. Use batched_ppo or auto.")
    if (default := cls.settings_class.default_exploration(task)) is not None:
        chosen = section.get("exploration") or {}
        pathless = isinstance(chosen, dict) and "path" not in chosen
        section["exploration"] = resolve_exploration(plain(default) | chosen if pathless else chosen, EXPLORATION)
    settings = cls.settings_class.parse(section, "policy")
    return {"type": name, **plain(settings)}, functools.partial(_build, cls, task, settings, seed)


def _build(cls: type[Policy], task: Task, settings: PolicySettings, run_seed: int) -> Policy:
    seed = derive_seed(run_seed, "policy")
    try:
        with PrivateGlobals(seed % 2**31):  # torch.nn's layers start from the global generator
            policy = cls.build(task, settings, seed)
    except (ConfigError, RunError):
        raise
    except Exception as error:
        raise ConfigError(f"{cls.__name__}(task, settings, seed) failed. {describe(error)}") from error
    policy.task = task
    return policy
