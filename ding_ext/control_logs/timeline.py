"""Putting a table's rows in order, and finding where and how their episodes end."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ding_ext.control_logs.roles import Roles
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.tables.names import matches
from ding_ext.tables.table import Table

_GAP = 1.5  # times the usual distance between two steps
_DAY = 86_400 * 10**9  # in nanoseconds
_ZONES = "UTC", "Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney"
_ODD_ENDS = 0.01  # the share of episodes that may end at an unusual step, as the last one of an export does


class Timeline(NamedTuple):
    rows: np.ndarray  # of the table, by episode and step. The other arrays follow them
    is_last: np.ndarray  # of its episode
    before_gap: np.ndarray
    clock: np.ndarray  # the step, or its time of day


def timeline(
    table: Table, roles: Roles, rows: np.ndarray, readings: np.ndarray, settings: ControlDataSettings
) -> Timeline:
    """`readings` [rows, numbers] tell which rows are exact duplicates."""
    if not len(rows):
        table.report("missing", [], f"no row has its {' and '.join(roles['episode'] + roles['step'])}. Fill them in.")
        table.stop_at_problems()
    ids = [table.labels(name, rows)[0] for name in roles["episode"]]
    episode = np.unique(ids, axis=1, return_inverse=True)[1] if ids[1:] else ids[0] if ids else 0 * rows
    remedy = "Correct it, or add it to data.missing and set data.gaps=split to leave such rows out."
    step = np.sum([table.order(name, rows, remedy) for name in roles["step"]], 0)
    if not (kept := table.is_sound(roles["step"], rows)).any():
        table.stop_at_problems()
    if (is_copy := pd.DataFrame(readings).assign(episode=episode, step=step).duplicated().to_numpy() & kept).any():
        table.notes.append(f"Rows left out as exact duplicates: {is_copy.sum():,}.")
    rows, episode, step = (array[kept & ~is_copy] for array in (rows, episode, step))
    is_time = not table.is_numeric(roles["step"][0])
    clock, step = (step % _DAY, _as_elapsed(episode, step)) if is_time else (step, step)
    order, repeats, gaps = _in_order(episode, step)
    rows, episode, name = rows[order], episode[order], roles["step"][-1]

    def report(kind: str, wrong: np.ndarray, problem: str) -> None:
        if len(places := np.flatnonzero(wrong)):
            before, after = rows[places[rows[places + 1].argmin()] :][:2]
            subject = ", ".join(f"{each} {table.value(each, after)}" for each in roles["episode"]) or "the history"
            values = {"before": table.value(name, before), "after": table.value(name, after)}
            text, remedy = problem.split(". ", 1)
            text = text.format(**values, step=name, row=table.row_number(before))
            table.report(kind, rows[places + 1], f". {remedy}", f"{subject} {text}")

    remedy = "Delete one, or name the columns that tell the episodes apart with data.columns.episode=[A,B]."
    report("repeat", repeats, "repeats {step} {after}, as in row {row}. " + remedy)
    if settings.gaps != "split":
        report("gap", gaps, "has a gap: {step} {after} follows {before}. Set data.gaps=split to cut episodes there.")
    return Timeline(rows, np.diff(episode, append=-1) != 0, np.r_[gaps, False], clock[order])


def _in_order(episode: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order, and for each row in it but the last whether the next one repeats its step, or follows a gap."""
    order = np.lexsort((step, episode))
    within, distance = np.diff(episode[order]) == 0, np.diff(step[order])
    usual = np.quantile(distance[moves], 0.25, method="lower") if (moves := within & (distance > 0)).any() else 1
    return order, within & (distance == 0), within & (distance > _GAP * usual)


def _as_elapsed(episode: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Times with no jumps for summer time, nor for weekends between dates, if that leaves fewer gaps and repeats."""

    def count_faults(reading: np.ndarray) -> int:
        return int(np.sum(_in_order(episode, reading)[1:]))

    if not count_faults(times):
        return times
    days = times.astype("datetime64[ns]").astype("datetime64[D]")
    if np.is_busday(days).all() and len(np.unique(times)) == len(np.unique(days)):
        return np.busday_count(days.min(), days)
    # Of an hour that comes twice, the first is summer's.
    is_summer = ~pd.DataFrame({"episode": episode, "time": times}).duplicated(
        keep="first" if times[0] <= times[-1] else "last"
    )
    local = [pd.DatetimeIndex(times).tz_localize(zone, is_summer.to_numpy(), "NaT") for zone in _ZONES]
    return min((each.asi8 for each in local if not each.hasnans), key=count_faults)


def ends(
    table: Table, roles: Roles, line: Timeline, is_step: np.ndarray, settings: ControlDataSettings
) -> tuple[Timeline, np.ndarray]:
    """With any ends that columns put in one long history, and [episodes] bool: which really ended."""
    flags = {
        name: np.nan_to_num(table.numbers(name, line.rows, optional=True))
        for name in (*roles["terminated"], *roles["truncated"])
    }
    if not roles["episode"]:
        line = line._replace(is_last=np.any([line.is_last, *flags.values()], 0))
    episode, may_end = line.is_last.cumsum() - line.is_last, line.is_last | ~np.roll(is_step, -1)
    for name, values in flags.items():
        table.require(name, line.rows, np.isin(values, (0, 1)), "and should be 0 or 1, or true or false.")
        problem = "but its episode has later steps. Give those an id of their own, or set data.columns.episode=[]."
        table.require(name, line.rows, (values == 0) | may_end, problem, "ends")
    ended, cut = (
        np.bincount(episode, sum((flags[name] for name in roles[role]), 0.0 * episode)) > 0
        for role in ("terminated", "truncated")
    )
    if roles["terminated"]:
        return line, ended & ~(cut & matches(roles["terminated"][0], ["done*"]))  # done is 1 at both kinds of end
    if roles["truncated"]:
        return line, ~cut
    lengths = np.bincount(episode)
    if settings.ends is None and (roles["reward"] or roles["cost"]):
        _ask_about_ends(table, roles, line, may_end, lengths)
    is_longest = lengths == lengths.max()  # as many may be, and then a limit of steps has cut them
    return line, (settings.ends == "terminated") & ~(is_longest & (1 < is_longest.sum() < len(lengths)))


def _ask_about_ends(table: Table, roles: Roles, line: Timeline, may_end: np.ndarray, lengths: np.ndarray) -> None:
    """To take an end that the actions caused for a cut would hide what those actions cost."""
    for name in roles["unused"]:
        cells = table.cells(name)[line.rows]
        if len(usual := np.unique(cells[~may_end])) == 1 < (~may_end).sum() and (marked := cells != usual[0]).any():
            remedy = f"If it is 1 where one really ended, set data.columns.terminated={name}. If not, set data.ends."
            return table.report("ends", line.rows[marked], f"{name} seems to tell how episodes ended. {remedy}")
    last = line.clock[line.is_last]
    is_odd = lengths != np.bincount(lengths).argmax()
    is_odd &= last != pd.Series(last).mode()[0] if np.ptp(line.clock) else True
    if is_odd.sum() > max(1, _ODD_ENDS * len(lengths)) + line.before_gap.sum():  # a gap may as well swallow an end
        problem = f"episodes have from {lengths.min():,} to {lengths.max():,} steps, and no column says why"
        remedy = (
            "If the shorter ones really ended, as by a failure, set data.ends=terminated. If only their recording "
            "stopped, set data.ends=truncated. If some did, name a column that says which with data.columns.terminated."
        )
        table.report("ends", line.rows[line.is_last][is_odd], f"{problem}. {remedy}")
