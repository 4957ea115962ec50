"""Seeds derived from the run's one seed, and a fence around libraries that use the global generators."""

import random
import zlib
from typing import Any

import numpy as np


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """An independent 64-bit seed for each purpose and index."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1, np.uint64)[0])


def draw_seed(rng: np.random.Generator) -> int:
    """A seed in the range that every library accepts."""
    return int(rng.integers(2**31))


class PrivateGlobals:
    """Inside `with`, NumPy's and Python's global generators follow a private stream. Outside they are untouched."""

    def __init__(self, seed: int) -> None:
        self._other: tuple[Any, Any] = np.random.RandomState(seed).get_state(), random.Random(seed).getstate()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def _swap(self) -> None:
        current = np.random.get_state(), random.getstate()  # noqa: NPY002
        np.random.set_state(self._other[0])  # noqa: NPY002
        random.setstate(self._other[1])
        self._other = current
