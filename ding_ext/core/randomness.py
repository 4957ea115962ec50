"""Seeds derived from the run's one seed, and a fence around libraries that use the global generators."""

import random
import sys
import zlib
from typing import Any, cast

import numpy as np

from ding_ext.core.state import Stateful


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """An independent 64-bit seed for each purpose and index."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1, np.uint64)[0])


def spawn(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, purpose))


def draw_seed(rng: np.random.Generator) -> int:
    """A seed in the range that every library accepts."""
    return int(rng.integers(2**31))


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
        self._own_bits = cast(Any, np.random.MT19937(0))
        self._own_bits.state = np.random.RandomState(seed).get_state(legacy=False)  # as np.random.seed would leave it
        self._numpy_bits = self._own_bits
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
