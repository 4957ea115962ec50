"""From a table's rows, in any order, to a ControlLog."""

import re
import warnings

import numpy as np

from ding_ext.control_logs.log import ControlLog, listed
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError, Notice
from ding_ext.tables.names import fold, matches
from ding_ext.tables.table import Table

_GAP = 1.5  # times the usual distance between two steps
_LIKELY_NAMES = {"reward": ("rewards", "rew"), "terminated": ("done", "dones", "terminal", "terminals", "terminations")}


def read_table(settings: ControlDataSettings) -> ControlLog:
    table = Table(settings)
    roles = _roles(table, settings)
    rows, episode = _in_order(table, roles["episode"][0], roles["step"][0])
    is_last = np.r_[episode[1:] != episode[:-1], True]
    obs = np.stack([_numbers(table, name, rows) for name in roles["obs"]], 1)
    action = np.stack([_numbers(table, name, rows, optional=True) for name in roles["action"]], 1)

    # An episode's last row may hold only the observation that its last action led to.
    is_step = ~(is_last & np.isnan(action).all(1))
    for name, values in zip(roles["action"], action.T, strict=True):
        table.require(name, rows, ~(is_step & np.isnan(values)), "not a number.")
    if not is_step.any():
        raise ConfigError(f"{table.path} has no row with an action.")
    next_obs = np.where(is_last[:, None], np.float32("nan"), np.roll(obs, -1, 0))
    is_last_step = is_step & (is_last | ~np.roll(is_step, -1))

    terminated = np.zeros(len(rows), bool)
    for name in roles["terminated"]:
        flags = np.nan_to_num(table.numbers(name, rows, optional=True))
        table.require(name, rows, np.isin(flags, (0, 1)), "and should be 0 or 1, or true or false.")
        table.require(name, rows, (flags == 0) | is_last_step | is_last, "but its episode has later steps.")
        terminated = is_last_step & (np.bincount(episode, flags) > 0)[episode]
    reward = None
    for name in roles["reward"]:
        given = table.numbers(name, rows, optional=True)
        table.require(name, rows, ~(is_step & np.isnan(given)), "not a number.")
        at_the_end = np.roll(np.where(is_step, 0, np.nan_to_num(given)), -1) * ~is_last  # the last action earned it
        reward = (given + at_the_end)[is_step]

    lengths = np.bincount(episode[is_step])
    steps = obs[is_step], next_obs[is_step], action[is_step], reward, terminated[is_step]
    return ControlLog(lengths[lengths > 0], *steps, roles["obs"], roles["action"], _describe(roles))


def _roles(table: Table, settings: ControlDataSettings) -> dict[str, list[str]]:
    """The columns of each role."""
    columns, roles = settings.columns, dict[str, list[str]]()
    free = [name for name in table.names if not matches(name, columns.ignore)]
    names = "episode", "step", "reward", "terminated", "action", "obs"
    for role in sorted(names, key=lambda role: _is_a_pattern(getattr(columns, role))):  # exact names claim first
        given = getattr(columns, role)
        default = [role, f"{role}_*"] if role in ("obs", "action") else [role]
        patterns = default if given is None else [given] if isinstance(given, str) else given
        found = [_by_number([name for name in free if matches(name, [pattern])]) for pattern in patterns]
        if given is not None and [] in found:
            raise ConfigError(
                f"data.columns.{role}={patterns[found.index([])]}, but {table.path} has no such column, or it has "
                f"another role. It has {listed(table.names)}."
            )
        if given is None and (unclear := _unclear(role, [name for group in found for name in group])):
            raise ConfigError(
                f"{table.path}: is {unclear} a part of {role}? If not, set data.columns.ignore={unclear}. If so, name "
                f"all its columns in data.columns.{role}."
            )
        roles[role] = list(dict.fromkeys(name for group in found for name in group))
        free = [name for name in free if name not in roles[role]]
    for role in "episode", "step", "obs", "action":
        if not roles[role]:
            lists = f" It cannot read lists in a cell, as in {table.nested[0]}." if table.nested else ""
            example = "[A,B]" if role in ("obs", "action") else "NAME"
            raise ConfigError(
                f"{table.path} has no column for {role}. Name yours with data.columns.{role}={example}. "
                f"It has {listed(table.names)}.{lists}"
            )
    for role, likely in _LIKELY_NAMES.items():
        if not roles[role] and (name := next((name for name in free if name in likely), None)):
            meaning = "it is 1 only where an episode really ended" if role == "terminated" else "it is the reward"
            raise ConfigError(
                f"{table.path} has no column {role}, but one named {name}. If {meaning}, set "
                f"data.columns.{role}={name}. If not, set data.columns.ignore={name}."
            )
    if unused := [name for name in (*free, *table.nested) if name not in ("truncated", "__index_level_0__")]:
        warnings.warn(f"Columns not used: {listed(unused)}.", Notice, stacklevel=1)
    return roles


def _unclear(role: str, names: list[str]) -> str | None:
    """Such as action_prob beside action, or obs_next_0, which would tell the future."""
    return next((name for name in names if name != role and (role in names or "next" in name.split("_"))), None)


def _is_a_pattern(given: str | tuple[str, ...] | None) -> bool:
    return given is None or "*" in "".join(given)


def _by_number(names: list[str]) -> list[str]:
    """In the file's order, unless they differ only in a number."""
    parts = [re.fullmatch(r"(.*?)(\d+)", fold(name)) for name in names]
    if len({part and part[1] for part in parts}) != 1 or None in parts:
        return names
    return [name for _, name in sorted((int(part[2]), part[0]) for part in parts if part)]


def _in_order(table: Table, episode_name: str, step_name: str) -> tuple[np.ndarray, np.ndarray]:
    """The table's rows by episode and step, and the index of each one's episode."""
    everything = np.arange(len(table))
    (episode, ids), step = table.labels(episode_name, everything), table.order(step_name, everything)
    rows = np.lexsort((step, episode))
    episode, step = episode[rows], step[rows]
    within, distance = episode[1:] == episode[:-1], np.diff(step)
    usual = np.quantile(distance[within], 0.25, method="lower") if within.any() else 1

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if (wrong := np.flatnonzero(within & wrong)).size:
            before, after = rows[wrong[0]], rows[wrong[0] + 1]
            values = {"before": table.value(step_name, before), "after": table.value(step_name, after)}
            text = problem.format(**values, step=step_name, row=table.row_number(before))
            table.refuse(after, f"{episode_name} {ids[episode[wrong[0]]]} {text}")

    refuse(distance == 0, "repeats {step} {after}, as in row {row}. Delete one, or give each episode an id of its own.")
    gap = "has a gap: {step} {after} follows {before}. Add the missing rows, or start a new episode there."
    refuse(distance > _GAP * usual, gap)
    return rows, episode


def _numbers(table: Table, name: str, rows: np.ndarray, optional: bool = False) -> np.ndarray:
    if not table.is_numeric(name):
        raise ConfigError(
            f"{table.path}: {name} holds text, and a control log needs numbers. Give each of its values a number or a "
            f"column of 0 and 1, or set data.columns.ignore={name}."
        )
    return table.numbers(name, rows, optional=optional)


def _describe(roles: dict[str, list[str]]) -> str:
    order = "obs", "action", "reward", "episode", "step", "terminated"
    return "Columns: " + "; ".join(f"{role} = {listed(roles[role]) or 'none'}" for role in order) + "."
