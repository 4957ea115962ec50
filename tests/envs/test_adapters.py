"""Both directions between the loop and an env."""

import contextlib
import random

import gymnasium
import numpy as np
import pytest
import torch
from gym import spaces as gym_spaces
from gymnasium import spaces
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ding_ext
from ding_ext import ConfigError, RunError
from ding_ext.core.imports import name_of
from ding_ext.core.trees import leaves, take
from ding_ext.policies import RandomPolicy
from ding_ext.runs.checkpoints import load_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.sources import resolve
from tests.toys import ToyEnv, metrics, toy_config

SMALL = {"model": {"encoder_hidden_size_list": [8]}, "collect": {"n_sample": 16}}


class Strict(gymnasium.Env):
    """Refuses any action that its space does not contain. Its observations follow from the count of steps."""

    def __init__(self, observations=None, actions=None, observe=None, info=None, length=3):
        self.observation_space, self.action_space = observations or spaces.Discrete(2), actions or spaces.Discrete(2)
        self.observe, self.info, self.length, self.episodes = observe, info, length, 0

    def reset(self, *, seed=None, options=None):
        self.steps, self.episodes = 0, self.episodes + 1
        return self.observation(0), self.details()

    def step(self, action):
        assert action in self.action_space, action
        assert not any(isinstance(leaf, np.ndarray) for leaf in discrete_leaves(self.action_space, action))
        self.steps += 1
        return self.observation(self.steps), 1.0, False, self.steps == self.length, self.details()

    def observation(self, step):
        self.observation_space.seed(step)
        return self.observe(self) if self.observe and self.steps else self.observation_space.sample()

    def details(self):
        return self.info(self) if self.info else {}


def discrete_leaves(space, value):
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = space.spaces if isinstance(space, spaces.Dict) else range(len(space))
        return [leaf for key in keys for leaf in discrete_leaves(space[key], value[key])]
    return [value] if isinstance(space, spaces.Discrete) else []


def config_of(make, policy=None, steps=32, **env):
    return toy_config({"type": "gymnasium", "env_id": name_of(make), **env}, policy or {"type": "random"}, steps)


def started(config, overrides=None):
    plan = resolve(config, overrides)
    envs = plan.source.envs.batch(plan.task)
    envs.reset(0)
    return contextlib.closing(envs)


SHAPES = st.sampled_from([(), (1,), (3,), (2, 3)])
LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
    st.builds(spaces.MultiBinary, st.integers(1, 3)),
    st.builds(
        spaces.MultiDiscrete,
        st.just([2, 3]),
        st.sampled_from([np.int32, np.int64]),
        start=st.sampled_from([None, [-1, 2]]),
    ),
    st.builds(
        spaces.Box, st.sampled_from([0, 1]), st.sampled_from([3, 99]), SHAPES, st.sampled_from([np.uint8, np.int32])
    ),
    st.builds(
        spaces.Box,
        st.sampled_from([-0.1, -1e10]),
        st.sampled_from([0.1, np.inf]),
        SHAPES,
        st.sampled_from([np.float32, np.float64]),
    ),
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=2).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("ab"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=3,
)


@pytest.mark.parametrize("manager", ["base", pytest.param("subprocess", marks=pytest.mark.slow)])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(SPACES, SPACES)
def test_actions_are_in_the_envs_space_and_observations_in_ours(manager, observations, actions):
    config = config_of(lambda: Strict(observations, actions), {"type": "batched_ppo", "normalize_observations": True})
    overrides = {"env_manager.type": manager, "env.collector_env_num": 2}
    policy = resolve(config, overrides).make_policy()
    with started(config, overrides) as envs:
        for count in range(5):
            seen = take(envs.step(policy.compute_actions(envs.obs)[0]).next_obs, (1, ...))
            assert seen in envs.task.observation_space
            expected = Strict(observations).observation(count % 3 + 1)
            for found, given_by_env in zip(leaves(seen), leaves(expected), strict=True):
                np.testing.assert_allclose(found, given_by_env, rtol=1e-6)


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (spaces.Box(0, 1, (2, 3)), np.zeros((3, 2)), r"observation has the shape \(3, 2\)"),
        (spaces.Discrete(4), -1, r"observation is -1, which does not fit its space, Discrete\(4\)"),
        (spaces.Discrete(4), 1.5, "observation is 1.5"),
        (spaces.MultiDiscrete([2, 3]), [2, 0], r"observation is \[2 0\]"),
        (spaces.Box(0, 255, (1,), np.uint8), [300], r"observation is \[300\]"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}, r"observation\['a'\] is missing"),
        (spaces.Tuple([spaces.Discrete(2)]), (0, 0), "observation has 2 parts"),
    ],
)
def test_an_observation_that_does_not_fit_is_named_and_the_run_is_saved(space, value, message):
    with pytest.raises(RunError, match=message):
        ding_ext.train(config_of(lambda: Strict(space, observe=lambda _: value)), output_dir="r")
    assert load_checkpoint(RunFolder("r").last)["env_steps"] == 0


