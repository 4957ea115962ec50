"""Gymnasium's vector envs: each way to name one, and each autoreset mode."""

import contextlib

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import ding_ext
from ding_ext import ConfigError
from ding_ext.sources import resolve
from tests.envs.scripted import SMALL, config_of
from tests.toys import metrics


class Count(gymnasium.Env):
    """Shows its step t and pays t, at a cost of 0.25. Its reset's info holds a cost too, which is no step's."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, length=3, truncates=False):
        self.length, self.truncates = length, truncates

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {"cost": 7}

    def step(self, action):
        self.t += 1
        over, info = self.t == self.length, {"cost": 0.25, "is_success": self.t == self.length}
        return np.float32([self.t]), float(self.t), over and not self.truncates, over and self.truncates, info


class Counts(SyncVectorEnv):
    def __init__(self, num_envs, mode=AutoresetMode.NEXT_STEP):
        super().__init__([Count] * num_envs, autoreset_mode=mode)


gymnasium.register("Counts-v0", vector_entry_point=Counts)


@pytest.mark.parametrize("learner", ["batched_ppo", "batched_dqn"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_mode_gives_the_true_metrics(mode, learner):
    config = config_of(lambda num_envs: Counts(num_envs, mode), SMALL | {"type": learner}, 64, track="cost")
    result = ding_ext.train(config, {"env.n_evaluator_episode": 8, "env.evaluator_env_num": 2}, "r")
    assert metrics("r")[-1]["train_return_mean"] == result.eval_return_mean == 1 + 2 + 3
    assert (result.eval_episode_length, result.eval_cost, result.eval_success) == (3, 0.75, 1)


@pytest.mark.parametrize(
    "env", [Counts, "Counts-v0", "tests.envs.test_vector:Counts", lambda num_envs: Counts(num_envs)]
)
def test_auto_takes_a_class_an_id_or_a_factory(env):
    plan = resolve({"env": env})
    with contextlib.closing(plan.source.envs.batch(plan.task)) as envs:
        assert (type(envs.env).__name__, envs.env.num_envs) == ("Counts", plan.task.num_envs)


@pytest.mark.parametrize(
    ("make", "overrides", "message"),
    [
        (lambda: Counts(2), {}, "needs the parameter num_envs"),
        (lambda num_envs: Counts(3), {}, "must give a VectorEnv of that many envs"),
        (Counts, {"env_manager.type": "subprocess"}, "steps in this process"),
    ],
)
def test_what_cannot_work_is_refused(make, overrides, message):
    with pytest.raises(ConfigError, match=message):
        ding_ext.train(config_of(make), overrides)
