"""From a table's rows, in any order, to a ControlLog. All its problems are reported at once."""

import dataclasses
import re
import warnings

import numpy as np

from ding_ext.control_logs.confounding import confounder
from ding_ext.control_logs.log import ControlLog, Labels, listed
from ding_ext.control_logs.roles import Roles, find_roles
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.control_logs.timeline import Timeline, ends, timeline
from ding_ext.core.errors import Notice
from ding_ext.policies.parts.behaviour import MOST_OPTIONS
from ding_ext.tables.names import matches
from ding_ext.tables.table import Table

_PLACEHOLDER = re.compile(
    r"-?(9{3,}(\.9+|\.25)?|8{4,}|10{6,}|3276\.?[678]|6553\.?[56]|2147483\d{3}|4294967\d{3}|.*e\+[23]\d)|-99(\.9+)?"
)
_PIECES, _PIECE_LENGTHS = 150, (10, 200)  # of one long history, which needs episodes to hold out


def read_table(settings: ControlDataSettings, known: Labels | None = None) -> ControlLog:
    """`known` are the texts of an earlier log's columns."""
    table, labels = Table(settings), dict(known or {})
    everything, may_leave_out = np.arange(len(table)), settings.gaps == "split" or bool(settings.missing)
    with table.audit():
        roles = find_roles(table, settings.columns)
        outcome, keys = roles["cost"] or roles["reward"], [*roles["episode"], *roles["step"]]
        values = {name: _readings(table, name, labels, settings) for name in (*roles["obs"], *roles["action"])}
        values |= {name: _numbers(table, name, settings) for name in outcome}
        if not (roles["step"] and roles["obs"] and roles["action"]):
            table.stop_at_problems()
        gone = {name: table.cells(name) < 0 for name in keys} | {name: np.isnan(x) for name, x in values.items()}
        rows = everything[~np.any([gone[name] for name in keys], 0)]
        line = timeline(table, roles, rows, np.stack([*values.values()], 1)[rows], settings)
        # An episode's last row may hold only the observation that its last action led to.
        is_step = ~(line.is_last & np.all([gone[name][line.rows] for name in roles["action"]], 0))
        line, ended = ends(table, roles, line, is_step, settings)
        for name in *roles["action"], *outcome:
            gone[name][line.rows[~is_step]] = False
        for name in () if may_leave_out else gone:
            problem = "is missing. Fill it in, or set data.gaps=split to leave such rows out."
            table.require(name, everything, ~gone[name], problem, "missing")
        is_gone = np.any([*gone.values()], 0)
        table.stop_at_problems()
        if not (is_step := is_step & ~is_gone[line.rows]).any():
            table.report(
                "missing", [], "no row has an action and all its readings. List empty columns in data.columns.ignore."
            )
    if is_gone.any():
        table.notes.append(f"Rows left out for a missing value: {is_gone.sum():,}.")
    if unused := [*roles["unused"], *(name for name in table.nested if not matches(name, settings.columns.ignore))]:
        warnings.warn(f"Columns not used: {listed(unused)}.", Notice, stacklevel=1)
    log = _as_log(table, roles, {name: x[line.rows] for name, x in values.items()}, labels, line, is_step, ended)
    others = {name: table.loosely(name) if table.is_numeric(name) else table.cells(name) for name in roles["unused"]}
    return dataclasses.replace(log, confounder=confounder(log, others, line.rows[is_step]))


