"""The copies of an env must be independent, and keep nothing that the policy needs."""

import itertools

import pytest
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv

import ding_ext
from ding_ext import ConfigError
from tests.envs.scripted import Scripted, config_of, trained

SHARED = Scripted()
MANAGERS = pytest.mark.parametrize("manager", ["base", pytest.param("subprocess", marks=pytest.mark.slow)])


@MANAGERS
@pytest.mark.parametrize("make", [lambda: SHARED, lambda: wrappers.TimeLimit(SHARED, 9)], ids=["bare", "wrapped"])
def test_a_factory_that_gives_the_same_object_is_refused(make, manager):
    with pytest.raises(ConfigError, match="gave the same object twice.*Make a new one on each call"):
        ding_ext.train(config_of(make), {"env_manager.type": manager})


def test_a_vector_env_of_one_object_is_refused():
    def make(num_envs):
        env = Scripted()
        return SyncVectorEnv([lambda: env] * num_envs)

    with pytest.raises(ConfigError, match="gave the same object twice"):
        trained(make)


@MANAGERS
def test_a_second_copy_that_fails_is_explained(manager):
    count = itertools.count()

    def make():
        if next(count):
            raise OSError("The licence is in use")
        return Scripted()

    with pytest.raises(ConfigError, match="copy 2 of it failed.*The licence is in use.*builds the env several times"):
        ding_ext.train(None, {"env_manager.type": manager, "max_env_step": 32}, env=make)


@pytest.mark.parametrize(
    ("make", "env", "ours"),
    [
        (Scripted, {"wrappers": "gymnasium.wrappers:NormalizeObservation"}, "observations"),
        (Scripted, {"wrappers": "gymnasium.wrappers:NormalizeObservation", "rescale_actions": True}, "observations"),
        (lambda: wrappers.TimeLimit(wrappers.NormalizeObservation(Scripted()), 9), {}, "observations"),
        (lambda: wrappers.NormalizeReward(Scripted()), {}, "rewards"),
        (lambda num_envs: wrappers.vector.NormalizeObservation(SyncVectorEnv([Scripted] * num_envs)), {}, "observ"),
        (lambda num_envs: SyncVectorEnv([lambda: wrappers.NormalizeObservation(Scripted())] * num_envs), {}, "observ"),
    ],
)
def test_running_statistics_in_the_env_are_refused_for_our_own(make, env, ours):
    with pytest.raises(ConfigError, match=f"keeps running statistics in the env.*policy.normalize_{ours}"):
        trained(make, **env)


def test_frozen_statistics_pass():
    def make():
        env = wrappers.NormalizeObservation(Scripted())
        env.update_running_mean = False
        return env

    assert ding_ext.train(config_of(make)).updates > 0
