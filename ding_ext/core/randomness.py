"""Seeds derived from the run's one seed, and a fence around libraries that use the global generators."""

import random
import sys
import zlib
from typing import Any

import numpy as np

from ding_ext.core.state import Stateful


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """An independent 64-bit seed for each purpose and index."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1, np.uint64)[0])


def draw_seed(rng: np.random.Generator) -> int:
    """A seed in the range that every library accepts."""
    return int(rng.integers(2**31))


class PrivateGlobals(Stateful):
    """Inside `with`, the global generators of Python, NumPy and torch follow a private stream.

    Outside they are untouched. torch's is included only if something has imported it.
    """

    def __init__(self, seed: int) -> None:
        torch = sys.modules.get("torch")
        self._other: dict[str, Any] = {
            "python": random.Random(seed).getstate(),
            "numpy": np.random.RandomState(seed).get_state(),
            "torch": None if torch is None else torch.Generator().manual_seed(seed).get_state().numpy(),
        }
        self._inside = False

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def state_dict(self) -> dict[str, Any]:
        return self._read() if self._inside else self._other

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Only from outside."""
        self._other = state

    def _read(self) -> dict[str, Any]:
        torch = None if self._other["torch"] is None else sys.modules["torch"].get_rng_state().numpy()
        return {"python": random.getstate(), "numpy": np.random.get_state(), "torch": torch}  # noqa: NPY002

    def _swap(self) -> None:
        new, self._other, self._inside = self._other, self._read(), not self._inside
        random.setstate(new["python"])
        name, key, *rest = new["numpy"]
        np.random.set_state((name, key.tolist(), *rest))  # noqa: NPY002  # ten times as fast from a list
        if new["torch"] is not None:
            torch = sys.modules["torch"]
            torch.set_rng_state(torch.from_numpy(new["torch"]))
