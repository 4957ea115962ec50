"""A small rule as the text of a Python file. A user's names enter it only as identifiers of our making, or by repr."""

import builtins
import keyword
import math
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.control_logs.record import Record
from ding_ext.core.items import bounds
from ding_ext.core.spaces import ACTION_MASK, BARE_OBSERVATION, ListSpace, Path, has_action_mask, space_map
from ding_ext.core.trees import at_path
from ding_ext.explaining.fitting import Split, encoded, fit_line, fit_scores, fit_tree, rounded
from ding_ext.explaining.table import Column, Table
from ding_ext.policies import Policy
from ding_ext.policies.rule import RulePolicy

_FILE = '''"""A small rule that imitates a learned policy. explain.html says how well."""
{imports}

def decide({parameters}):
{body}


def rule({given}):
{wiring}
'''
_LEGAL = """if {mask} is not None:
    legal = {first} + np.flatnonzero({mask})
    action = int(legal[abs(legal - action).argmin()])
"""


def write_rule(table: Table, x: np.ndarray, y: np.ndarray, ordered: Sequence[bool], leaves: int | None) -> str:
    """A tree with at most so many `leaves`, or with None a formula for each action."""
    variables = _identifiers([column.name for column in (*table.inputs, *table.actions)])
    if leaves is None:
        results = variables[len(table.inputs) :]
        formulas = zip(results, table.actions, y.T, ordered, strict=True)
        body = "".join(_formula(x, variables, *each) for each in formulas) + f"return {', '.join(results)}"
    else:
        body = _branches(fit_tree(x, encoded(y, ordered), leaves, 0.001), y, table.actions, ordered, variables)
    words = set(re.findall(r"[^\s(),:]+", body))
    used = {name: column for name, column in zip(variables, table.inputs, strict=False) if name in words}
    given, wiring = _wiring(table, "".join(f"    {name}={_reading(table, each)},\n" for name, each in used.items()))
    body, wiring = (textwrap.indent(part, "    ") for part in (body, wiring))
    imports = "\nimport numpy as np\n" if "np." in wiring else ""
    return _FILE.format(imports=imports, parameters=", ".join(used), body=body, given=given, wiring=wiring)


def in_log_terms(source: str, record: Record) -> str:
    """With a `rule` that takes and gives the log's texts, as the policy's `act` does."""
    owners = {f"{name}={text}": (name, f" == {text!r}") for name, texts in record.labels.items() for text in texts}
    readings = [owners.get(name, (name, "")) for name in record.names[0]]
    columns = list(dict.fromkeys(name for name, _ in readings))
    numbers = ", ".join(f"obs[{columns.index(name)}]{test}" for name, test in readings)
    body = f"action = on_numbers([{numbers}])\nreturn action"
    if record.labels.keys() & (names := record.names[1]):
        parts = [f"action[{at}]" for at in range(len(names))] if names[1:] else ["action"]
        texts = (record.labels.get(name) for name in names)
        spelled = (f"{each!r}[int({part})]" if each else part for each, part in zip(texts, parts, strict=True))
        body = body.removesuffix("action") + ", ".join(spelled)
    rule = f"def rule(obs):\n    # obs has a value for each of {columns!r}.\n{textwrap.indent(body, '    ')}\n"
    return source.replace("\ndef rule(", "\ndef on_numbers(") + f"\n\n{rule}"


def as_policy(source: str, table: Table) -> Policy:
    """What is measured is the file itself."""
    namespace: dict[str, Any] = {}
    exec(source, namespace)
    rule, task = namespace["rule"], table.task
    if not has_action_mask(task.observation_space) or not task.interface.bare:
        return RulePolicy(rule, "rule.py", task)
    with_mask = task._replace(interface=task.interface._replace(bare=False))
    return RulePolicy(lambda obs: rule(obs[BARE_OBSERVATION], obs[ACTION_MASK]), "rule.py", with_mask)


def _identifiers(names: Sequence[str]) -> list[str]:
    found, taken = list[str](), {*keyword.kwlist, *vars(builtins), "scores"}
    for name in names:
        letters = (each if f"_{each}".isidentifier() else " " for each in unicodedata.normalize("NFKC", name))
        word = "_".join("".join(letters).split()).strip("_")
        word = word if word.isidentifier() else f"x_{word}"
        while word in taken or word in found:
            word += "_"
        found.append(word)
    return found


