"""A user's rule, a function from one observation to one action, as a Policy."""

import ast
import functools
import inspect
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
from gym import spaces

from ding_ext.core.actions import ActionScale
from ding_ext.core.conversion import fit, join_lists, split_into_lists
from ding_ext.core.errors import ConfigError, EnvError, RunError, describe, suggest
from ding_ext.core.imports import import_object
from ding_ext.core.items import ListedItems
from ding_ext.core.protocols import Task
from ding_ext.core.reach import Holdings
from ding_ext.core.serving import as_env_observation
from ding_ext.core.spaces import ListSpace, space_map
from ding_ext.core.trees import Tree, batch_size, replace_rows, take
from ding_ext.policies.base import Extras, Policy
from ding_ext.policies.random import RandomPolicy
from ding_ext.settings.modules import find_modules

Rule = Callable[[Any], Any]
_CLOSELY = 32, 6_000  # a batch's first calls are watched one by one: at most so many, and at so much `Holdings.cost`
_NAMED = re.compile(r"(?:(?P<file>.+?\.py)(?=$|[:(])|(?P<module>[\w.]+)(?=:\w))(?::(?P<name>[\w.]+))?(?P<call>\(.*)?")


def is_rule(candidate: object) -> bool:
    """Whether it is a callable, or has the form of a rule's name. Nothing is imported."""
    return callable(candidate) or bool(_NAMED.fullmatch(str(candidate)))


def load_rule(candidate: Rule | str | Path, setting: str) -> Rule:
    """A callable, `module:name`, `file.py:name`, or `file.py` for its `rule`. A name may end in `(key=literal)`.

    A class is built with those keywords, and its instance is the rule. `setting` is what to call it in an error.
    """
    rule: Any = candidate
    keywords, subject = {}, f"{setting}={rule_name(candidate)}"
    if not callable(rule):
        if not (named := _NAMED.fullmatch(str(candidate))):
            raise ConfigError(f"{subject} is no run folder. Give one, or module:function, or a .py file, or random.")
        keywords, name = _keywords(named["call"] or "()", subject), named["name"] or "rule"
        if named["file"]:
            rule = getattr(_run_file(Path(named["file"]).expanduser(), subject), name, None)
        else:
            find_modules({setting: f"{named['module']}:{name}"}, {}, [Path.cwd()], trusted=True)
            rule = import_object(f"{named['module']}:{name}", setting)
        if not callable(rule):
            raise ConfigError(f"{subject}: {name} must be a function from one observation to one action.")
    _check_call(rule, keywords, subject)
    if not isinstance(rule, type):
        return functools.partial(rule, **keywords) if keywords else rule
    try:
        instance = rule(**keywords)
    except Exception as error:
        raise ConfigError(f"{subject} cannot be built. {describe(error)}") from error
    if not callable(instance):
        raise ConfigError(f"{subject} needs a __call__ method from one observation to one action.")
    return instance


def parameters_of(name: str) -> dict[str, Any]:
    """Those of a named rule that have a value, by its own keywords or by their defaults."""
    rule, keywords = load_rule(name, "tune"), _split(name)[1]
    is_built = not inspect.isroutine(rule) and not isinstance(rule, functools.partial)
    parameters = inspect.signature(type(rule) if is_built else rule).parameters
    return {key: each.default for key, each in parameters.items() if each.default is not each.empty} | keywords


def with_keywords(name: str, keywords: dict[str, Any]) -> str:
    bare, given = _split(name)
    given |= keywords
    return f"{bare}({', '.join(f'{key}={value!r}' for key, value in given.items())})" if given else bare


def rule_name(candidate: Rule | str | Path) -> str:
    if isinstance(candidate, functools.partial):
        given = [*map(_short, candidate.args), *(f"{key}={_short(x)}" for key, x in candidate.keywords.items())]
        return f"{rule_name(candidate.func)}({', '.join(given)})"
    if not callable(candidate):
        return str(candidate)
    if inspect.ismethod(candidate):
        return candidate.__qualname__.rpartition("<locals>.")[2]
    name = getattr(candidate, "__name__", type(candidate).__name__)
    return f"lambda at line {candidate.__code__.co_firstlineno}" if name == "<lambda>" else name


def _split(name: str) -> tuple[str, dict[str, Any]]:
    call = named["call"] if (named := _NAMED.fullmatch(name)) else None
    return name.removesuffix(call or ""), _keywords(call or "()", name)


def _short(value: Any) -> str:
    text = rule_name(value) if callable(value) else repr(value.tolist() if hasattr(value, "tolist") else value)
    return text if len(text) <= 40 and " at 0x" not in text else type(value).__name__


def _keywords(call: str, subject: str) -> dict[str, Any]:
    try:
        node = ast.parse(f"rule{call}", mode="eval").body
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            keywords = {each.arg: ast.literal_eval(each.value) for each in node.keywords if each.arg}
            if len(keywords) == len(node.keywords) + len(node.args):
                return keywords
    except (SyntaxError, RecursionError, MemoryError):
        pass
    except (ValueError, TypeError):
        raise ConfigError(f"{subject}: each value must be a literal, such as 12, 'text' or [1, 2].") from None
    raise ConfigError(f"{subject}: give each argument once and by its keyword, as in module:rule(level=12).")


