"""A rule is named as its user would name it, and earns what it earns in their own loop."""

import functools
import itertools
from collections import deque
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext import ConfigError
from ding_ext.cli import main
from ding_ext.cli.compare import _is_override
from ding_ext.core.reach import Draws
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


class Recall(gymnasium.Env):
    """Half of the episodes show a cue at step 1. The last step pays the cue, and 1 for naming it. No cue is 0."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.cue = 0, int(self.np_random.choice([0, 0, 2, 3]))
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.steps += 1
        obs, done = np.float32([self.steps, self.cue * (self.steps == 1)]), self.steps == 4
        return obs, self.cue + (action == self.cue) if done else 0.0, done, False, {}


def many_recalls(num_envs):
    return gymnasium.vector.SyncVectorEnv([Recall] * num_envs)


class WithReset:
    def reset(self):
        self.cue = 0

    def act(self, obs, unused=None):
        self.cue = max(self.cue, int(obs[1]))
        return self.cue


class WithSlots:
    __slots__ = ("seen",)

    def __init__(self):
        self.seen = deque(maxlen=3)

    def __call__(self, obs):
        self.seen.append(int(obs[1]))
        return self.seen[0]


def in_a_closure():
    """It writes only when a cue comes, and so shows its memory late and in any row."""
    cue = np.zeros(1, int)

    def rule(obs):
        if obs[1]:
            cue[0] = obs[1]
        answer = cue[0]
        if obs[0] == 3:
            cue[0] = 0
        return answer

    return rule


calls, latest = 0, 0


def in_globals(obs):
    """It tells the step by counting its calls, so a single stray call would spoil it for good."""
    global calls, latest
    if calls % 4 == 1:
        latest = int(obs[1])
    calls += 1
    return latest


def in_an_iterator():
    phases, seen = itertools.cycle(range(4)), {}
    return lambda obs: seen.update({next(phases): int(obs[1])}) or seen.get(1, 0)


REMEMBERING = {
    "reset": lambda: functools.partial(WithReset().act, unused=1),
    "slots": WithSlots,
    "closure": in_a_closure,
    "globals": lambda: in_globals,
    "iterator": in_an_iterator,
}


@pytest.mark.parametrize("env", [Recall, many_recalls])
@pytest.mark.parametrize("kind", REMEMBERING)
def test_a_rule_with_memory_earns_what_it_does_in_a_plain_loop_on_the_same_episodes_as_the_others(kind, env):
    for seed in range(2):
        rules = [lambda obs: 0, REMEMBERING[kind](), lambda obs: 0]
        before, remembering, after = ding_ext.compare(rules, {"seed": seed}, env=env, episodes=8).results
        # Always naming 0 earns the cue, or 1 if there is none. The rule must earn the cue and 1, in every episode.
        assert before.returns == after.returns
        assert remembering.returns == [earned + (earned > 1) for earned in after.returns]
        assert len(set(after.returns)) > 1


@pytest.mark.parametrize("rule", ["in_globals", "WithSlots", "closed"])
def test_a_log_of_a_rule_with_memory_holds_whole_right_episodes(rule):
    words = ["--env", f"{HERE}:Recall", "--episodes", "9", "-o", "log.csv", "seed=0"]
    assert main(["collect", f"{HERE}:{rule}", *words]) == 0
    log = pd.read_csv("log.csv")
    assert log[["episode", "step"]].to_numpy().tolist() == [
        [episode, step] for episode in range(9) for step in range(4)
    ]
    assert log.query("step == 3")["action"].tolist() == log.query("step == 1")["obs_1"].tolist()


closed = in_a_closure()


class Forgetful:
    """It works out a table at its first call, keeps a cache and draws random numbers, and none of that is memory."""

    rng = np.random.default_rng(0)

    @functools.cached_property
    def table(self):
        return np.arange(4)

    def __call__(self, obs):
        return self.table[halved(int(obs[1])) + self.rng.integers(2)]


@functools.lru_cache(2)
def halved(number):
    return number // 2


def test_a_rule_without_memory_plays_its_episodes_side_by_side():
    steps = []

    class Counted(gymnasium.vector.SyncVectorEnv):
        def step(self, actions):
            steps.append(len(actions))
            return super().step(actions)

    ding_ext.compare([Forgetful(), "random"], env=lambda num_envs: Counted([Recall] * num_envs), episodes=16)
    assert steps == [16] * 4 * 3  # a round each, and one that the table's first use costs


class Secretive:
    def __getattribute__(self, name):
        raise AttributeError(f"Unknown C global variable {name!r}")


class Homeless(type):
    @property
    def __module__(cls):
        raise AttributeError("__module__")


def test_an_env_may_hold_an_object_that_answers_nothing():
    held = [Secretive(), Homeless("SwigPyObject", (), {})(), rng := np.random.default_rng(0)]
    draws = Draws(held)
    assert not draws.any()
    rng.random()
    assert draws.any()
