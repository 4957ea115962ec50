"""Seeds derived from the run's one seed, and a fence around libraries that use the global generators."""

import itertools
import random
import sys
import zlib
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, cast

import gym
import numpy as np

from ding_ext.core.state import Stateful

_DEPTH, _WIDTH = 3, 64  # how far into an env its generators are looked for


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """An independent 64-bit seed for each purpose and index."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1, np.uint64)[0])


def spawn(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, purpose))


def draw_seed(rng: np.random.Generator) -> int:
    """A seed in the range that every library accepts."""
    return int(rng.integers(2**31))


def reseed_generators(envs: Iterable[object], rng: np.random.Generator) -> None:
    """Reseeds, in place, the generators and spaces that envs keep: in themselves, their parts, class or module.

    An env's own `seed` often forgets them, and then its episodes do not follow the run's.
    """
    seen: set[int] = set()
    for env in envs:
        shared = [*vars(type(env)).values(), *getattr(sys.modules.get(type(env).__module__), "__dict__", {}).values()]
        for value in *shared, *_within(env, _DEPTH, seen):
            if isinstance(value, np.random.Generator):
                value.bit_generator.state = type(value.bit_generator)(draw_seed(rng)).state
            elif isinstance(value, np.random.RandomState | random.Random | gym.Space | _loaded("gymnasium", "Space")):
                value.seed(draw_seed(rng))
            elif isinstance(value, _loaded("torch", "Generator")):
                value.manual_seed(draw_seed(rng))


def _within(owner: object, depth: int, seen: set[int]) -> Iterator[Any]:
    """What an object or a short container holds, and so on down. Gymnasium's own generator follows `reset`."""
    if (
        depth == 0
        or id(owner) in seen
        or isinstance(owner, type | ModuleType | gym.Space | _loaded("gymnasium", "Space"))
    ):
        return
    seen.add(id(owner))
    if isinstance(owner, list | tuple | dict):
        parts = list(itertools.islice(owner.values() if isinstance(owner, dict) else owner, _WIDTH))
    else:
        parts = [part for name, part in getattr(owner, "__dict__", {}).items() if name != "_np_random"]
    for part in parts:
        yield part
        yield from _within(part, depth - 1, seen)


def _loaded(module: str, name: str) -> Any:
    """A library's class, if anything has imported it. Otherwise no value can be of it."""
    return getattr(sys.modules.get(module), name, _Nothing)


class _Nothing: ...


class PrivateGlobals(Stateful):
    """Inside `with`, the global generators of Python, NumPy and torch follow a private stream.

    So does a NumPy generator that is made without a seed. Outside they are untouched. torch's is included only if
    something has imported it.
    """

    _depth = 0  # of the fences that are open

    def __init__(self, seed: int) -> None:
        self._torch: Any = sys.modules.get("torch")
        # These hold the stream that is not in use: ours outside `with`, and the caller's inside.
        self._python_state = random.Random(seed).getstate()
        bits = cast(Any, np.random.MT19937(0))
        bits.state = np.random.RandomState(seed).get_state(legacy=False)  # as np.random.seed would leave it
        self._own_bits: Any = bits
        self._numpy_bits: Any = bits
        self._entropy: Any = random.getrandbits
        self._torch_state: Any = self._torch and self._torch.Generator().manual_seed(seed).get_state()

    def __enter__(self) -> None:
        # Swapping NumPy's bits is quick, but drops a spare normal number. That matters only in the user's own stream.
        self._users_state = None if PrivateGlobals._depth else np.random.get_state(legacy=False)  # noqa: NPY002
        PrivateGlobals._depth += 1
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()
        PrivateGlobals._depth -= 1
        if self._users_state is not None:
            np.random.set_state(self._users_state)  # noqa: NPY002

    def state_dict(self) -> dict[str, Any]:
        inside = self._numpy_bits is not self._own_bits
        python, torch = self._current() if inside else (self._python_state, self._torch_state)
        return {"python": python, "numpy": self._own_bits.state, "torch": torch.numpy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Only from outside."""
        self._python_state, self._own_bits.state = state["python"], state["numpy"]
        self._torch_state = self._torch.tensor(state["torch"])

    def _current(self) -> tuple[Any, Any]:
        return random.getstate(), self._torch and self._torch.get_rng_state()

    def _swap(self) -> None:
        current, bits = self._current(), np.random.get_bit_generator()
        random.setstate(self._python_state)
        np.random.set_bit_generator(self._numpy_bits)
        seeding: Any = np.random.bit_generator
        seeding.randbits, self._entropy = self._entropy, seeding.randbits
        if self._torch:
            self._torch.set_rng_state(self._torch_state)
        (self._python_state, self._torch_state), self._numpy_bits = current, bits
