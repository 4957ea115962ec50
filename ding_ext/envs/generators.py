"""The random generators that an env keeps. Every copy's constructor gets the same numbers, so they start alike."""

import gc
import itertools
import random
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import gym
import gymnasium
import numpy as np
import torch

from ding_ext.core.randomness import draw_seed

_DEPTH, _WIDTH = 3, 64  # how far into an env they are looked for
_SEEDABLE = np.random.RandomState, random.Random, gym.Space, gymnasium.Space


def reseed_generators(envs: Iterable[object], rng: np.random.Generator) -> None:
    """In place, with the spaces: those in the envs themselves, their parts, class or module."""
    seen: set[int] = set()
    for env in envs:
        module = getattr(sys.modules.get(type(env).__module__), "__dict__", {})
        for value in *vars(type(env)).values(), *module.values(), *_within(env, _DEPTH, seen):
            if isinstance(value, np.random.Generator):
                value.bit_generator.state = type(value.bit_generator)(draw_seed(rng)).state
            elif isinstance(value, _SEEDABLE):
                value.seed(draw_seed(rng))
            elif isinstance(value, torch.Generator):
                value.manual_seed(draw_seed(rng))


def _within(owner: object, depth: int, seen: set[int]) -> Iterator[Any]:
    """What an object, a short container or a function holds, and so on down. `np_random` follows `reset`."""
    if depth == 0 or id(owner) in seen or isinstance(owner, (type, ModuleType, *_SEEDABLE)):
        return
    seen.add(id(owner))
    if isinstance(owner, list | tuple | dict):
        parts = list(itertools.islice(owner.values() if isinstance(owner, dict) else owner, _WIDTH))
    elif isinstance(owner, FunctionType):
        yield from owner.__globals__.values()
        parts = gc.get_referents(*owner.__closure__ or ())
    else:
        parts = [part for name, part in getattr(owner, "__dict__", {}).items() if name != "_np_random"]
    for part in parts:
        yield part
        yield from _within(part, depth - 1, seen)