def _formula(x: np.ndarray, names: Sequence[str], result: str, column: Column, y: np.ndarray, is_ordered: bool) -> str:
    values, space = [rounded(value, 0) for value in np.unique(y)], column.field.space
    if len(values) == 1:
        return f"{result} = {values[0]}\n"
    if not is_ordered:
        if len(scores := fit_scores(x, y, names)) == 1:
            return f"{result} = {values[1]} if {scores[0]} > 0 else {values[0]}\n"
        entries = "".join(f"    {value}: {score},\n" for value, score in zip(values, scores, strict=True))
        return f"scores = {{\n{entries}}}\n{result} = max(scores, key=scores.get)\n"
    line, floor, ceiling = fit_line(x, y, names)
    is_whole, (low, high) = space.dtype.kind != "f", _bounds(column)
    limited = f"round({result})" if is_whole else result
    for function, fitted, bound in ("max", floor, low), ("min", ceiling, high):
        bound = bound if fitted is None else np.clip(rounded(fitted, 1 if is_whole else y.std() / 100), low, high)
        limited = f"{function}({limited}, {rounded(bound, is_whole)})" if np.isfinite(bound) else limited
    return f"{result} = {line}\n{result} = {limited}\n"


def _bounds(column: Column) -> tuple[float, float]:
    """The widest of any item."""
    ends = bounds(column.field.space)[column.at]
    return float(ends.min()), float(ends.max())


def _branches(
    node: Split | np.ndarray, y: np.ndarray, columns: Sequence[Column], ordered: Sequence[bool], names: Sequence[str]
) -> str:
    if isinstance(node, Split):
        below, rest = (_branches(side, y, columns, ordered, names) for side in (node.below, node.rest))
        test = f"if {names[node.column]} < {node.threshold}:"
        return rest if below == rest else f"{test}\n{textwrap.indent(below, '    ')}\n{rest}"
    answers = []
    for values, column, is_ordered in zip(y.T, columns, ordered, strict=True):
        kinds, counts = np.unique(values[node], return_counts=True)
        step = values.std() / 100 if column.field.space.dtype.kind == "f" else 1
        answer = rounded(values[node].mean(), step) if is_ordered else kinds[counts.argmax()]
        answers.append(str(rounded(np.clip(answer, *_bounds(column)), step == 1)))
    return f"return {', '.join(answers)}"


def _indexed(table: Table, path: Path) -> str:
    return "obs" + "".join(f"[{key!r}]" for key in path[table.task.interface.bare :])


def _is_stacked_list(table: Table, path: Path) -> bool:
    return getattr(at_path(table.task.observation_space, path), "stacked", False)


def _reading(table: Table, column: Column) -> str:
    path, inner, _ = column.field
    keys, item = "".join(f"[{key!r}]" for key in inner or ()), "[item]" if path in table.items else ""
    index = "".join(f"[{each}]" for each in column.place)
    return f"float({_indexed(table, path)}{keys + item if _is_stacked_list(table, path) else item + keys}{index})"


def _wiring(table: Table, arguments: str) -> tuple[str, str]:
    """The parameters and the body of `rule`: from the env's observation to `decide`, and on to the env's action."""
    call, space, task = f"decide(\n{arguments})", table.action_space, table.task
    if table.items:
        path, inner, _ = next(column.field for column in table.inputs if column.field.path in table.items)
        count = _indexed(table, path + (inner if inner and _is_stacked_list(table, path) else ()))
        each = textwrap.indent(f"{call}\nfor item in range(len({count}))", "    ")
        actions = f"actions = np.array([\n{each}\n]).reshape(-1, {len(table.actions)})\n"
        if isinstance(space, ListSpace) and not space.stacked:
            return "obs", f"{actions}return tuple({_nested(table, 'action', ())} for action in actions)"
        return "obs", f"{actions}return {_nested(table, 'actions', (-1,))}"
    if not isinstance(space, spaces.Discrete):
        return "obs", f"action = {call}\naction = np.ravel(action)\nreturn {_nested(table, 'action', ())}"
    if not has_action_mask(task.observation_space):
        return "obs", f"return {call}"
    given, mask = (f"obs, {ACTION_MASK}=None", ACTION_MASK) if task.interface.bare else ("obs", f"obs[{ACTION_MASK!r}]")
    return given, f"action = {call}\n{_LEGAL.format(mask=mask, first=space.start)}return action"


class _Code(str):
    __repr__ = str.__str__


def _nested(table: Table, array: str, rows: tuple[int, ...]) -> str:
    """An expression that gives the numbers of that array the nesting, dtypes and shapes of the env's action."""
    start = 0

    def leaf(space: spaces.Space) -> _Code:
        nonlocal start
        is_stacked = table.actions[start].is_stacked
        shape = space.shape[is_stacked:]
        first, start = start, start + math.prod(shape)
        if isinstance(space, spaces.Discrete) and not rows:
            return _Code(f"int({array}[{first}])")
        numbers = f"{array}[..., {first}:{start}].reshape({rows + shape})"
        if is_stacked and ((ends := bounds(space)) != ends[:, :1]).any():  # the items differ in their bounds
            numbers += f".clip(*{np.nan_to_num(ends).tolist()})"
        return _Code(f"{numbers}.astype({space.dtype.name!r})")

    return repr(space_map(leaf, getattr(table.action_space, "element", table.action_space)))
