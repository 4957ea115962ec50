"""Storing each picture once, as bytes."""

from typing import Any

import numpy as np

from ding_ext.core.state import Stateful


class NextPictures(Stateful):
    """A step's next picture is the picture of the step after it, which the ring holds anyway.

    Only the exceptions are kept here: the last picture of each episode, and those of the newest step.
    """

    def __init__(self, pictures: np.ndarray, num_envs: int) -> None:
        """`pictures` is the ring's column, [rows, pixels]."""
        self._pictures, self._num_envs = pictures, num_envs
        self._kept: dict[int, np.ndarray] = {}

    def add(self, rows: np.ndarray, next_pictures: np.ndarray) -> None:
        """`rows` are those that the ring has just written."""
        for row, picture in zip(rows.tolist(), next_pictures, strict=True):
            before = (row - self._num_envs) % len(self._pictures)
            if before in self._kept and np.array_equal(self._kept[before], self._pictures[row]):
                del self._kept[before]
            self._kept[row] = picture.astype(np.uint8)

    def get(self, rows: np.ndarray) -> np.ndarray:
        pictures = self._pictures.take(rows + self._num_envs, axis=0, mode="wrap")
        for index, row in enumerate(rows.tolist()):
            if row in self._kept:
                pictures[index] = self._kept[row]
        return pictures

    def state_dict(self) -> dict[str, Any]:
        return {"rows": np.array(list(self._kept), np.int64), "pictures": np.array(list(self._kept.values()), np.uint8)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._kept = {int(row): picture.copy() for row, picture in zip(state["rows"], state["pictures"], strict=True)}