def _check_call(rule: Callable[..., Any], keywords: dict[str, Any], subject: str) -> None:
    try:
        signature = inspect.signature(rule, follow_wrapped=False)
    except ValueError:  # a compiled function may have none
        return
    obs = [] if isinstance(rule, type) else [None]
    try:
        signature.bind(*obs, **keywords)
    except TypeError as error:
        known = list(signature.parameters)[len(obs) :]
        hint = "".join(f" {suggest(key, known)}" for key in list(keywords.keys() - known)[:1] if known)
        raise ConfigError(f"{subject} does not fit its signature, {signature}: {error}.{hint}") from None


def _run_file(path: Path, subject: str) -> ModuleType:
    """As a module of its own each time, since many such files have one name. It may import its neighbours."""
    module = ModuleType(f"rule_{uuid.uuid4().hex}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{subject}: cannot import {path} ({describe(error)}).") from error
    return module


class RulePolicy(Policy):
    """A rule with memory must see one episode at a time, as in its user's own loop. So it is watched as it plays.

    `has_state` is known at once of a rule with `reset`, and of any other once it has played a round.
    """

    _playing: np.ndarray | None = None  # the rows of a round to ask the rule about. The others get any legal action
    _alone: int | None = None

    def __init__(self, rule: Rule, name: str, task: Task) -> None:
        self._rule, self._name, self.task = rule, name, task
        self._filler, self._holdings, self._has_changed = RandomPolicy.of(task, 0), Holdings(rule), False
        self._reset = _reset_of(rule)
        self.has_state = self._reset is not None or self._holdings.has_iterator

    def begin_round(self, playing: np.ndarray) -> None:
        """It may take rows out of `playing`."""
        self._playing, self._alone = playing, None
        self.reset()

    def end_round(self) -> int | None:
        """Returns the row that had the round to itself once the rule changed what it holds, if it did."""
        self._playing = None
        return self._alone

    def reset(self) -> None:
        try:
            if self._reset is not None:
                self._reset()
        except (Exception, SystemExit) as error:
            raise RunError(f"The rule {self._name} failed in reset(). {describe(error)}") from error

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Tree, Extras]:
        count, answers = batch_size(obs), []
        rows = np.arange(count) if self._playing is None else np.flatnonzero(self._playing)
        is_watched = self._playing is not None and not self.has_state
        closely = min(_CLOSELY[0], 1 + _CLOSELY[1] // (1 + self._holdings.cost))
        if is_watched:
            self._holdings.mark()  # anew, since the env may share objects with the rule
        for index, row in enumerate(rows.tolist()):
            answers.append(self._ask(as_env_observation(self.task, obs, row)))
            if is_watched and (index < closely or index == len(rows) - 1) and self._holdings.changed():
                self._keep_to(row)
                break
        actions, rows = self._as_ours(answers), rows[: len(answers)]
        if isinstance(self.task.action_space, ListSpace):
            actions = self._as_lists(actions, take(obs, rows))
        return actions if len(rows) == count else replace_rows(self._filler.compute_actions(obs)[0], rows, actions), {}

    def for_evaluation(self, seed: int) -> Self:
        return self

    def _keep_to(self, row: int) -> None:
        """One change is no memory yet: many rules load or work out something at their first call."""
        self._holdings, self._alone = Holdings(self._rule), row
        self.has_state, self._has_changed = self._has_changed or self._holdings.has_iterator, True
        if self._playing is not None:
            self._playing[:] = np.arange(len(self._playing)) == row

    def _ask(self, obs: Any) -> Any:
        try:
            return self._rule(obs)
        except (Exception, SystemExit) as error:
            raise RunError(
                f"The rule {self._name} failed on the observation {obs!r:.200}. {describe(error)}"
            ) from error

    def _as_ours(self, actions: list[Any]) -> Tree:
        """Continuous actions are clipped to their bounds. Any other action outside the space is an error."""
        own, rescaled = self.task.interface[:2]
        space = own if rescaled else self.task.action_space
        try:
            batch = fit(space, space_map(lambda _, *values: list(values), space, *actions), batch=(len(actions),))
        except (EnvError, LookupError, TypeError) as error:
            problem = str(error).replace("The env's observation", "Its action")
            raise RunError(f"The rule {self._name} gave an action outside {space}. {problem}") from None
        batch = _clipped(space, batch)
        return ActionScale(space).to_unit(batch).reshape(batch.shape) if rescaled else batch

    def _as_lists(self, actions: np.ndarray, obs: Tree) -> np.ndarray:
        joined, counts = join_lists(self.task.action_space, actions)
        for given, needed in zip(counts, ListedItems(self.task).elements(obs)[1], strict=True):
            if given != needed:
                raise RunError(f"The rule {self._name} gave {given} actions for a list of {needed} elements.")
        return split_into_lists(_clipped(self.task.action_space.element, joined), counts)


def _clipped(space: spaces.Space, batch: Tree) -> Tree:
    return space_map(lambda leaf, x: x.clip(leaf.low, leaf.high) if isinstance(leaf, spaces.Box) else x, space, batch)


def has_state(policy: Policy) -> bool:
    """Whether it can play only one episode at a time."""
    return isinstance(policy, RulePolicy) and policy.has_state


def _reset_of(rule: Any) -> Callable[[], Any] | None:
    """Its own, or that of what it wraps or is a method of."""
    if callable(reset := getattr(rule, "reset", None)):
        return reset
    inner = rule.func if isinstance(rule, functools.partial) else rule.__self__ if inspect.ismethod(rule) else None
    return None if inner is None else _reset_of(inner)