def test_a_value_slightly_outside_a_box_passes():
    with started(config_of(lambda: Strict(spaces.Box(0, 1, (1,)), observe=lambda _: [1.25]))) as envs:
        assert envs.step(np.zeros(4, int)).next_obs[0] == 1.25


class Pendulum(Strict):
    pass


def test_a_users_class_wins_over_a_registered_env_of_its_name():
    assert resolve(config_of(Pendulum)).task.action_space == gym_spaces.Discrete(2)


def test_a_format_1_config_keeps_its_meaning():
    config = resolve(toy_config({"type": "gymnasium", "env_id": "Taxi-v4"}, {"type": "random"}, 1)).config
    del config["format"], config["eval_share"], config["env"]["info_mask"]
    assert resolve(config).task.observation_space == gym_spaces.Discrete(500)


def test_a_huge_bound_is_no_bound():
    config = config_of(lambda: Strict(actions=spaces.Box(-1e10, 1e10, (1,))), {"type": "batched_ppo"})
    assert abs(resolve(config).make_policy().compute_actions(np.zeros(99, int))[0]).max() < 6
    whole = config_of(lambda: Strict(actions=spaces.Box(-1e10, 1e10, (1,), np.int64)), {"type": "batched_ppo"})
    assert abs(resolve(whole).make_policy().compute_actions(np.zeros(99, int))[0]).max() < 6
    assert resolve(config, {"env.largest_bound": None}).task.action_space.high == np.float32(1e10)
    with pytest.raises(ConfigError, match="with bounds, but this env's are unbounded"):
        resolve(config, {"policy.type": "batched_td3"}).make_policy()


def test_an_integer_box_is_refused_for_what_it_is():
    with pytest.raises(ConfigError, match="but this env's are whole numbers"):
        resolve(
            config_of(lambda: Strict(actions=spaces.Box(0, 4, (2,), np.int32)), {"type": "batched_td3"})
        ).make_policy()


def test_text_is_refused_unless_it_is_ignored():
    space = spaces.Dict(mission=spaces.Text(5), seen=spaces.Tuple([spaces.Text(5), spaces.Discrete(3)]))
    config = config_of(lambda: Strict(space), {"type": "batched_ppo", **SMALL})
    with pytest.raises(ConfigError, match=r"env.ignore_obs=\[mission,seen.0\]"):
        ding_ext.train(config)
    with pytest.raises(ConfigError, match="can read observation 'seen.0'"):
        ding_ext.train(config, {"env.ignore_obs": "mission"})
    ding_ext.train(config, {"env.ignore_obs": ["mission", "seen.0"]}, "r")
    assert ding_ext.load_policy("r").act(space.sample()) in (0, 1)


