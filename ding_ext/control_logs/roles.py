"""Which columns of a table are what."""

import re

from ding_ext.control_logs.log import listed
from ding_ext.control_logs.settings import ControlColumns
from ding_ext.tables.names import fold, matches
from ding_ext.tables.table import Table

Roles = dict[str, list[str]]
_DEFAULTS = {  # in the order in which they claim columns
    "episode": ["episode"],
    "step": ["step"],
    "reward": ["reward"],
    "cost": [],
    "terminated": ["terminated"],
    "truncated": ["truncated", "truncations", "timeout", "timeouts", "timelimit.truncated"],
    "action": ["action", "action_*"],
    "obs": ["obs", "obs_*"],
}
_LIKELY_NAMES = {
    "reward": ["rewards", "rew"],
    "terminated": ["done", "dones", "*terminal", "terminals", "terminations"],
}


def find_roles(table: Table, columns: ControlColumns) -> Roles:
    """The columns of each role, and those that are `unused`."""
    roles, free = Roles(), [name for name in table.names if not matches(name, [*columns.ignore, "__index_level_0__"])]
    unreadable = f" It cannot read lists or bytes, as in {listed(table.nested)}." if table.nested else ""
    has = f"It has {listed(table.names)}.{unreadable}"
    for role in sorted(_DEFAULTS, key=lambda role: _is_a_pattern(getattr(columns, role))):  # exact names claim first
        given = getattr(columns, role)
        patterns = [given] if isinstance(given, str) else _DEFAULTS[role] if given is None else given
        patterns = [] if role == "reward" and columns.cost and not given else patterns
        found = [_by_number([name for name in free if matches(name, [pattern])]) for pattern in patterns]
        roles[role] = list(dict.fromkeys(name for group in found for name in group))
        free = [name for name in free if name not in roles[role]]
        if given and [] in found:
            problem = f"data.columns.{role}={patterns[found.index([])]} names no column, or one with another role."
            table.report("columns", [], f"{problem} {has}")
        elif not roles[role] and role in ("step", "obs", "action"):
            remedy = f"Name yours with data.columns.{role}={'NAME' if role == 'step' else '[A,B]'}."
            table.report("columns", [], f"there is no column for {role}. {remedy} {has}")
        elif given is None and role in ("obs", "action") and (name := _unclear(role, roles[role])):
            remedy = f"If not, set data.columns.ignore={name}. If so, name all its columns in data.columns.{role}."
            table.report("columns", [], f"is {name} a part of {role}? Its name leaves that open. {remedy}")
    if roles["reward"] and roles["cost"]:
        table.report("columns", [], "data.columns.cost stands in place of data.columns.reward. Set only one.")
    for role, likely in _LIKELY_NAMES.items():
        if (name := next((name for name in free if matches(name, likely)), None)) is None:
            continue
        if role == "terminated" and roles[role]:  # then it marks the ends of both kinds
            roles["truncated"].append(free.pop(free.index(name)))
        elif not roles[role] and not (role == "reward" and roles["cost"]):
            meaning = "it is 1 only where an episode really ended" if role == "terminated" else "it is the reward"
            remedy = f"If {meaning}, set data.columns.{role}={name}. If not, set data.columns.ignore={name}."
            table.report("columns", [], f"there is no column {role}, but one named {name}. {remedy}")
            roles[role].append(free.pop(free.index(name)))
    order = "obs", "action", "cost" if roles["cost"] else "reward", "episode", "step", "terminated", "truncated"
    table.notes.append("Columns: " + "; ".join(f"{role} = {listed(roles[role]) or 'none'}" for role in order) + ".")
    return roles | {"unused": free}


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
