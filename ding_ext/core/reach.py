"""What a user's rule or env holds, wherever it keeps it: to tell whether it has memory, and whether it has chance."""

import gc
import io
import logging
import operator
import pickle
import random
import sys
from collections import deque
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from ding_ext.core.randomness import PrivateGlobals

_MOST = 10_000  # objects to visit, the nearest first, and the longest container to look into
_WIDEST = 64  # elements of a list that are followed
_SAMPLE = 4_096  # numbers of an array that are compared
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "torch", "gym", "gymnasium", "ding", "ding_ext"}
_INERT = int, float, str, bytes, type(None), np.generic, CodeType, io.IOBase, logging.Logger
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random, PrivateGlobals


class Holdings:
    """All that a callable could remember something in: attributes, closures, defaults and the globals that it names."""

    def __init__(self, rule: object) -> None:
        found = [each for each in _reachable(rule) if not isinstance(each, _GENERATORS)]
        self.has_iterator = any(isinstance(each, Iterator) for each in found)  # whose progress cannot be seen
        self._arrays = [each for each in found if isinstance(each, np.ndarray)]
        functions = [each for each in found if isinstance(each, FunctionType) and not _is_library(each.__module__)]
        self._holders = [each for each in found if not hasattr(type(each), "cache_info")]
        self._holders += {id(each.__globals__): each.__globals__ for each in functions}.values()
        self.mark()
        self.cost = len(self._parts) + 20 * len(self._numbers) + sum(map(len, self._numbers)) // 100  # of `changed`

    def mark(self) -> None:
        self._parts, self._numbers = gc.get_referents(*self._holders), self._sample()

    def changed(self) -> bool:
        """Since `mark`."""
        parts = gc.get_referents(*self._holders)
        same = len(parts) == len(self._parts) and all(map(operator.is_, parts, self._parts))
        return not same or self._sample() != self._numbers

    def _sample(self) -> list[bytes]:
        return [each.flat[:: 1 + each.size // _SAMPLE].tobytes() for each in self._arrays]


class Draws:
    """The random generators that envs hold in this process, just after a seeded reset."""

    def __init__(self, envs: object) -> None:
        found = _reachable(envs)
        adapters = [each for each in found if any("ding_ext." in _module_of(cls) for cls in type(each).__mro__)]
        held = (part for each in adapters for part in getattr(each, "__dict__", {}).values())
        for_seeds = {id(part) for part in held if isinstance(part, np.random.Generator)}  # drawn from at each reset
        self._generators = [each for each in found if isinstance(each, _GENERATORS) and id(each) not in for_seeds]
        self._before = self._states()

    def any(self) -> bool:
        """Whether any has been drawn from, in that reset or since."""
        return self._states() != self._before or any(map(_has_left_its_seed, self._generators))

    def _states(self) -> list[bytes]:
        return [pickle.dumps(x.state_dict() if isinstance(x, PrivateGlobals) else x) for x in self._generators]


def _has_left_its_seed(generator: Any) -> bool:
    """One that was given a new state has another increment, and no seed to compare with."""
    if not isinstance(bits := getattr(generator, "bit_generator", None), np.random.PCG64):
        return False
    now, seeded = bits.state["state"], np.random.PCG64(cast(Any, bits).seed_seq).state["state"]
    return now["inc"] == seeded["inc"] and now != seeded


def _reachable(root: object) -> list[Any]:
    found, queue = dict[int, Any](), deque([root])
    while queue and len(found) < _MOST:
        if id(value := queue.popleft()) not in found and _may_hold_state(value):
            found[id(value)] = value
            queue.extend(_parts(value))
    return list(found.values())


def _may_hold_state(value: Any) -> bool:
    try:
        is_inert = isinstance(value, _INERT)
    except Exception:  # it will not even give its class: a proxy whose object is gone, or SWIG's globals
        return False
    if isinstance(value, type | ModuleType):
        return not _is_library(_module_of(value) if isinstance(value, type) else value.__name__)
    if isinstance(value, list | tuple | dict | set):
        return len(value) <= _MOST and value is not __builtins__
    return not is_inert


def _parts(value: Any) -> list[Any]:
    if isinstance(value, _GENERATORS):
        return []
    if hasattr(type(value), "cache_info"):  # a cache changes no answer
        return [getattr(value, "__wrapped__", None)]
    if type(value) in (list, tuple):
        return list(value[:_WIDEST])
    if not isinstance(value, FunctionType):
        return gc.get_referents(value)
    named = [] if _is_library(value.__module__) else map(value.__globals__.get, _names(value.__code__))
    return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value), *named]


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))]


def _module_of(cls: type) -> str:
    return str(getattr(cls, "__module__", ""))  # a compiled class may have none


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
