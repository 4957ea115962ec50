"""Finding a log's columns, and reading its features into the arrays of a schema."""

import dataclasses
import re
from decimal import Decimal

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError, suggest
from ding_ext.core.spaces import Path
from ding_ext.recommenders.logs.schema import PARTS, Feature, Part, Schema
from ding_ext.recommenders.logs.settings import Columns
from ding_ext.tables.keys import keys_of
from ding_ext.tables.table import Table, fold, matches, natural

MAX_ONE_HOTS = 1000  # categories of a column, for a learner without embeddings
_FEW_CATEGORIES, _RARE = 100, 3  # in a column with more categories, one on fewer rows than this gets the spare code
_ROLES = {role: [role] for role in ("session", "step", "item", "position", "click", "reward", "propensity")}
_ROLES |= {"time": ["timestamp", "time", "date"], "user": ["user", "user_id", "user_email"]}  # and their usual names
_WITH_EXPONENT = re.compile(r"-?\d(\.\d+)?[eE]\+\d+")


class Features:
    def __init__(self, table: Table, columns: Columns) -> None:
        self._table, self._columns = table, columns
        self._ignored = table.matching(columns.ignore)
        self.roles = {role: name for role in _ROLES if (name := self._role(role))}  # the column of each that is there
        if "item" not in self.roles:
            raise ConfigError(
                f"{table.path} has no column item in its first row. Name yours with data.columns.item=NAME. "
                + suggest("item_id", table.names)
            )
        ids = [self.roles[role] for role in ("item", "user") if role in self.roles]
        self._categorical = table.matching(["*_id", *ids, *columns.categorical])
        self._check_found("categorical")
        self.notes = self._not_found("ignore")  # no error, as a later log need not have what a run left out
        if nested := [name for name in table.nested if not matches(name, columns.ignore)]:
            self.notes.append(
                f"Columns of lists or records are not used: {', '.join(nested)}. Give each number a column of its own."
            )
        self.rows: dict[str, np.ndarray] = {}  # those on which each part is given, once the reader has found them
        self._categories: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]] = {}

    def infer(self, embedded: bool) -> Schema:
        """The spaces that the columns suggest. With embeddings, an item's id is always one of its features."""
        fallbacks = {"user": None, "item": self.roles["item"], "response": self.roles.get("reward")}
        parts = {}
        for part in PARTS:
            names = self._named(part) or [name for name in [fallbacks[part]] if name]
            if embedded and part == "item":
                names = list(dict.fromkeys([*names, self.roles["item"]]))
            parts[part] = Part.of_features(part, [self._describe(name, part, embedded) for name in names])
        return Schema(parts)

    def extend(self, schema: Schema, embedded: bool) -> Schema:
        """An earlier run's schema, with this log's new categories after its own, which keep their codes."""
        parts = {}
        for part, (_, features) in schema.parts.items():
            here = self.bind(schema).parts[part].features
            grown = [self._grow(old, new.column, part, embedded) for old, new in zip(features, here, strict=True)]
            parts[part] = Part.of_features(part, grown)
        return Schema(parts)

    def describe(self) -> str:
        taken = self.roles | {f"{part} features": ", ".join(self._named(part)) for part in PARTS}
        return "Columns: " + "; ".join(f"{role} = {names}" for role, names in taken.items() if names) + "."

    def one_hot_width(self) -> int:
        """The numbers that describe an item, without embeddings."""
        names = self._named("item") or [self.roles["item"]]
        return sum(len(self._keys(name, "item")[1]) if self._is_category(name) else 1 for name in names)

    def labels(self, name: str, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """`Table.labels`, with all the digits of ids that were stored as floats, such as barcodes."""
        codes, texts = self._table.labels(name, rows)
        spelt_out = [f"{Decimal(text):f}" if "+" in text and _WITH_EXPONENT.fullmatch(text) else text for text in texts]
        if spelt_out == texts:
            return codes, texts
        if isinstance(self._table.value(name, rows[0]), float):
            stored = self._table.numbers(name, rows, np.float64)
            is_exact = (abs(stored) < 2**53) & (stored == np.array(texts, float)[codes])  # as float32 is not
        else:  # a spreadsheet saves the few digits that it shows
            is_exact = np.equal(texts, spelt_out)[codes]
        self._table.require(name, rows, is_exact, "an id that may have lost digits. Export the column as text.")
        places = {text: place for place, text in enumerate(sorted(spelt_out, key=natural))}
        return np.array([places[text] for text in spelt_out])[codes], list(places)

    def of_users(self, schema: Schema, places: np.ndarray) -> list[np.ndarray]:
        """Each user feature at these places among the rows: its numbers, or its keys, whatever codes those get."""
        columns = []
        for feature in schema.parts["user"].features:
            if feature.keys is None:
                columns.append(self._table.numbers(feature.column, self.rows["user"][places], np.float64))
            else:
                indices, keys = self._keys(feature.column, "user")
                columns.append(keys[indices[places]])
        return columns

    def bind(self, schema: Schema) -> Schema:
        """The schema with this log's columns."""
        parts = {}
        for part, (space, features) in schema.parts.items():
            names = self._standing_for(part, [feature.column for feature in features])
            renamed = [dataclasses.replace(old, column=new) for old, new in zip(features, names, strict=True)]
            parts[part] = Part(space, renamed)
        return Schema(parts)

    def unused(self, schema: Schema) -> list[str]:
        used = {feature.column for part in schema.parts.values() for feature in part.features}
        return [name for name in self._table.names if name not in {*used, *self.roles.values(), *self._ignored}]

    def read(self, schema: Schema, part: str, same: np.ndarray | None = None) -> dict[Path, np.ndarray]:
        """Each leaf as [rows, ...]. With `same`, which maps each row to the first of its group, one for each group."""
        rows = self.rows[part]
        kept = np.arange(len(rows)) if same is None else np.unique(same)
        arrays = {}
        for path, leaf, features in schema.leaves(part):
            array = np.empty((len(features), len(kept)), leaf.dtype)
            for index, feature in enumerate(features):
                values = self._values(feature, leaf, part)
                if same is not None:
                    problem = "but another row of its step differs. A user's feature has one value for each step."
                    self._table.require(feature.column, rows, values == values[same], problem)
                array[index] = values if same is None else values[kept]
            arrays[path] = np.ascontiguousarray(array.T).reshape(len(kept), *leaf.shape)
        return arrays

    def _standing_for(self, part: str, observed: list[str]) -> list[str]:
        """The columns that the settings list in place of the `observed` ones, in order, or else those themselves."""
        setting = f"{part}_features"
        patterns = getattr(self._columns, setting) or ()
        observed = [self.roles["item"] if name == "item" else name for name in observed]
        missing = [name for name in observed if name not in self._table.names]
        if not missing and self._not_found(setting):  # a run's list, for a log that had other names than this one
            return observed
        listed = self._named(part) if patterns else []
        if listed and part == "item" and self.roles["item"] in observed and self.roles["item"] not in listed:
            listed.insert(observed.index(self.roles["item"]), self.roles["item"])
        if not missing and (not listed or set(observed) <= set(listed)):
            return observed
        # A pattern that would have matched a missing column offers no substitute for it.
        if len(listed) == len(observed) and not any(matches(name, patterns) for name in missing):
            return listed
        problem = f"{self._table.path} has no column {missing[0]}" if missing else f"You list {', '.join(listed)}"
        raise ConfigError(
            f"{problem}, and the env observes {', '.join(observed)}. "
            f"List your own column for each in data.columns.{setting}."
        )

    def _values(self, feature: Feature, leaf: spaces.Space, part: str) -> np.ndarray:
        table, name, rows = self._table, feature.column, self.rows[part]
        if feature.keys is None:
            values = table.numbers(name, rows)
        else:
            indices, keys = self._keys(name, part)
            values = feature.codes_of_keys(keys)[indices]
        if isinstance(leaf, spaces.Discrete):
            known = (values >= leaf.start) & (values < leaf.start + leaf.n) & (values % 1 == 0)
            table.require(name, rows, known, f"but the policy knows {leaf.start} to {leaf.start + leaf.n - 1}.")
        return values

    def _keys(self, name: str, part: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's index into the column's keys, and those."""
        if (name, part) not in self._categories:
            indices, labels = self.labels(name, self.rows[part])
            self._categories[name, part] = indices, keys_of(labels)
        return self._categories[name, part]

    def _is_category(self, name: str) -> bool:
        return name in self._categorical or not self._table.is_numeric(name)

    def _describe(self, name: str, part: str, embedded: bool) -> Feature:
        spelling = self._table.spelling[name]
        if not self._is_category(name):
            return Feature(name, spelling=spelling)
        feature = self._grow(Feature(name, np.empty(0, np.int64), spelling=spelling), name, part, embedded)
        keys = self._keys(name, part)[1]
        # 0, 1, 2 and so on are a simulator's codes. With no spare, the weights serve that simulator too.
        if not embedded and name != self.roles["item"] and len(keys) == len(np.asarray(feature.keys)):
            is_coded = np.array_equal(keys, keys_of([str(code) for code in range(len(keys))]))
            return dataclasses.replace(feature, has_spare=not is_coded)
        return feature

    def _grow(self, feature: Feature, name: str, part: str, embedded: bool) -> Feature:
        """Adds the categories of the column `name` that deserve a code, the most frequent if not all have room."""
        if feature.keys is None:
            return feature
        indices, keys = self._keys(name, part)
        counts = np.bincount(indices) * ~np.isin(keys, feature.keys)
        least = 1 if name == self.roles["item"] or len(keys) <= _FEW_CATEGORIES else _RARE
        room = len(keys) if embedded else max(MAX_ONE_HOTS - len(feature.keys), 0)
        added = np.sort(np.argsort(-counts, kind="stable")[: min(room, np.count_nonzero(counts >= least))])
        has_spare = feature.has_spare or bool(counts.any())
        return dataclasses.replace(feature, keys=np.concatenate([feature.keys, keys[added]]), has_spare=has_spare)

    def _role(self, role: str) -> str | None:
        given = getattr(self._columns, role)
        if given and fold(given) not in self._table.names:
            hint = suggest(fold(given), self._table.names)
            raise ConfigError(f"data.columns.{role}={given}: {self._table.path} has no such column. {hint}")
        names = [fold(given)] if given else _ROLES[role]
        return next((name for name in names if name in self._table.names and name not in self._ignored), None)

    def _named(self, part: str) -> list[str]:
        """A column with a role, such as item_id, is a feature only where a setting names it in full. A user's id is."""
        patterns = self._check_found(f"{part}_features")
        left_out = {name for role, name in self.roles.items() if role != "user"} | set(self._ignored)
        found = self._table.matching([f"{part}_*"] if patterns is None else patterns)
        if patterns is None and part == "user" and "user" in self.roles:
            found = list(dict.fromkeys([*found, self.roles["user"]]))
        return [name for name in found if name not in left_out - set(map(fold, patterns or ()))]

    def _check_found(self, setting: str) -> tuple[str, ...] | None:
        if complaints := self._not_found(setting):
            raise ConfigError(complaints[0])
        return getattr(self._columns, setting)

    def _not_found(self, setting: str) -> list[str]:
        """A complaint for each of the setting's patterns that matches no column."""
        table = self._table
        names = table.names + table.nested if setting == "ignore" else table.names
        return [
            f"data.columns.{setting}: {table.path} has no column {pattern}. {suggest(pattern, names)}"
            for pattern in getattr(self._columns, setting) or ()
            if not any(matches(name, [pattern]) for name in names)
        ]
