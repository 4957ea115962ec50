import ctypes.util
import importlib.util

import dm_env
import numpy as np
import pytest
from bsuite import sweep
from dm_env import specs
from gym import spaces

import ding_ext
from ding_ext import make_env
from ding_ext.core.errors import ConfigError
from ding_ext.core.trees import leaves
from ding_ext.envs import DMEnv
from ding_ext.envs.dm.adapter import spec_to_space
from ding_ext.envs.dm.registered import import_suite
from tests.toys import finish, start


class Scripted(dm_env.Environment):
    """Gives one step of each discount, the last of which ends the episode. It validates its actions."""

    def __init__(self, observation=None, action=None, discounts=(1.0,)):
        self.observation, self.action = observation or specs.Array((), float), action or specs.DiscreteArray(2)
        self.discounts, self.closed = discounts, False

    def observation_spec(self):
        return self.observation

    def action_spec(self):
        return self.action

    def reward_spec(self):
        return specs.BoundedArray((), float, -1, 2)

    def reset(self):
        self.left = list(self.discounts)
        return dm_env.restart(np.ones(self.observation.shape, self.observation.dtype))

    def step(self, action):
        for spec, value in zip(leaves(self.action), leaves(action), strict=True):
            spec.validate(value)
        discount = self.left.pop(0)
        kind = dm_env.StepType.MID if self.left else dm_env.StepType.LAST
        return dm_env.TimeStep(kind, None, discount, np.full(self.observation.shape, 7, self.observation.dtype))

    def close(self):
        self.closed = True


@pytest.mark.parametrize(
    ("spec", "low", "high"),
    [
        (specs.Array((), np.float64), -np.inf, np.inf),
        (specs.Array((2,), np.uint8), [0, 0], [255, 255]),
        (specs.Array((1,), np.int64), [-(2**63)], [2**63 - 1]),
        (specs.Array((1,), bool), [False], [True]),
        (specs.BoundedArray((2,), np.float32, -1, 1), [-1, -1], [1, 1]),
        (specs.BoundedArray((2, 2), np.int32, [0, 1], 5), [[0, 1], [0, 1]], [[5, 5], [5, 5]]),
        (specs.BoundedArray((2, 1), float, [[0], [1]], [[2], [3]]), [[0], [1]], [[2], [3]]),
    ],
)
def test_arrays_become_boxes(spec, low, high):
    env = DMEnv(Scripted(spec))
    space = env.observation_space
    assert (space.low.tolist(), space.high.tolist(), space.dtype, space.shape) == (low, high, spec.dtype, spec.shape)
    assert env.reset() in space


def test_nests_keep_their_order_and_errors_name_the_path():
    space = spec_to_space({"z": [specs.DiscreteArray(3)], "a": (specs.DiscreteArray(2),)}, "obs")
    assert list(space.spaces.items()) == [
        ("z", spaces.Tuple([spaces.Discrete(3)])),
        ("a", spaces.Tuple([spaces.Discrete(2)])),
    ]
    with pytest.raises(ConfigError, match=r"observation_spec\(\)\['a'\]\[1\] is StringArray"):
        DMEnv(Scripted({"a": [specs.DiscreteArray(2), specs.StringArray(())]}))


@pytest.mark.parametrize(
    ("last", "discount", "truncated"), [(0.0, 0, False), (0.3, 0.3, True), (None, 0, False), (np.ones(2), 1, True)]
)
def test_discounts_and_the_end_of_an_episode(last, discount, truncated):
    env = DMEnv(Scripted(discounts=(0.5, last)))
    env.reset()
    assert env.step(0) == (7, 0, False, {"discount": 0.5, "TimeLimit.truncated": False})
    assert env.step(np.array([1])) == (7, 0, True, {"discount": discount, "TimeLimit.truncated": truncated})
    with pytest.raises(RuntimeError, match="reset"):
        env.step(0)


def test_actions_are_cast_and_the_rest_is_forwarded():
    inner = Scripted(action={"move": specs.BoundedArray((2,), np.float64, -1, 1), "key": specs.DiscreteArray(3)})
    env = DMEnv(inner)
    env.reset()
    assert env.step({"move": np.float32([0, 1]), "key": 2})[2]
    assert env.reward_range == (-1, 2)
    samples = [(env.seed(4), env.action_space.sample()) for _ in range(2)]
    np.testing.assert_equal(*samples)
    env.close()
    assert inner.closed


def test_render_falls_back_to_an_image_observation():
    env = DMEnv(Scripted(specs.Array((4, 5, 1), np.uint8)))
    env.reset()
    env.step(0)
    np.testing.assert_array_equal(env.render("rgb_array"), np.full((4, 5, 3), 7))
    env = DMEnv(Scripted())
    env.reset()
    with pytest.raises(ConfigError, match="no camera"):
        env.render("rgb_array")


