"""From a table's rows, in any order, to the steps of a Log."""

import functools
import weakref

import numpy as np
import pandas as pd

from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import Path
from ding_ext.recommenders.logs.features import Features
from ding_ext.recommenders.logs.fingerprints import Fingerprints
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.schema import CLICK, Schema
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.recommenders.recsim.settings import MAX_CANDIDATES, MAX_SLOTS
from ding_ext.tables.table import Table

MAX_ITEMS = 1_000_000
_MANY_USERS = 50  # fewer are no sample of users, and the log's sessions are taken as the sample
_EPOCH_SECONDS = 10**9  # a step above this is a time
_DECIMALS = None, 4, 3, 2  # to which a copy of a log may have been rounded
Arrays = dict[Path, np.ndarray]


class LogReader:
    """Finds the steps at once. Their features are read once it is known for which learner."""

    def __init__(self, settings: DataSettings) -> None:
        check_all = functools.partial(LogReader._check_all, weakref.proxy(self))  # a cycle would hold the file's text
        self._table, self._settings = Table(settings, check_all), settings
        self.features = Features(self._table, settings.columns)
        self._roles, self._notes = self.features.roles, self.features.notes
        table, everything = self._table, np.arange(len(self._table))
        table.notes.append(self.features.describe())
        if not {"click", "reward"} & set(self._roles):
            raise ConfigError(f"{table.path} has no click and no reward. Name yours with data.columns.click=NAME.")
        self._item, self._ids = self.features.labels(self._roles["item"], everything)
        if len(self._ids) > MAX_ITEMS:
            raise ConfigError(f"{table.path} has {len(self._ids):,} items, and the limit is {MAX_ITEMS:,}.")
        position = self._positions(everything)
        self._rows, self._step, self.lengths, self._names = self._steps(self._item, position)
        self._first = np.flatnonzero(np.diff(self._step, prepend=-1))  # here and below, an index into `_rows`
        self._slots = self._find_slots(self._rows, self._step, self._first, position[self._rows])
        self._unshown, shown = everything[np.isnan(position)], self._rows[self._slots.ravel()]
        self.features.rows = {"user": self._rows, "item": self._rows, "response": shown}
        self._offers_catalogue = len(shown) == len(self._rows)
        self.candidates = (
            np.full(len(self._first), len(self._ids)) if self._offers_catalogue else np.bincount(self._step)
        )
        if not self._offers_catalogue and self.candidates.max() > MAX_CANDIDATES:
            raise ConfigError(
                f"{table.path} has {self.candidates.max():,} candidates for a step, and the limit is "
                f"{MAX_CANDIDATES:,}. Leave out the rows that were not shown, and every step offers the catalogue."
            )

    def read(self, schema: Schema) -> Log:
        features, first, slots, item = self.features, self._first, self._slots, self._item[self._rows]
        bound = features.bind(schema)
        clicks, exact_reward, propensity = self._outcomes(features.rows["response"], self._unshown)
        reward = exact_reward.astype(np.float32)
        user, items = features.read(bound, "user", first[self._step]), features.read(bound, "item")
        response = features.read(bound, "response") | {(CLICK,): clicks.astype(np.int64)}
        if unused := features.unused(bound):
            self._notes.append(f"Columns not used: {', '.join(unused[:8])}{', ...' if unused[8:] else '.'}")
        time, person = self._times(), self._people()
        latest = self._latest(item, time)
        first_item, slate, shown = first, slots - first[:, None], slots
        if self._offers_catalogue:
            kept, shown = _catalogue_first(latest, item, items, slots)
            first_item, slate, latest = np.zeros_like(first), item[slots], np.arange(len(latest))
            items, item = {path: array[kept] for path, array in items.items()}, item[kept]

        steps = np.arange(len(slots))
        if "session" not in self._roles:  # nothing else orders the rows, and a shuffled file must give the same log
            outcomes = [slate, reward] if propensity is None else [slate, reward, propensity]
            steps = _hashes([*user.values(), *response.values(), *outcomes]).argsort()
        starts = steps[np.cumsum(self.lengths) - self.lengths]

        def by_slot(array: np.ndarray) -> np.ndarray:
            return array.reshape(*slots.shape, *array.shape[1:])[steps]

        return Log(
            schema,
            self.lengths,
            time=None if time is None else time[starts],
            person=None if person is None else person[starts],
            user=schema.nest("user", {path: array[steps] for path, array in user.items()}),
            id_column=self._roles["item"],
            ids=self._ids,
            latest=latest,
            items=schema.nest("item", items),
            item_id=item,
            offers_catalogue=self._offers_catalogue,
            first_item=first_item[steps],
            candidates=self.candidates[steps],
            slate=slate[steps],
            shown=shown[steps],
            response=schema.nest("response", {path: by_slot(array) for path, array in response.items()}),
            slot_reward=by_slot(reward),
            propensity=None if propensity is None else by_slot(propensity),
            is_conditional=self._settings.propensity != "marginal",
            fingerprints=self._fingerprints(bound, clicks, exact_reward, time).at(steps),
            notes=tuple(self._notes),
        )

    def _check_all(self) -> None:
        """Once one problem has shown, so that all are listed together."""
        features, everything = self.features, np.arange(len(self._table))
        item, position = features.labels(self._roles["item"], everything)[0], self._positions(everything)
        rows, step = self._steps(item, position)[:2]
        first, shown = np.flatnonzero(np.diff(step, prepend=-1)), everything[~np.isnan(position)]
        self._outcomes(shown, everything[np.isnan(position)])
        fresh = Features(self._table, self._settings.columns)
        fresh.rows = {"user": rows, "item": rows, "response": shown}
        for part in fresh.rows:
            fresh.read(fresh.infer(embedded=True), part, first[step] if part == "user" else None)
        if name := self._roles.get("time"):
            self._table.order(name, shown, f"To do without times, set data.columns.ignore={name}.")
        self._find_slots(rows, step, first, position[rows])

    def _times(self) -> np.ndarray | None:
        """[steps], if the log has times that differ."""
        name = self._roles.get("time", self._roles.get("step"))
        if name is None:
            return None
        remedy = f"To do without times, set data.columns.ignore={name}."
        times = self._table.order(name, self._rows[self._slots[:, 0]], remedy)
        return times if times.min() < times.max() and ("time" in self._roles or times.min() > _EPOCH_SECONDS) else None

    def _people(self) -> np.ndarray | None:
        """[steps], if the log tells many users apart."""
        if "user" not in self._roles:
            return None
        people, labels = self.features.labels(self._roles["user"], self._rows[self._first])
        return people if len(labels) >= _MANY_USERS else None

    def _latest(self, item: np.ndarray, time: np.ndarray | None) -> np.ndarray:
        """[ids]: the place of each id's last row, by time or else by session."""
        order = np.arange(len(item)) if time is None else time[self._step].argsort(kind="stable")
        latest = np.zeros(len(self._ids), np.int64)
        np.maximum.at(latest, item[order], np.arange(len(item)))
        return order[latest]

    def _fingerprints(
        self, schema: Schema, clicks: np.ndarray, reward: np.ndarray, time: np.ndarray | None
    ) -> Fingerprints:
        shown = _of_texts(self._ids)[self._item[self._rows[self._slots]]]
        users = self.features.of_users(schema, self._first)

        def outcomes(earned: np.ndarray) -> np.ndarray:
            return _hashes([shown, clicks.reshape(shown.shape), earned.reshape(shown.shape)])

        def contents(decimals: int | None) -> np.ndarray:
            user = np.zeros(len(shown), np.uint64)
            for column in users:
                user = pd.util.hash_array(user) + pd.util.hash_array(_rounded(column, decimals))
            both = _hashes([outcomes(_rounded(reward, decimals)), user])
            return both if time is None else _hashes([both, time.astype(np.float64)])

        has_fractions = any((column % 1).any() for column in (reward, *users))
        rewards = [reward, np.sign(reward)] if (reward % 1).any() else [reward]
        named = np.stack([_hashes([outcomes(_rounded(each, None)), self._names]) for each in rewards])
        every = np.stack([contents(decimals) for decimals in (_DECIMALS if has_fractions else [None])])
        return Fingerprints(*(array.view(np.int64) for array in (self._names, named, every, every.sum(1))))

    def _positions(self, rows: np.ndarray) -> np.ndarray:
        """NaN for a candidate that was not shown."""
        if "position" not in self._roles:
            return np.zeros(len(rows))
        name = self._roles["position"]
        position = self._table.numbers(name, rows, optional=True)
        valid = np.isnan(position) | ((position >= 0) & (position == position.round()))
        self._table.require(name, rows, valid, "not a whole number from 0. Leave it empty where an item was not shown.")
        if np.isnan(position).all():
            raise ConfigError(f"{self._table.path} has no shown item: {name} is empty on every row.")
        return position

    def _steps(self, item: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rows in order, the step of each, each session's number of steps, and a hash of each step's name."""
        table, rows = self._table, np.arange(len(item))
        if "session" not in self._roles:
            if "position" in self._roles:
                self._notes.append("No sessions: each shown row is a slate of one item, whatever its position.")
            rows = rows[~np.isnan(position)]
            return rows, np.arange(len(rows)), np.ones(len(rows), np.int64), _hashes([rows])
        session, labels = self.features.labels(self._roles["session"], rows)
        time = table.order(self._roles["step"], rows) if "step" in self._roles else np.zeros(len(rows))
        # Candidates go by their ids. An order that followed the slate would tell a policy what was shown.
        rows = np.lexsort((item, time, session))
        starts_step = np.r_[True, (np.diff(session[rows]) != 0) | (np.diff(time[rows]) != 0)]
        self._refuse_repeats("item", rows, ~starts_step[1:] & (np.diff(item[rows]) == 0))
        first = rows[starts_step]
        names = _hashes([_of_texts(labels)[session[first]], time[first].astype(np.float64)])
        return rows, starts_step.cumsum() - 1, np.bincount(session[first]), names

    def _find_slots(self, rows: np.ndarray, step: np.ndarray, first: np.ndarray, position: np.ndarray) -> np.ndarray:
        """[steps, slots]: the shown rows, by position."""
        shown = np.flatnonzero(~np.isnan(position))
        shown = shown[np.lexsort((position[shown], step[shown]))]
        self._refuse_repeats("position", rows[shown], (np.diff(step[shown]) == 0) & (np.diff(position[shown]) == 0))
        sizes = np.bincount(step[shown], minlength=len(first))
        usual = np.bincount(sizes)[1:].argmax() + 1
        if (odd := sizes != usual).any():
            problem = (
                f"its step shows {sizes[odd][rows[first[odd]].argmin()]} items, but the log's slates have {usual}."
            )
            self._table.report("slate", rows[first[odd]], f"{problem} Complete or delete such steps.")
            self._table.stop_at_problems()
        if usual > MAX_SLOTS:
            raise ConfigError(f"{self._table.path} has slates of {usual}, and the limit is {MAX_SLOTS}.")
        return shown.reshape(-1, usual)

    def _refuse_repeats(self, role: str, rows: np.ndarray, repeats_last: np.ndarray) -> None:
        if repeats_last.any():
            earlier, later = np.sort([rows[:-1][repeats_last], rows[1:][repeats_last]], 0)
            absent = [other for other in ("step", role) if other not in self._roles]
            hint = "".join(f" Name the column of the {other} with data.columns.{other}=NAME." for other in absent)
            other = self._table.row_number(earlier[later.argmin()])
            self._table.report("repeat", later, f"its {role} repeats that of row {other}, in the same step.{hint}")

    def _outcomes(self, shown: np.ndarray, unshown: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The click, the reward and the propensity of each shown row."""
        table, roles, found = self._table, self._roles, {}
        for role in "click", "reward":
            if role in roles:
                found[role] = table.numbers(roles[role], shown, np.float64)
                earned = np.nan_to_num(table.numbers(roles[role], unshown, optional=True)) != 0
                table.require(roles[role], unshown, ~earned, "but the position is missing.")
        if "click" in roles:
            table.require(roles["click"], shown, np.isin(found["click"], (0, 1)), "not 0 or 1.")
        if "reward" in roles:
            table.require(roles["reward"], shown, abs(found["reward"]) < np.finfo(np.float32).max, "far too large.")
        reward, propensity = found["reward" if "reward" in found else "click"], None
        if "propensity" in roles:
            propensity = table.numbers(roles["propensity"], shown, np.float64)
            table.require(roles["propensity"], shown, (propensity > 0) & (propensity <= 1), "outside (0, 1].")
        elif self._settings.propensity == "uniform":
            propensity = 1 / (self.candidates[:, None] - np.arange(self._slots.shape[1])).ravel()
        return found.get("click", reward) != 0, reward, propensity


def _catalogue_first(
    latest: np.ndarray, item: np.ndarray, features: Arrays, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, which are the catalogue and then those that differ from it, and each slot's among them."""
    differs = np.zeros(len(item), bool)
    for array in features.values():
        differs |= (array != array[latest][item]).reshape(len(item), -1).any(1)
    places = np.where(differs, len(latest) + differs.cumsum() - 1, item)
    return np.concatenate([latest, np.flatnonzero(differs)]), places[slots]


def _rounded(values: np.ndarray, decimals: int | None) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    return (values if decimals is None else values.round(decimals)).astype(np.float32) + np.float32(0)  # no -0.0


def _of_texts(texts: list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(texts, object), categorize=False)


def _hashes(arrays: list[np.ndarray]) -> np.ndarray:
    """One number for the content of each row."""
    columns = [column for array in arrays for column in array.reshape(len(array), array[0].size).T]
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False).to_numpy()
