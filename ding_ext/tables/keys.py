"""Categories as hashes, so that a run can know a value again without holding it."""

from collections.abc import Sequence

import numpy as np

SEEDS = 1, 2  # of a key's two halves


def keys_of(texts: Sequence[str]) -> np.ndarray:
    """[len(texts)] int64. MurmurHash3 is the hash that onnxruntime has, so an exported policy finds the same keys."""
    from sklearn.utils import murmurhash3_32  # slow to import

    high = np.array([murmurhash3_32(text, SEEDS[0]) for text in texts], np.int64)
    low = np.array([murmurhash3_32(text, SEEDS[1], positive=True) for text in texts], np.int64)
    return high * 2**32 + low