def _as_log(
    table: Table,
    roles: Roles,
    values: dict[str, np.ndarray],
    labels: Labels,
    line: Timeline,
    is_step: np.ndarray,
    ended: np.ndarray,
) -> ControlLog:
    """`values` and `is_step` follow the timeline's rows. A text observation becomes a column for each of its texts."""
    columns = dict[str, np.ndarray]()
    for name in roles["obs"]:
        one_hots = {
            f"{name}={text}": 1 - np.sign(abs(values[name] - code)) for code, text in enumerate(labels.get(name, ()))
        }
        columns |= one_hots or {name: values[name]}
    obs, action = np.stack([*columns.values()], 1), np.stack([values[name] for name in roles["action"]], 1)
    stops, next_obs = line.is_last | line.before_gap, np.roll(obs, -1, 0)
    next_obs[stops | np.isnan(next_obs).any(1)] = np.nan
    only_observes = line.is_last & np.isnan(action).all(1)
    before_that = np.roll(only_observes, -1) & ~stops
    terminated = (line.is_last | before_that) & ended[line.is_last.cumsum() - line.is_last]
    reward = None
    for name in roles["cost"] or roles["reward"]:
        earned = values[name] + np.where(before_that, np.nan_to_num(np.roll(values[name], -1)), 0)
        reward = (-earned if roles["cost"] else earned)[is_step]
    if gaps := line.before_gap.sum():
        table.notes.append(f"Gaps that cut an episode: {gaps:,}.")
    if not roles["episode"] and line.is_last.sum() == 1:
        length = int(np.clip(len(obs) // _PIECES, *_PIECE_LENGTHS))
        stops = stops | (np.arange(len(obs)) % length == length - 1)
        table.notes.append(f"It is one long history, and an episode is {length} steps of it.")
    lengths = np.bincount((stops.cumsum() - stops)[is_step])
    steps = obs[is_step], next_obs[is_step], action[is_step], reward, terminated[is_step]
    return ControlLog(lengths[lengths > 0], *steps, [*columns], roles["action"], " ".join(table.notes), labels)


def _readings(table: Table, name: str, labels: Labels, settings: ControlDataSettings) -> np.ndarray:
    """Each row's number, or the index of its text in `labels`, which gains the column. NaN where it has none."""
    if name not in labels and table.is_numeric(name):
        return _numbers(table, name, settings)
    values, rows = np.full(len(table), np.nan, np.float32), np.flatnonzero(table.cells(name) >= 0)
    codes, texts = table.labels(name, rows) if len(rows) else (rows, [])
    if len(texts) > MOST_OPTIONS:
        remedy = f"Add any that stand for no reading to data.missing, or set data.columns.ignore={name}."
        table.report("text", [], f"{name} has {len(texts):,} texts, and the limit is {MOST_OPTIONS}. {remedy}")
        return np.zeros_like(values)
    known = labels.setdefault(name, texts)
    values[rows] = np.array([known.index(text) if text in known else -1 for text in texts])[codes]
    problem = f"but the run knows only {listed(known)}. Add it to data.missing to leave such rows out."
    table.require(name, rows, values[rows] >= 0, problem, "text")
    return values


def _numbers(table: Table, name: str, settings: ControlDataSettings) -> np.ndarray:
    """A value such as -9999, far from all others, is refused: it is what historians write for no reading."""
    values = table.numbers(name, rows := np.arange(len(table)), optional=True)
    distinct = np.unique(values[~np.isnan(values)])
    outermost = {
        value: np.format_float_positional(value, trim="-") if abs(value) < 1e20 else str(value)
        for value in (*distinct[:3], *distinct[-3:])
    }
    suspects = {value: text for value, text in outermost.items() if _PLACEHOLDER.fullmatch(text)}
    others = values[~np.isnan(values) & ~np.isin(values, [*suspects])]
    for value, text in suspects.items() if len(others) and not matches(name, settings.verbatim) else ():
        low, high = np.quantile(others, (0.005, 0.995))
        if value < 0 <= low or max(low - value, value - high) > (high - low) * (1 if len(distinct) > 10 else 10):
            missing = ", ".join([*settings.missing, text])
            remedy = f"If it stands for no reading, set data.missing=[{missing}]. If true, set data.verbatim={name}."
            table.require(name, rows, values != value, f"far from its other values. {remedy}", "placeholder")
    return values
