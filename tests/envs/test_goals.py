"""Hindsight gives what the env would have given, or is refused."""

import gymnasium
import numpy as np
import pytest

import ding_ext
from ding_ext import ConfigError, RunError
from ding_ext.core.imports import name_of
from ding_ext.sources import resolve
from tests.toys import Reach, toy_config

HER = {"type": "batched_td3", "her": {}, "random_collect_size": 10**6}


def config_of(cls, steps=8):
    return toy_config({"type": "gymnasium", "env_id": name_of(cls), "max_episode_steps": 15}, HER, steps)


class OneVerdict(Reach):
    def compute_terminated(self, achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) < 0.1)


class WrongInBatches(Reach):
    def compute_reward(self, achieved, desired, info):
        gap = achieved - desired
        gap[0] *= 0.1  # meant for the first coordinate
        return (np.linalg.norm(gap, axis=-1) < 0.1) - 1.0


class OneAtATime(Reach):
    def compute_reward(self, achieved, desired, info):
        return 0.0 if max(abs(achieved - desired)) < 0.1 else -1.0


@pytest.mark.parametrize("cls", [OneVerdict, WrongInBatches, OneAtATime])
def test_a_batch_is_scored_as_its_rows_are(cls):
    env, (achieved, desired) = cls(), np.random.default_rng(0).uniform(-0.1, 0.1, (2, 300, 2))
    reward, ended = resolve(config_of(cls)).task.goal.score(achieved, desired)
    expected = [env.compute_reward(*pair, {}) for pair in zip(achieved, desired, strict=True)]
    assert (reward.tolist(), set(expected)) == (expected, {-1, 0})
    assert cls is not OneVerdict or (ended == (reward == 0)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "kwargs"), [("PointMaze_UMaze-v3", {"continuing_task": False}), ("HandManipulatePenRotate-v1", {})]
)
def test_the_robotics_envs_too(env_id, kwargs):
    ours, real = (
        ding_ext.make_env("gymnasium", env_id=env_id, kwargs=kwargs),
        gymnasium.make(env_id, **kwargs).unwrapped,
    )
    desired = np.array([real.reset(seed=seed)[0]["desired_goal"] for seed in range(20)])
    achieved = desired + np.random.default_rng(0).normal(0, 0.3 if kwargs else 0.03, desired.shape)
    for found, function in zip(
        ours.goal.score(achieved, desired), (real.compute_reward, real.compute_terminated), strict=True
    ):
        assert found.tolist() == [function(*pair, {}) for pair in zip(achieved.copy(), desired.copy(), strict=True)]


class Taxed(Reach):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward - abs(action).sum(), *rest


class TaxedLater(Reach):
    life = 0

    def step(self, action):
        self.life += 1
        obs, reward, *rest = super().step(action)
        return obs, reward - (self.life > 150), *rest


def test_rewards_that_the_goals_do_not_explain_are_refused_at_the_start_or_when_they_show():
    with pytest.raises(ConfigError, match="follow from the two goals alone"):
        ding_ext.train(config_of(Taxed))
    with pytest.raises(RunError, match="follow from the two goals alone"):
        ding_ext.train(config_of(TaxedLater, 1000))
    assert resolve({"env": Taxed}).config["policy"]["her"] is None


def test_an_env_that_ends_at_its_goal_without_saying_so_ends_at_the_new_goals_too():
    loop = resolve(config_of(Reach)).make_trainer()
    loop.start(None)
    loop.run(lambda: loop.env_steps < 2400, None)
    batch = loop.policy.source.replay.sample(2000)
    np.testing.assert_array_equal(batch["discount"] == 0, batch["reward"] == 0)
    assert 0 < np.mean(batch["reward"] == 0) < 1


def test_auto_takes_its_random_steps_once_and_still_refuses_hindsight_that_they_rule_out():
    class Counted(Taxed):
        steps = 0

        def step(self, action):
            Counted.steps += 1
            return super().step(action)

    with pytest.raises(ConfigError, match="follow from the two goals alone"):
        ding_ext.train(env=Counted, overrides={"policy.her.strategy": "final"})
    assert Counted.steps == 2 * (128 + 27 * 6)  # two envs: one long look, and 27 short ones for chance


def test_relative_goals_are_read_from_the_achieved_goal():
    config = config_of(Reach, 64)
    overrides = {"policy.normalize_observations": True, "policy.relative_goals": True}
    ding_ext.train(config, overrides, "r", callbacks=lambda *_: True)  # called off, so it needs no update
    inputs = ding_ext.load_policy("r").inputs

    def read(achieved, desired):
        obs = {"achieved_goal": achieved, "desired_goal": desired, "observation": 0}
        return inputs.read(inputs.encoder({key: np.full((1, 2), value) for key, value in obs.items()}))[0].numpy()

    assert np.flatnonzero(abs(read(0.1, 0.3) - read(0.5, 0.7)) > 1e-5).tolist() == [2, 3]
    assert np.flatnonzero(abs(read(0.1, 0.3) - read(0.1, 0.7)) > 1e-5).tolist() == [4, 5]


@pytest.mark.parametrize(
    ("config", "overrides", "message"),
    [
        ("bitflip", {"policy.her.imitation": 1}, "DQN has none"),
        ("bitflip", {"policy.relative_goals": True}, "relative_goals needs"),
        ("pendulum_td3", {"policy.relative_goals": True, "policy.normalize_observations": True}, "needs a goal env"),
    ],
)
def test_help_with_goals_is_refused_where_it_would_do_nothing(config, overrides, message):
    with pytest.raises(ConfigError, match=message):
        ding_ext.train(config, overrides)


def test_auto_gives_an_actor_relative_goals_and_help_to_the_first_contact():
    settings = resolve({"env": Reach}, {"env.max_episode_steps": 15}).config["policy"]
    assert (settings["her"]["imitation"] > 0, settings["relative_goals"]) == (True, True)
