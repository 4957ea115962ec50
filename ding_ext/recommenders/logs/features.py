"""Finding a log's columns, and reading its features into the arrays of a schema."""

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError, suggest
from ding_ext.core.spaces import Path
from ding_ext.datasets.table import Table, fold, matches
from ding_ext.recommenders.logs.schema import PARTS, Feature, Part, Schema
from ding_ext.recommenders.logs.settings import Columns

MAX_CATEGORIES = 1000
_ROLES = "session", "step", "item", "position", "click", "reward", "propensity"


class Features:
    def __init__(self, table: Table, columns: Columns) -> None:
        self._table, self._columns = table, columns
        self._ignored = table.matching(columns.ignore)
        self._categorical = table.matching(["*_id", *columns.categorical])
        self.roles = {role: name for role in _ROLES if (name := self._role(role))}  # the column of each that is there
        if "item" not in self.roles:
            raise ConfigError(
                f"{table.path} has no column item in its first row. Name yours with data.columns.item=NAME. "
                + suggest("item_id", table.names)
            )
        self._check_found("categorical")
        self.notes = self._not_found("ignore")  # no error, as a later log need not have what a run left out
        if nested := [name for name in table.nested if not matches(name, columns.ignore)]:
            self.notes.append(
                f"Columns of lists or records are not used: {', '.join(nested)}. Give each number a column of its own."
            )

    def infer(self, rows: dict[str, np.ndarray]) -> Schema:
        """The spaces that the columns suggest. `rows` are those on which each part is given."""
        fallbacks = {"user": None, "item": self.roles["item"], "response": self.roles.get("reward")}
        parts = {}
        for part in PARTS:
            names = self._named(part) or [name for name in [fallbacks[part]] if name]
            parts[part] = Part.of_features(part, [self._describe(name, rows[part]) for name in names])
        return Schema(parts)

    def bind(self, schema: Schema) -> Schema:
        """The schema with this log's columns."""
        parts = {}
        for part, (space, features) in schema.parts.items():
            names = self._standing_for(part, [feature.column for feature in features])
            renamed = [old.model_copy(update={"column": new}) for old, new in zip(features, names, strict=True)]
            parts[part] = Part(space, renamed)
        return Schema(parts)

    def unused(self, schema: Schema) -> list[str]:
        used = {feature.column for part in schema.parts.values() for feature in part.features}
        return [name for name in self._table.names if name not in {*used, *self.roles.values(), *self._ignored}]

    def read(
        self, schema: Schema, part: str, rows: np.ndarray, same: np.ndarray | None = None
    ) -> dict[Path, np.ndarray]:
        """Each leaf as [rows, ...]. With `same`, which maps each row to the first of its group, one for each group."""
        kept = np.arange(len(rows)) if same is None else np.unique(same)
        arrays = {}
        for path, leaf, features in schema.leaves(part):
            array = np.empty((len(features), len(kept)), leaf.dtype)
            for index, feature in enumerate(features):
                values = self._values(feature, leaf, rows)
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
        missing = [name for name in observed if name not in self._table.names]
        if not missing and self._not_found(setting):  # a run's list, for a log that had other names than this one
            return observed
        listed = self._named(part) if patterns else []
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

    def _values(self, feature: Feature, leaf: spaces.Space, rows: np.ndarray) -> np.ndarray:
        table, name = self._table, feature.column
        if feature.categories is None or feature.is_coded:
            values = table.numbers(name, rows)
            if isinstance(leaf, spaces.Discrete):
                known = np.isin(values, leaf.start + np.arange(leaf.n))
                table.require(name, rows, known, f"but the policy knows {leaf.start} to {leaf.start + leaf.n - 1}.")
            return values
        indices, labels = table.labels(name, rows)
        codes = {label: code for code, label in enumerate(feature.categories)}
        if new := [label for label in labels if label not in codes]:
            self.notes.append(f"{name} has categories that the policy never saw, such as {new[0]!r}.")
        return np.array([codes.get(label, len(codes)) for label in labels])[indices]

    def _describe(self, name: str, rows: np.ndarray) -> Feature:
        if name not in (*self._categorical, self.roles["item"]) and self._table.is_numeric(name):
            return Feature(column=name)
        labels = self._table.labels(name, rows)[1]
        if len(labels) > MAX_CATEGORIES:
            remedy = (
                "Give the items features" if name == self.roles["item"] else "Leave it out with data.columns.ignore"
            )
            raise ConfigError(f"{name} has {len(labels):,} categories, and the limit is {MAX_CATEGORIES:,}. {remedy}.")
        return Feature(column=name, categories=tuple(labels))

    def _role(self, role: str) -> str | None:
        given = getattr(self._columns, role)
        name = fold(given or role)
        if given and name not in self._table.names:
            hint = suggest(name, self._table.names)
            raise ConfigError(f"data.columns.{role}={given}: {self._table.path} has no such column. {hint}")
        return name if name in self._table.names and name not in self._ignored else None

    def _named(self, part: str) -> list[str]:
        """A column with a role, such as item_id, is a feature only where a setting names it in full."""
        patterns = self._check_found(f"{part}_features")
        left_out = {*self.roles.values(), *self._ignored} - set(map(fold, patterns or ()))
        found = self._table.matching([f"{part}_*"] if patterns is None else patterns)
        return [name for name in found if name not in left_out]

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
