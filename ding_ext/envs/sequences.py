"""Finding out whether an env's resets work through a sequence, such as the days of a year, whatever their seed."""

import contextlib
import numbers
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ding_ext.core.imports import quiet
from ding_ext.core.randomness import PrivateGlobals
from ding_ext.core.trees import Tree, leaves, stack, take
from ding_ext.envs.players import Player

_GLANCE, _LOOK = (2, 4), (8, 200)  # episodes and steps: for any env, and for one that keeps count of its episodes


def follows_a_sequence(player: Player, new_actor: Callable[[], Callable[[Tree], Tree]], seconds: float) -> bool:
    """Plays one seed several times, each with a `new_actor`. If time runs out on a doubt, the answer is yes."""
    if player.simulator is None:
        return False
    deadline = time.perf_counter() + seconds
    with contextlib.suppress(Exception, SystemExit), quiet():  # the run will report a failure
        glances = [_episode(player, new_actor(), _GLANCE[1], deadline) for _ in range(_GLANCE[0])]
        if not _same(glances[0][1], glances[1][1]):
            return True
        if glances[0][0] == glances[1][0]:
            return False
        first = _episode(player, new_actor(), _LOOK[1], deadline)
        later = (_episode(player, new_actor(), _LOOK[1], deadline) for _ in range(_LOOK[0] - 1))
        return not first[2] or not all(ended and _same(first[1], values) for _, values, ended in later)
    return False


def _episode(player: Player, act: Callable[[Tree], Tree], steps: int, deadline: float) -> tuple[Any, np.ndarray, bool]:
    """The env's counters after the reset, all the numbers that it then gave, and whether the episode ended."""
    with PrivateGlobals(0):
        player.seed(0)
        obs, done = player.reset(), False
        counters, seen = _counters(player.simulator), [obs]
        for _ in range(steps):
            if done or time.perf_counter() > deadline:
                break
            obs, reward, _, done, _ = player.step(take(act(stack([obs])), 0))
            seen += [obs, reward]
    arrays = [np.ravel(leaf) for leaf in leaves(tuple(seen))]
    return counters, np.concatenate([array for array in arrays if array.dtype != object], dtype=float), done


def _counters(env: object) -> list[Any]:
    """Its whole numbers and the lengths of its lists. An iterator may have moved on, and so equals nothing."""
    values = vars(env).values() if hasattr(env, "__dict__") else ()
    counted = [value for value in values if isinstance(value, numbers.Integral | list | deque | Iterator)]
    return [object() if isinstance(x, Iterator) else len(x) if isinstance(x, list | deque) else x for x in counted]


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    count = min(len(first), len(second))
    return bool(np.allclose(first[:count], second[:count], rtol=1e-9, atol=1e-4, equal_nan=True))
