"""From a table's rows, in any order, to the steps of a Log."""

import numpy as np
import pandas as pd

from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import Path
from ding_ext.datasets.table import Table
from ding_ext.recommenders.logs.features import Features
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.schema import CLICK, Schema
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.recommenders.recsim.settings import MAX_CANDIDATES, MAX_SLOTS

Arrays = dict[Path, np.ndarray]


def read_log(settings: DataSettings, schema: Schema | None = None) -> Log:
    """Reads into the given schema, or into the one that the columns suggest."""
    return _Reader(settings).read(schema)


class _Reader:
    def __init__(self, settings: DataSettings) -> None:
        self._table, self._settings = Table(settings), settings
        self._features = Features(self._table, settings.columns)
        self._roles, self._notes = self._features.roles, self._features.notes
        if not {"click", "reward"} & set(self._roles):
            raise ConfigError(
                f"{self._table.path} has no click and no reward. Name yours with data.columns.click=NAME."
            )

    def read(self, schema: Schema | None) -> Log:
        table, features, everything = self._table, self._features, np.arange(len(self._table))
        item, position = table.labels(self._roles["item"], everything)[0], self._positions(everything)
        rows, step, lengths = self._steps(item, position)
        first = np.flatnonzero(np.diff(step, prepend=-1))  # here and below, an index into `rows`
        slots = self._slots(rows, step, first, position[rows])
        shown = rows[slots.ravel()]
        clicks, reward, propensity = self._outcomes(shown, everything[np.isnan(position)])

        schema = features.bind(schema) if schema else features.infer({"user": rows, "item": rows, "response": shown})
        user, items = features.read(schema, "user", rows, first[step]), features.read(schema, "item", rows)
        response = features.read(schema, "response", shown) | {(CLICK,): clicks.astype(np.int64)}
        if len(shown) < len(rows):
            candidates, slate = np.bincount(step), slots - first[:, None]
        else:
            kept, entry = self._catalogue(item[rows], items)
            items = {path: array[kept] for path, array in items.items()}
            first, candidates, slate = np.zeros_like(first), np.full(len(first), len(kept)), entry[slots]
        if candidates.max() > MAX_CANDIDATES:
            raise ConfigError(
                f"{table.path} has {candidates.max():,} candidates for a step, and the limit is {MAX_CANDIDATES:,}. "
                "Log each step's own candidates, as rows with an empty position."
            )
        if unused := features.unused(schema):
            self._notes.append(f"Columns not used: {', '.join(unused[:8])}{', ...' if unused[8:] else '.'}")

        steps = np.arange(len(slots))
        if "session" not in self._roles:  # nothing else orders the rows, and a shuffled file must give the same log
            outcomes = [slate, reward] if propensity is None else [slate, reward, propensity]
            steps = _hashes([*user.values(), *response.values(), *outcomes]).argsort()

        def by_slot(array: np.ndarray) -> np.ndarray:
            return array.reshape(*slots.shape, *array.shape[1:])[steps]

        return Log(
            schema,
            lengths,
            user=schema.nest("user", {path: array[steps] for path, array in user.items()}),
            items=schema.nest("item", items),
            first_item=first[steps],
            candidates=candidates[steps],
            slate=slate[steps],
            response=schema.nest("response", {path: by_slot(array) for path, array in response.items()}),
            reward=by_slot(reward).sum(1),
            propensity=None if propensity is None else by_slot(propensity),
            is_conditional=self._settings.propensity == "conditional",
            notes=tuple(self._notes),
        )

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

    def _steps(self, item: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows in order, the step of each, and each session's number of steps."""
        table, rows = self._table, np.arange(len(item))
        if "session" not in self._roles:
            self._notes.append(
                "No sessions: each shown row is a session of one step, so later effects of an item are not seen, "
                "nor those of its position or of the items beside it."
            )
            rows = rows[~np.isnan(position)]
            return rows, np.arange(len(rows)), np.ones(len(rows), np.int64)
        session = table.labels(self._roles["session"], rows)[0]
        if "step" in self._roles:
            time = table.order(self._roles["step"], rows)
        else:
            time = np.zeros(len(rows))
            self._notes.append("No steps: each session is one slate, so later effects of an item are not seen.")
        # Candidates go by their ids. An order that followed the slate would tell a policy what was shown.
        rows = np.lexsort((item, time, session))
        starts_step = np.r_[True, (np.diff(session[rows]) != 0) | (np.diff(time[rows]) != 0)]
        self._refuse_repeats("item", rows, ~starts_step[1:] & (np.diff(item[rows]) == 0))
        return rows, starts_step.cumsum() - 1, np.bincount(session[rows][starts_step])

    def _slots(self, rows: np.ndarray, step: np.ndarray, first: np.ndarray, position: np.ndarray) -> np.ndarray:
        """[steps, slots]: the shown rows, by position."""
        shown = np.flatnonzero(~np.isnan(position))
        shown = shown[np.lexsort((position[shown], step[shown]))]
        self._refuse_repeats("position", rows[shown], (np.diff(step[shown]) == 0) & (np.diff(position[shown]) == 0))
        sizes = np.bincount(step[shown], minlength=len(first))
        usual = np.bincount(sizes)[1:].argmax() + 1
        if (odd := sizes != usual).any():
            at = odd.argmax()
            self._table.refuse(rows[first[at]], f"its step shows {sizes[at]} items, but the log's slates have {usual}.")
        if usual > MAX_SLOTS:
            raise ConfigError(f"{self._table.path} has slates of {usual}, and the limit is {MAX_SLOTS}.")
        return shown.reshape(-1, usual)

    def _refuse_repeats(self, role: str, rows: np.ndarray, repeats_last: np.ndarray) -> None:
        if repeats_last.any():
            earlier, later = sorted(rows[repeats_last.argmax() :][:2])
            absent = [other for other in ("step", role) if other not in self._roles]
            hint = "".join(f" Name the column of the {other} with data.columns.{other}=NAME." for other in absent)
            problem = f"its {role} repeats that of row {self._table.row_number(earlier)}, in the same step.{hint}"
            self._table.refuse(later, problem)

    def _outcomes(self, shown: np.ndarray, unshown: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The click, the reward and the propensity of each shown row."""
        table, roles, found = self._table, self._roles, {}
        for role in "click", "reward":
            if role in roles:
                found[role] = table.numbers(roles[role], shown)
                earned = np.nan_to_num(table.numbers(roles[role], unshown, optional=True)) != 0
                table.require(roles[role], unshown, ~earned, "but the position is missing.")
        if "click" in roles:
            table.require(roles["click"], shown, np.isin(found["click"], (0, 1)), "not 0 or 1.")
        else:
            self._notes.append("No clicks: a reward other than 0 counts as one.")
        reward, propensity = found["reward" if "reward" in found else "click"], None
        if "propensity" in roles:
            propensity = table.numbers(roles["propensity"], shown, np.float64)
            table.require(roles["propensity"], shown, (propensity > 0) & (propensity <= 1), "outside (0, 1].")
        else:
            self._notes.append("No propensities: estimates rest on a fitted model, whose bias the intervals leave out.")
        return found.get("click", reward) != 0, reward, propensity

    def _catalogue(self, item: np.ndarray, features: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """A row of each distinct item, and each row's index among those. An id whose features vary counts anew."""
        variant = _hashes([item, *features.values()])
        _, kept, entry = np.unique(variant, return_index=True, return_inverse=True)
        by_id = item[kept].argsort(kind="stable")
        self._notes.append(
            f"No unshown candidates: each step is taken to offer all {len(kept):,} items of the log. "
            "If fewer were on offer, a policy's value is overstated."
        )
        return kept[by_id], by_id.argsort()[entry]


def _hashes(arrays: list[np.ndarray]) -> np.ndarray:
    """One number for the content of each row."""
    columns = [column for array in arrays for column in array.reshape(len(array), array[0].size).T]
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False).to_numpy()
