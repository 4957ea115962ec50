"""Stepping envs so that a failure names its cause."""

from collections.abc import Callable

import numpy as np

from ding_ext.core.errors import ConfigError, EnvError, describe
from ding_ext.core.protocols import Transitions, VectorEnv
from ding_ext.core.trees import Tree, leaves


def checked_reset(envs: VectorEnv, seed: int) -> None:
    try:
        envs.reset(seed)
    except ConfigError:
        raise
    except (Exception, SystemExit) as error:
        raise EnvError(f"The env failed in reset. {describe(error)}") from error
    _check_finite(envs.obs, "observation")


def checked_step(envs: VectorEnv, actions: Tree, meanwhile: Callable[[], None] | None = None) -> Transitions:
    """`meanwhile` is called while envs in other processes take the step."""
    if meanwhile is not None:
        envs.begin_step(actions)
        meanwhile()
    try:
        step = envs.step(actions)
    except (Exception, SystemExit) as error:
        raise EnvError(f"The env failed in step. {describe(error)}") from error
    _check_finite(step.reward, "reward")
    _check_finite(step.next_obs, "observation")
    if envs.obs is not step.next_obs:
        _check_finite(envs.obs, "observation")
    return step


def _check_finite(tree: Tree, what: str) -> None:
    for leaf in leaves(tree):
        if leaf.dtype.kind == "f" and not np.isfinite(leaf).all():
            raise EnvError(f"The env gave {'a NaN' if np.isnan(leaf).any() else 'an infinite'} {what}.")
