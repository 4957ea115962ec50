"""What every registered env must do."""

import contextlib

import gymnasium
import numpy as np
import pytest

from ding_ext import make_env
from ding_ext.core.errors import ConfigError
from ding_ext.core.trees import leaves, take
from ding_ext.envs.factory import EnvFactory, our_envs
from ding_ext.envs.gymnasium.loading import GymnasiumSettings
from ding_ext.envs.gymnasium.vector import GymnasiumVectorEnv
from ding_ext.settings.run import task_names
from tests import toys

RECSIM = [{"scenario": name} for name in ("interest_evolution", "interest_exploration", "long_term_satisfaction")]
RECSIM += [{"num_candidates": 12, "convert_to_discrete_action_space": True}]
CASES = [
    ("bitflip", {"n_bits": 30}),
    ("gymnasium", {"env_id": "CartPole-v1"}),
    ("gymnasium", {"env_id": "Reach-v0"}),
    ("dm_env", {"factory": "bsuite.environments.catch:Catch", "kwargs": {"columns": 500}}),
    ("dm_bsuite", {"bsuite_id": "memory_size/16"}),
    ("dm_control", {"domain": "reacher", "task": "easy", "action_repeat": 250}),
    *((name, settings) for name in ("recsim", "RecSim-v1") for settings in RECSIM),
]
each_env = pytest.mark.parametrize(
    ("name", "settings"), CASES, ids=[f"{name}-{i}" for i, (name, _) in enumerate(CASES)]
)


def episode(env):
    steps = [(env.reset(), None, False, {})]
    while not steps[-1][2]:
        steps.append(env.step(env.random_action()))
    return steps


def trace(env):
    return tuple(np.concatenate([np.ravel(leaf) for step in episode(env)[:3] for leaf in leaves(step[0])]))


def test_every_env_is_covered():
    assert {name for name, _ in CASES} == set(our_envs())


def test_a_setting_that_an_env_requires_counts_as_naming_its_task():
    fields = [pair for cls in our_envs().values() for pair in cls.settings_class.model_fields.items()]
    required = {f"env.{name}" for name, field in fields if field.is_required()}
    assert required | {"env.scenario"} == set(task_names({f"env.{name}": "" for name, _ in fields}))


@each_env
@pytest.mark.parametrize("flatten", [False, True])
@pytest.mark.slow
def test_an_episode_keeps_di_engines_contract(name, settings, flatten):
    env = make_env(name, **settings, flatten_obs=flatten)
    env.seed(0)
    steps = episode(env)
    assert all(obs in env.observation_space for obs, *_ in steps)
    assert not any(np.shares_memory(*pair) for pair in zip(leaves(steps[0][0]), leaves(steps[1][0]), strict=True))
    assert all(step.reward in env.reward_space and step.reward.dtype == np.float32 for step in steps[1:])
    assert steps[-1].info["eval_episode_return"] == pytest.approx(sum(step.reward[0] for step in steps[1:]), rel=1e-5)
    assert isinstance(steps[-1].info["TimeLimit.truncated"], bool)
    with pytest.raises(RuntimeError, match="reset"):
        env.step(env.random_action())
    env.close()


@each_env
@pytest.mark.slow
def test_a_seed_gives_its_own_stream_of_distinct_episodes(name, settings):
    np.random.seed(5)
    streams = []
    for seed, dynamic in (1, False), (1, False), (2, False), (1, True):
        env = make_env(name, **settings)
        env.seed(seed, dynamic)
        streams.append([trace(env), trace(env)])
    assert streams[0] == streams[1]
    assert len({*streams[0], *streams[2], *streams[3]}) == 6
    assert np.random.rand() == np.random.RandomState(5).rand()


@each_env
def test_an_unknown_setting_is_refused(name, settings):
    with pytest.raises(ConfigError, match="env.flaten_obs is not a setting. Did you mean env.flatten_obs"):
        make_env(name, **settings, flaten_obs=True)


