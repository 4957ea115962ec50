"""A short look at an env under random actions, before the run. It is the same for every seed."""

import contextlib
import dataclasses
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError, EnvError, describe
from ding_ext.core.protocols import Goal, Task, Transitions, VectorEnv
from ding_ext.core.randomness import PrivateGlobals
from ding_ext.core.trees import tree_map
from ding_ext.envs.factory import EnvFactory
from ding_ext.envs.stepping import checked_reset, checked_step
from ding_ext.policies import RandomPolicy
from ding_ext.replay.hindsight import UNEXPLAINED, unexplained

_ENVS, _STEPS = 2, 128
_PAIRS, _PAIR_STEPS = 3, 6
_STEPS_FOR_KEYS, _STEPS_FOR_CUTS = 2_000, 1_000
Sides = tuple[Transitions, ...]


class Probe(NamedTuple):
    steps: Transitions  # all as one batch
    episode_length: float  # the mean of those that ended, else infinite
    step_seconds: float  # of one env's step
    # Pairs of short runs with the same actions: from one start with other random numbers, and from other starts.
    reseeded: Sequence[Sides] = ()
    restarted: Sides | None = None
    has_own_clock: bool = False  # it cuts episodes after differing numbers of steps, and says nothing of time


def probe(factory: EnvFactory, task: Task, seconds: float = math.inf) -> Probe | None:
    """It takes about `seconds` at most. None if the env fails, which the run will report."""
    with contextlib.closing(_local_envs(factory, task)) as envs, contextlib.suppress(EnvError), PrivateGlobals(0):
        checked_reset(envs, 0)
        steps, clock, deadline = [], [envs.seconds], time.perf_counter() + seconds / 2
        for step in _play(envs, _STEPS):
            steps.append(step)
            clock.append(envs.seconds)
            if time.perf_counter() > deadline:
                break
        if not any(step.live.any() for step in steps):  # as where a model seldom asks for a decision
            return None
        step_seconds = float(np.quantile(np.diff(clock), 0.25)) / _ENVS  # other work only ever adds time
        found, a_run = Probe(_joined(steps), _episode_length(steps), step_seconds), _PAIR_STEPS * _ENVS * step_seconds
        if task.time_limit is None and found.steps.discount.all() and steps[0].duration is None:
            found = found._replace(has_own_clock=_cuts_differ(envs, steps, deadline))
        if 3 * _PAIRS * a_run < seconds / 2:
            first, reseeded, restarted = (_runs(envs, _PAIRS, *seeds) for seeds in ((0, None), (0, 100), (200, None)))
            found = found._replace(reseeded=[_side_by_side(first, reseeded)], restarted=_side_by_side(first, restarted))
        # Chance may act only on actions far from the middle, as a sale does on a low price.
        if isinstance(task.action_space, spaces.Box) and 9 * _PAIRS * a_run < seconds / 2:
            boldly = _side_by_side(*(_runs(envs, 3 * _PAIRS, 0, later, gently=False) for later in (None, 100)))
            found = found._replace(reseeded=[*found.reseeded, boldly])
        return found
    return None


def check_tracked_keys(factory: EnvFactory, task: Task) -> None:
    """A key may come only with some steps, such as the last. So each env gets an episode to give it."""
    missing, ended = set(task.track), np.zeros(_ENVS, bool)
    with contextlib.closing(_local_envs(factory, task)) as envs, PrivateGlobals(0):
        checked_reset(envs, 0)
        policy = RandomPolicy.of(task, 0)
        for elapsed in range(_STEPS_FOR_KEYS):
            step = checked_step(envs, policy.compute_actions(envs.obs)[0])
            missing, ended = missing - set(step.tracked), ended | step.done
            if not missing or (ended.all() and elapsed >= _STEPS):
                break
    if missing:
        key = min(missing)
        raise ConfigError(
            f"env.{'limits' if key in task.limits else 'track'} names {key}, but no step's `info` had that key under "
            "random actions. Give it with every step, as 0 where there is nothing to count."
        )


def goal_problem(goal: Goal, probed: Probe | None) -> str | None:
    """Why hindsight would not give what this env gives, if the probe shows that."""
    try:
        return UNEXPLAINED if probed is not None and unexplained(goal, probed.steps).sum() > 1 else None
    except Exception as error:
        return f"policy.her needs a reward function of the goals alone, and this env's raised {describe(error)}."


def _local_envs(factory: EnvFactory, task: Task) -> VectorEnv:
    local = dataclasses.replace(factory, overlap=False) if factory.overlap else factory
    return local.batch(task._replace(num_envs=_ENVS))


def _play(envs: VectorEnv, count: int, seed: int = 0, gently: bool = False) -> Iterator[Transitions]:
    """`gently` keeps continuous actions near their middle, so that their effect does not drown that of chance."""
    space, policy = envs.task.action_space, RandomPolicy.of(envs.task, seed)
    for _ in range(count):
        actions = policy.compute_actions(envs.obs)[0]
        if gently and isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded():
            actions = (0.45 * space.low + 0.45 * space.high + 0.1 * actions).clip(space.low, space.high)
        yield checked_step(envs, actions)


def _runs(envs: VectorEnv, count: int, start: int, later: int | None, gently: bool = True) -> list[list[Transitions]]:
    """Always with the same actions. `start` shifts the seeds of the resets, and `later` those of what follows."""
    runs = []
    for seed in range(1, count + 1):
        checked_reset(envs, seed + start)
        if later is not None:
            envs.reseed(seed + later)
        with PrivateGlobals(seed + (later or start)):
            runs.append(list(_play(envs, _PAIR_STEPS, seed, gently)))
    return runs


def _side_by_side(*sides: list[list[Transitions]]) -> Sides:
    """Only the steps before an episode has ended on either side, since a reset draws numbers of its own."""
    kept: list[np.ndarray] = []
    for runs in zip(*sides, strict=True):
        done = np.any([[step.done for step in run] for run in runs], axis=0)
        kept.extend(done.cumsum(0) - done == 0)
    return tuple(_joined([step for run in side for step in run], np.concatenate(kept)) for side in sides)


def _joined(steps: list[Transitions], kept: np.ndarray | None = None) -> Transitions:
    rows = np.concatenate([step.live for step in steps]) if kept is None else kept
    fields = tree_map(lambda *leaves: np.concatenate(leaves)[rows], *(step[:6] for step in steps))
    obs, action, reward, next_obs, discount, done = fields
    return Transitions(obs, action, reward, next_obs, discount, done, {})


def _cuts_differ(envs: VectorEnv, steps: list[Transitions], deadline: float) -> bool:
    """It plays on after `steps` until each env's episode has been cut."""
    elapsed, lengths = np.zeros(_ENVS, int), list[int]()
    for index, step in enumerate(itertools.chain(steps, _play(envs, _STEPS_FOR_CUTS, seed=1))):
        elapsed += step.live
        lengths += elapsed[step.done & step.live & (step.discount > 0)].tolist()
        elapsed[step.done] = 0
        if index >= len(steps) - 1 and (len(lengths) >= _ENVS or time.perf_counter() > deadline):
            break
    return len(set(lengths)) > 1


def _episode_length(steps: list[Transitions]) -> float:
    live = np.array([step.live for step in steps])
    ends = np.array([step.done for step in steps]) & live
    before_an_end = ends[::-1].cumsum(0)[::-1] > 0
    return float((before_an_end & live).sum() / ends.sum()) if ends.any() else math.inf
