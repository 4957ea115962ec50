"""Observations that are nearly all zeros, kept as their few other numbers."""

import numpy as np

from ding_ext.core.errors import RunError


def pack(rows: np.ndarray, most: int) -> np.ndarray:
    """[N, size] to [N, 2, most] float32: each row's non-zero numbers, padded with zeros, and their columns."""
    row, column = np.divmod(np.flatnonzero(rows != 0), rows.shape[1])
    slot = np.arange(len(row)) - np.searchsorted(row, row)
    if len(slot) and slot.max() >= most:
        raise RunError(
            f"An observation has {slot.max() + 1} non-zero numbers, more than policy.max_nonzeros={most}. "
            "Raise it, or set it to None. With policy.model.rescale_inputs=True, a zero may not stay zero."
        )
    packed = np.zeros((len(rows), 2, most), np.float32)
    packed[row, 0, slot], packed[row, 1, slot] = rows[row, column], column
    return packed


def unpack(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places [2, count] of the non-zero numbers, as rows and columns in reading order, and those numbers."""
    row, slot = np.nonzero(packed[:, 0])
    return np.stack([row, packed[row, 1, slot].astype(np.int64)]), packed[row, 0, slot]
