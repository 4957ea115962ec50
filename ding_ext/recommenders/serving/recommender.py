"""From a user's raw values to item ids."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gym import spaces

from ding_ext.core.errors import suggest
from ding_ext.recommenders.logs.record import Record
from ding_ext.recommenders.logs.schema import Feature
from ding_ext.recommenders.serving.ranker import Ranker, Rows, Vectors, precisely
from ding_ext.tables.keys import keys_of
from ding_ext.tables.names import fold

Row = Mapping[str, Any]
NO_CATALOGUE = "This run has no catalogue yet. It gets one from its log with: ding-ext train --resume -o RUN_DIR"


class Recommender:
    """It computes the catalogue's vectors once, so make a new one when the weights change."""

    def __init__(self, record: Record, ranker: Ranker) -> None:
        self.record, self.ranker = record, ranker
        self._places = {item: place for place, item in enumerate(record.ids)}
        if any(feature.keys is not None for part in record.schema.parts.values() for feature in part.features):
            keys_of([])  # the first call imports the hash, which no request should wait for
        with torch.no_grad():
            self._catalogue = precisely(ranker.items(record.items)) if record.ids else None

    @property
    def catalogue(self) -> Vectors:
        if self._catalogue is None:
            raise ValueError(NO_CATALOGUE)
        return self._catalogue

    @torch.no_grad()
    def recommend(self, user: Row, k: int, candidates: Iterable[Any] | None = None) -> list[str]:
        if not isinstance(user, Mapping) and not hasattr(user, "to_dict"):
            raise TypeError(f"user must map the log's columns to values, such as {self._example()}.")
        ids, items = (self.record.ids, self.catalogue) if candidates is None else self._candidates(candidates)
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= len(ids):
            raise ValueError(f"k={k!r}: should be a whole number from 1 to the {len(ids):,} candidates.")
        users = precisely(self.ranker.users(self._encode("user", [_folded(user)])))
        return [ids[place] for place in self.ranker.choose(users, items, int(k))[0].tolist()]

    def _candidates(self, candidates: Iterable[Any]) -> tuple[list[str], Vectors]:
        if isinstance(candidates, str | Mapping):
            raise TypeError("candidates must be a list, of ids or of rows of item columns.")
        id_column, places, new = self.record.id_column, dict[str, int](), list[Row]()
        listed: Any = candidates
        listed = listed.to_dict("records") if hasattr(listed, "columns") else listed  # a DataFrame
        for candidate in listed:
            row = _folded(candidate) if isinstance(candidate, Mapping) else {id_column: candidate}
            texts = _spellings(_cell(row, id_column, "A candidate"))
            item = next((text for text in texts if text in self._places), texts[0])
            if item in places:
                continue
            if len(row) == 1 and item in self._places:
                places[item] = self._places[item]
            else:
                places[item] = -1 - len(new)
                new.append(row | {id_column: item})
        if not places:
            raise ValueError("candidates is empty.")
        at = np.array(list(places.values()))
        vectors = [tuple(vector[at[at >= 0]] for vector in self.catalogue)] if (at >= 0).any() else []
        vectors += [precisely(self.ranker.items(self._encode("item", new)))] if new else []
        ids = [item for item in places if places[item] >= 0] + [row[id_column] for row in new]
        return ids, tuple(torch.cat(parts) for parts in zip(*vectors, strict=True))

    def _encode(self, part: str, rows: Sequence[Row]) -> Rows:
        codes, numbers = [], []
        for _, leaf, features in self.record.schema.leaves(part):
            for feature in features:
                values = [_cell(row, feature.column, self._owner(part, row)) for row in rows]
                column = (
                    [_number(feature, value) for value in values] if feature.keys is None else _codes(feature, values)
                )
                if isinstance(leaf, spaces.Discrete):
                    codes.append(np.subtract(column, leaf.start))
                else:
                    numbers.append(column)
        arrays = np.array(codes, np.int64), np.array(numbers, np.float32)
        return Rows(*(torch.from_numpy(array.reshape(len(array), len(rows)).T) for array in arrays))

    def _owner(self, part: str, row: Row) -> str:
        if part == "user":
            return "The user"
        item = row[self.record.id_column]
        return f"The candidate {item}" + ("" if item in self._places else " is not in the catalogue, and its row")

    def _example(self) -> dict[str, str]:
        return {feature.spelling or feature.column: "..." for feature in self.record.schema.parts["user"].features}


def _folded(row: Any) -> dict[str, Any]:
    return {fold(str(name)): value for name, value in row.items()}


def _cell(row: Row, column: str, owner: str) -> Any:
    if column not in row:
        hint = suggest(column, row).replace("The choices are", "It has") if row else ""
        raise ValueError(f"{owner} needs the column {column}. {hint}".strip())
    return row[column]


def _spellings(value: Any) -> list[str]:
    """The texts that a log may have for a value: pandas reads 10 and 10.0 alike, and True and true."""
    if isinstance(value, bool | np.bool_):
        return [str(value), str(value).lower(), str(value).upper(), str(int(value))]
    if isinstance(value, int | float | np.number) and float(value).is_integer():
        return [str(int(value)), f"{int(value)}.0"]
    return [str(value).strip()]


def _codes(feature: Feature, values: Sequence[Any]) -> np.ndarray:
    """The lowest code of a value's spellings, since an unknown one has the highest."""
    spellings = [_spellings(value) for value in values]
    starts = np.cumsum([0, *map(len, spellings[:-1])])
    return np.minimum.reduceat(feature.codes([text for texts in spellings for text in texts]), starts)


def _number(feature: Feature, value: Any) -> float:
    try:
        number = float({"true": 1, "false": 0}.get(str(value).lower(), value))
    except (TypeError, ValueError):
        number = math.nan
    if not abs(number) <= np.finfo(np.float32).max:
        raise ValueError(f"{feature.spelling or feature.column}={value!r}: should be a finite number, as in the log.")
    return number
