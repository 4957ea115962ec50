"""What a step's `info` means. Every form of an env is read by these rules."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ding_ext.core.errors import EnvError
from ding_ext.core.items import find_items
from ding_ext.core.protocols import Task, Transitions

Info = Mapping[str, Any]
Column = tuple[np.ndarray, Any]  # the rows that gave a key, and their values as a list or an array
SUCCESS_KEYS = "success", "is_success"  # the later one wins
NO_DECISION = "no_decision"  # the episode ended before it needed one, so its only step teaches nothing
_RANGES = {"discount": (1.0, "from 0 to 1"), "duration": (np.finfo(np.float32).max, "finite and at least 0")}


def keys_to_read(task: Task) -> frozenset[str]:
    return frozenset([*SUCCESS_KEYS, *_RANGES, "item_rewards", NO_DECISION, *task.track])


def kept(info: Info, keys: frozenset[str]) -> Info:
    """Copies, since the env may write to its arrays when it restarts."""
    return {key: copy.copy(value) for key, value in info.items() if key in keys and value is not None}


def columns_of_rows(infos: Sequence[Info]) -> dict[str, Column]:
    rows: dict[str, list[int]] = {}
    for row, info in enumerate(infos):
        for key in info:
            rows.setdefault(key, []).append(row)
    return {key: (np.array(given), [infos[row][key] for row in given]) for key, given in rows.items()}


def column_of_batch(info: Info, key: str, rows: np.ndarray) -> Column:
    """From a vector env's info, for the `rows` (a mask). Beside a key, `_key` says which rows gave it."""
    values = info.get(key)
    values = np.fromiter(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    if values.ndim == 0:
        values = np.full(len(rows), values)
    if len(values) != len(rows):
        raise EnvError(f"Its info[{key!r}] has {len(values)} rows, and should have one for each of {len(rows)} envs.")
    given = rows & np.asarray(info.get(f"_{key}", True), bool)
    if values.dtype == object:
        given &= [value is not None for value in values]
    return np.flatnonzero(given), values[given]


def as_success(value: Any) -> float:
    """NaN for what is no number."""
    array = np.asarray(value)
    return float(array.mean() if array.ndim else array) if array.dtype.kind in "biuf" else np.nan


class InfoReader:
    """Of a batch of envs, from a reset on."""

    def __init__(self, task: Task) -> None:
        self._task, self.keys = task, keys_to_read(task)
        self._items = find_items(task)
        self._success: np.ndarray | None = None  # the latest in each episode, once any has reported one

    def complete(self, step: Transitions, columns: Mapping[str, Column]) -> Transitions:
        """`step` with what its info adds. A row that lacks a key has the neutral value."""
        if not columns and self._success is None:
            return step
        added: dict[str, Any] = {"episode": self._successes(columns, step.done) | step.episode}
        added["tracked"] = {key: self._numbers(key, columns[key], 0) for key in self._task.track if key in columns}
        if "discount" in columns:
            added["discount"] = step.discount * self._in_range("discount", columns["discount"])
        if "duration" in columns:
            added["duration"] = self._in_range("duration", columns["duration"])
        if "item_rewards" in columns:
            added["item_rewards"] = self._item_rewards(step, *columns["item_rewards"])
        if NO_DECISION in columns:
            added["idle"] = ~step.live | (step.done & (self._numbers(NO_DECISION, columns[NO_DECISION], 0) > 0))
        return step._replace(**added)

    def _successes(self, columns: Mapping[str, Column], done: np.ndarray) -> dict[str, np.ndarray]:
        for rows, values in (columns[key] for key in SUCCESS_KEYS if key in columns):
            said = values if _is_flat(values) else np.array([as_success(value) for value in values])
            if (known := ~np.isnan(said)).any():
                self._success = np.zeros(len(done)) if self._success is None else self._success
                self._success[rows[known]] = said[known]
        if (latest := self._success) is None:
            return {}
        self._success = np.where(done, 0.0, latest)
        return {"success": latest}

    def _numbers(self, key: str, column: Column, neutral: float) -> np.ndarray:
        (rows, values), numbers = column, np.full(self._task.num_envs, neutral, float)
        try:
            numbers[rows] = values if _is_flat(values) else [_number(value) for value in values]
        except (TypeError, ValueError):
            raise _refusal(key, values[0], "one number") from None
        return numbers

    def _in_range(self, key: str, column: Column) -> np.ndarray:
        numbers, (most, wanted) = self._numbers(key, column, 1), _RANGES[key]
        if not (fits := (numbers >= 0) & (numbers <= most)).all():
            raise _refusal(key, numbers[~fits][0], wanted)
        return numbers.astype(np.float32)

    def _item_rewards(self, step: Transitions, rows: np.ndarray, values: Any) -> np.ndarray:
        """Only the rewards for a list's elements may differ in number, so that padding hides no wrong length."""
        is_table = isinstance(values, np.ndarray) and values.ndim == 2  # which is checked in one go
        parts: Any = (
            _flat_and_finite(values.ravel()).reshape(values.shape) if is_table else list(map(_flat_and_finite, values))
        )
        counts = [len(parts[0])] * len(step.done) if self._items is None else self._items.elements(step.obs)[1].tolist()
        padded = np.zeros((len(counts), max(counts)), np.float32)
        for row, part in zip(rows, parts, strict=True):
            if len(part) != counts[row]:
                raise _refusal("item_rewards", part, f"one number for each of the {counts[row]} items acted on")
            padded[row, : len(part)] = part
        return padded


def _is_flat(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf"


def _number(value: Any) -> float:
    return value if isinstance(value, float) else np.asarray(value, float).item()


def _flat_and_finite(value: Any) -> np.ndarray:
    try:
        array = np.asarray(value, np.float32)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise _refusal("item_rewards", value, "a flat list of finite numbers")
    return array


def _refusal(key: str, value: Any, wanted: str) -> EnvError:
    return EnvError(f"Its info[{key!r}] is {value!s:.80}, and should be {wanted}. Rename a key of another meaning.")
