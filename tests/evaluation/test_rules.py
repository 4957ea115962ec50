"""A rule is named as its user would name it, and earns what it earns in their own loop."""

import functools
from pathlib import Path

import numpy as np
import pytest

from ding_ext import ConfigError
from ding_ext.cli.compare import _is_override
from ding_ext.policies.rule import is_rule, load_rule, rule_name

HERE = "tests.evaluation.test_rules"


def top_up(obs, level=10, packs=()):
    return level - obs + sum(packs)


class TopUp:
    def __init__(self, level=10):
        self.level = level

    def __call__(self, obs):
        return self.level - obs


@pytest.mark.parametrize(
    ("name", "order"),
    [
        (f"{HERE}:top_up", 7),
        (f"{HERE}:top_up(level=-12, packs=[1, 2])", -12),
        (f"{HERE}:TopUp(level=12)", 9),
        ("lr=0.1/rule.py", 6),
        ("lr=0.1/rule.py(times=3)", 9),
        ("lr=0.1/rule.py:other", -3),
    ],
)
def test_a_rule_is_found_by_its_name(name, order):
    Path("lr=0.1").mkdir()
    Path("lr=0.1/rule.py").write_text("def rule(obs, times=2):\n    return times * obs\nother = lambda obs: -obs")
    assert is_rule(name)
    assert not _is_override(name)
    assert load_rule(name, "baseline")(3) == order


def test_what_is_no_rule():
    assert not any(map(is_rule, ["random", "runs/a", "runs/a.py/best.pt", r"C:\runs\a"]))
    assert all(map(_is_override, ["seed=1", "env.kwargs.rule=a:b(c=1)", "env.kwargs.file=a.py"]))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"{HERE}:top_up(levl=12)", "Did you mean level"),
        (f"{HERE}:TopUp(levl=12)", "Did you mean level"),
        (f"{HERE}:top_up(12)", "by its keyword"),
        (f"{HERE}:top_up(level=1, level=2)", "once"),
        (f"{HERE}:top_up(level=12", "by its keyword"),
        (f"{HERE}:top_up(level=open('ran', 'w'))", "must be a literal"),
        (f"{HERE}:HERE", "must be a function"),
        ("absent.py", "cannot import absent.py"),
        ("runs/absent", "no run folder"),
    ],
)
def test_a_wrong_name_is_refused_with_the_cause(name, message):
    with pytest.raises(ConfigError, match=message):
        load_rule(name, "baseline")
    assert not Path("ran").exists()


def test_every_callable_has_a_readable_name():
    assert (
        rule_name(functools.partial(top_up, level=np.int64(3), packs=np.ones(99))) == "top_up(level=3, packs=ndarray)"
    )
    assert [rule_name(TopUp()), rule_name(TopUp().__call__)] == ["TopUp", "TopUp.__call__"]
    assert rule_name(lambda obs: 0).startswith("lambda at line ")