def test_wrappers_apply_innermost_first_and_replace_the_vectorised_form():
    clip = {"path": "gymnasium.wrappers:ClipReward", "kwargs": {"min_reward": 0, "max_reward": 0.5}}
    stack = {"path": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": 2}}
    with started("cartpole_ppo", {"env.wrappers": [clip, stack, "gymnasium.wrappers:FlattenObservation"]}) as envs:
        assert (envs.obs.shape, envs.step(np.zeros(48, int)).reward[0]) == ((48, 8), 0.5)


@pytest.mark.parametrize("learner", ["random", "batched_dqn", "batched_ppo"])
def test_a_mask_in_info_is_obeyed(learner):
    class Picky(Strict):
        def step(self, action):
            assert action == self.steps % 2
            return super().step(action)

    config = config_of(lambda: Picky(info=lambda env: {"action_mask": np.arange(2) == env.steps % 2}))
    ding_ext.train(config | {"policy": {"type": learner} | ({} if learner == "random" else SMALL)}, output_dir="r")
    obs = {"observation": np.array([1, 1]), "action_mask": np.array([[0, 1], [1, 0]])}
    assert ding_ext.load_policy("r").compute_actions(obs)[0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("info", "success"),
    [
        (lambda env: {"is_success": True} if env.episodes % 2 else {}, 0.5),
        (lambda env: {"is_success": True if env.episodes % 2 else None}, 0.5),
        (lambda env: {"success": env.steps == 3}, 1),
        (lambda env: {"success": env.steps == 2}, 0),
    ],
)
def test_success_covers_every_episode(info, success, capsys):
    class Counting(Strict):
        """Counts only the episodes that are played."""

        def step(self, action):
            self.episodes = self.played = getattr(self, "played", 0) + (self.steps == 0)
            return super().step(action)

    ding_ext.train(config_of(lambda: Counting(info=info), evaluator_env_num=2), output_dir="r", progress=True)
    assert metrics("r")[0]["eval_success"] == success
    assert f"success {success}" in capsys.readouterr().out


IN_THE_MODULE = np.random.default_rng()


class Dice:
    def __init__(self):
        self.generator = np.random.default_rng()


class Gambler(Strict):
    def __init__(self):
        super().__init__(spaces.Box(-9, 9, (12,)), observe=Gambler.draws)
        self.dice, self.legacy, self.python = Dice(), np.random.RandomState(), random.Random()
        self.layout, self.spare = np.random.rand() + self.np_random.random(), spaces.Box(0, 1, ())
        self.listed, self.space = [np.random.default_rng()], type("Space", (), {})()

    def draws(self):
        own = [self.dice.generator, self.legacy, self.python, self.np_random, np.random, random]
        own += [*self.listed, IN_THE_MODULE, np.random.default_rng()]
        return [*(source.random() for source in own), torch.rand(()).item(), self.spare.sample(), self.layout]


@pytest.mark.parametrize("manager", ["base", "subprocess"])
def test_whatever_an_env_draws_from_follows_the_runs_seed(manager):
    def first_draws(seed):
        with contextlib.closing(
            resolve(config_of(Gambler), {"seed": seed, "env_manager.type": manager}).make_trainer()
        ) as loop:
            loop.start(None)
            return loop.envs.step(np.zeros(4, int)).next_obs

    first, again, other = first_draws(1), first_draws(1), first_draws(2)
    assert (first == again).all()
    assert (first != other).all()
    assert (first[0] != first[1]).tolist() == [True] * 11 + [False]  # all instances are one task


class Contract(ToyEnv):
    """Pays 1 in training and 10 in evaluation, as its two settings say."""

    def step(self, action):
        assert (action.shape, action.dtype) == ((1,), np.int64)
        return super().step(action)._replace(reward=np.float32([self.cfg.pay]), done=True, info={})

    @staticmethod
    def create_collector_env_cfg(cfg):
        return [{**cfg, "pay": 1}] * cfg.pop("collector_env_num")

    @staticmethod
    def create_evaluator_env_cfg(cfg):
        return [{**cfg, "pay": 10}] * cfg.pop("evaluator_env_num")


def test_di_engines_contract_is_kept():
    result = ding_ext.train(toy_config({"type": name_of(Contract)}, {"type": "random"}, 8), output_dir="r")
    assert (metrics("r")[0]["train_return_mean"], result.eval_return_mean) == (1, 10)


@pytest.mark.parametrize(("act_scale", "high"), [(True, 1), (False, 2)])
def test_an_env_that_scales_its_actions_takes_them_from_minus_one_to_one(act_scale, high):
    env = {
        "type": "pendulum",
        "import_names": ["dizoo.classic_control.pendulum.envs.pendulum_env"],
        "act_scale": act_scale,
    }
    assert resolve(toy_config(env, {"type": "batched_td3"}, 8)).task.action_space == gym_spaces.Box(-high, high, (1,))


@pytest.mark.parametrize("method", ["seed", "reset", "step"])
@pytest.mark.parametrize(
    ("error", "message"), [(KeyError("lost"), "KeyError: 'lost'"), (SystemExit(0), r"sys.exit\(0\)")]
)
@pytest.mark.parametrize("manager", ["base", "subprocess"])
def test_an_error_keeps_its_cause_under_both_managers(method, error, message, manager):
    class Broken(ToyEnv):
        def __getattribute__(self, name):
            if name == method and Broken.armed:
                raise error
            return super().__getattribute__(name)

    Broken.armed = False
    plan = resolve(toy_config({"type": name_of(Broken)}, {"type": "random"}, 8), {"env_manager.type": manager})
    Broken.armed = True
    with contextlib.closing(plan.make_trainer()) as loop, pytest.raises(RunError, match=message):
        loop.start(None)
        loop.run(lambda: True, None)


def test_rllibs_way_to_call_the_random_policy():
    box = gym_spaces.Box(-1, 1, (2,))
    actions = RandomPolicy(box, box, {"ignore_action_bounds": True}).compute_actions(obs_batch=[box.sample()] * 99)[0]
    assert (actions.shape, abs(actions).max() > 1) == ((99, 2), True)
