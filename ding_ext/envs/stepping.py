"""Stepping envs so that a failure names its cause."""

import traceback
from types import FrameType

import numpy as np
from greenlet import getcurrent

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


def checked_step(envs: VectorEnv, actions: Tree) -> Transitions:
    try:
        step = envs.step(actions)
    except (Exception, SystemExit) as error:
        raise EnvError(f"The env failed in step. {describe(error)}") from error
    _check_finite(step.reward, "reward")
    _check_finite(dict(step.tracked), "value in its info")
    _check_finite(step.next_obs, "observation")
    if envs.obs is not step.next_obs:
        _check_finite(envs.obs, "observation")
    return step


def is_in_env(frame: FrameType | None) -> bool:
    """Whether that frame was called by one of the two above, so that the learner is not in mid-update."""
    callers = [frame]
    if (parent := getcurrent().parent) is not None:  # a SimulationEnv's model has a stack of its own
        callers.append(parent.gr_frame)
    stack = [each.f_code for caller in callers if caller for each, _ in traceback.walk_stack(caller)]
    return checked_reset.__code__ in stack or checked_step.__code__ in stack


def _check_finite(tree: Tree, what: str) -> None:
    for leaf in leaves(tree):
        if leaf.dtype.kind == "f" and not np.isfinite(leaf).all():
            raise EnvError(f"The env gave {'a NaN' if np.isnan(leaf).any() else 'an infinite'} {what}.")