@pytest.mark.parametrize("subprocess", [False, True])
@pytest.mark.parametrize("truncate", [False, True])
def test_managers_keep_the_true_last_observation_of_an_env_that_reuses_its_array(subprocess, truncate):
    factory, state = EnvFactory(toys.ToyEnv, {"length": 2, "truncate": truncate}, subprocess), np.random.get_state()
    with contextlib.closing(factory.batch(factory.task(3))) as envs:
        envs.reset(0)
        steps = [envs.step(np.array([0, 1, 1])) for _ in range(6)]
    assert [(step.obs[0, 0], step.next_obs[0, 0], step.done[0]) for step in steps] == [(0, 1, False), (1, 2, True)] * 3
    assert steps[1].discount.tolist() == [truncate] * 3
    assert steps[3].episode["return"].tolist() == [0, 2, 2]
    # This env replays one episode for each seed, and reseeds the global generator.
    assert len({value for step in steps for value in step.obs[:, 1]}) == 9
    np.testing.assert_equal(np.random.get_state(), state)


def test_subprocesses_carry_nested_observations_and_give_the_same_episodes():
    found = []
    for subprocess in False, True:
        factory = EnvFactory(our_envs()["gymnasium"], {"env_id": "Reach-v0"}, subprocess)
        with contextlib.closing(factory.batch(factory.task(2))) as envs:
            envs.reset(3)
            found.append([take(envs.step(np.zeros((2, 2), np.float32)).next_obs, 1) for _ in range(20)])
    np.testing.assert_equal(*found)


@pytest.mark.parametrize("subprocess", [False, True])
def test_a_gymnasium_env_that_draws_from_the_global_generator_is_seeded_and_distinct(subprocess):
    factory, rewards = EnvFactory(our_envs()["gymnasium"], {"env_id": "Careless-v0"}, subprocess), []
    with contextlib.closing(factory.batch(factory.task(3))) as envs:
        for _ in range(2):
            envs.reset(0)
            rewards.append(envs.step(np.zeros((3, 2), np.float32)).reward.tolist())
    assert rewards[0] == rewards[1]
    assert len(set(rewards[0])) == 3


def test_rescaled_actions_span_the_real_bounds():
    env = make_env("gymnasium", env_id="Reach-v0", rescale_actions=True)
    env.seed(0)
    before = env.reset()["observation"]
    assert env.step(np.float32([1, -0.5])).obs["observation"] - before == pytest.approx([0.25, -0.125])


def test_vectorised_cartpole_matches_the_plain_env_across_restarts():
    vector, plain = GymnasiumVectorEnv(GymnasiumSettings(env_id="CartPole-v1"), 2), gymnasium.make("CartPole-v1")
    vector.reset(0)
    endings, fresh = [], True
    for _ in range(1200):
        if fresh:
            assert abs(vector.obs[0]).max() <= 0.05
            plain.reset()
        plain.unwrapped.state = vector.obs[0].astype(float)
        balancing = len(endings) % 2  # every other episode lasts until the time limit
        actions = (vector.obs @ [0.1, 0.3, 3, 1] > 0) * balancing
        step, (obs, reward, terminated, truncated, _) = vector.step(actions), plain.step(actions[0])
        np.testing.assert_allclose(step.next_obs[0], obs, atol=1e-5)
        assert (step.reward[0], step.discount[0], step.done[0]) == (reward, not terminated, terminated or truncated)
        if fresh := step.done[0]:
            endings.append(truncated)
            assert vector.step(actions).idle[0]
    assert endings[:4] == [False, True, False, True]


def test_gymnasium_keeps_truncation_apart_and_suggests_ids():
    for limit, truncated in (3, True), (None, False):
        env = make_env("gymnasium", env_id="CartPole-v1", max_episode_steps=limit)
        env.seed(0)
        assert episode(env)[-1].info["TimeLimit.truncated"] is truncated
    with pytest.raises(ConfigError, match="Did you mean CartPole-v1"):
        make_env("gymnasium", env_id="Cartpole-v1")