FAMILIES = sorted({name.partition("/")[0] for name in sweep.SWEEP if "mnist" not in name})
TASKS = [("dm_control", {"domain": domain, "task": task}) for domain, task in import_suite().BENCHMARKING]
TASKS += [("dm_bsuite", {"bsuite_id": f"{family}/1"}) for family in FAMILIES]


@pytest.mark.parametrize(("name", "settings"), TASKS, ids=["-".join(settings.values()) for _, settings in TASKS])
def test_every_task_steps_inside_its_space_and_follows_its_seed(name, settings):
    env, traces = make_env(name, **settings), []
    for _ in range(2):
        env.seed(3)
        observations, rewards = [env.reset()], []
        for _ in range(12):
            obs, reward, done, _ = env.step(env.random_action())
            observations += [obs, env.reset()] if done else [obs]
            rewards.append(reward)
        assert all(obs in env.observation_space for obs in observations)
        traces.append((observations, rewards))
    np.testing.assert_equal(*traces)


def test_the_seed_does_not_change_which_deep_sea_it_is():
    paths = []
    for seed in 0, 1:
        env = make_env("dm_bsuite", bsuite_id="deep_sea/10")
        env.seed(seed)
        assert env.reset().shape == (30, 30)
        paths.append([env.step(1).obs.argmax() for _ in range(29)])
    assert paths[0] == paths[1]


def test_repeated_actions_sum_their_rewards_and_end_in_a_truncation():
    returns = []
    for repeat in 1, 300:
        env, done = make_env("dm_control", domain="cartpole", task="balance", action_repeat=repeat), False
        env.seed(0)
        env.reset()
        while not done:
            _, _, done, info = env.step(np.float32([0.1]))
        assert info["TimeLimit.truncated"]
        returns.append(info["eval_episode_return"])
    assert returns[0] == pytest.approx(returns[1])


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("dm_control", {"domain": "cartpol", "task": "balance"}, "Did you mean cartpole"),
        ("dm_control", {"domain": "cartpole", "task": "swing_up"}, "Did you mean swingup"),
        ("dm_bsuite", {"bsuite_id": "deepsea/5"}, "Did you mean deep_sea/5"),
        ("dm_env", {"factory": "builtins:print"}, "no dm_env.Environment"),
    ],
)
def test_an_unknown_task_lists_the_near_ones(name, settings, message):
    with pytest.raises(ConfigError, match=message):
        make_env(name, **settings)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[dm\]"'):
        make_env("dm_bsuite", bsuite_id="catch/0")


@pytest.mark.slow
def test_catch_is_learned():
    assert ding_ext.train("bsuite_catch").eval_return_mean >= 0.95


@pytest.mark.slow
def test_deep_sea_needs_deep_exploration():
    task = {"env.bsuite_id": "deep_sea/5", "max_env_step": 40_000}  # size 20: at 14, e_greedy can be lucky
    assert ding_ext.train("bsuite_deep_sea", task).status == "solved"
    assert ding_ext.train("bsuite_deep_sea", task | {"policy.exploration": "e_greedy"}).eval_return_mean <= 0


PIXELS = """
import ding_ext, torch
task = {"env.pixels": True, "env.image_size": 16, "env.action_repeat": 250, "env.collector_env_num": 2,
        "env.n_evaluator_episode": 1, "max_env_step": 16, "policy.random_collect_size": 0, "policy.collect.n_sample": 8}
print(ding_ext.train("dmc_cartpole_td3", task, "run").updates > 0)
torch.optim.Adam([torch.zeros(1, requires_grad=True)])
ding_ext.evaluate("run", video="film.gif")
"""


@pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="needs libegl1, which .ci/run installs")
@pytest.mark.slow
def test_pixels_and_video_work_through_egl_and_adam_may_come_after(tmp_path):
    status, out, err = finish(start("-c", PIXELS, env={"MUJOCO_GL": "egl"}))
    assert (status, out) == (0, "True\n"), err
    assert (tmp_path / "film.gif").stat().st_size > 10_000


@pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="needs libegl1, which .ci/run installs")
@pytest.mark.slow
def test_gymnasiums_mujoco_is_filmed_without_a_display_too(tmp_path, monkeypatch):
    overrides = {"policy.type": "random", "max_env_step": 1, "env.max_episode_steps": 2, "env.n_evaluator_episode": 1}
    ding_ext.train(None, overrides, "run", env="InvertedPendulum-v5")
    for name in "MUJOCO_GL", "DISPLAY":
        monkeypatch.delenv(name, raising=False)
    status, _, err = finish(start("-c", "import ding_ext; ding_ext.evaluate('run', video='film.gif')"))
    assert status == 0, err
    assert (tmp_path / "film.gif").stat().st_size > 10_000


def test_without_a_renderer_pixels_say_what_to_install(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with pytest.raises(ConfigError, match="apt-get install libegl1"):
        make_env("dm_control", domain="cartpole", task="balance", pixels=True)
