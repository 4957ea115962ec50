import gymnasium
import numpy as np
import pytest
from gym import spaces

import ding_ext
from ding_ext.core.protocols import Task
from ding_ext.di_engine.adapter import Adapter


class Lamp(gymnasium.Env):
    """One step: -1 pays where the red channel is lit, and 1 where the blue one is."""

    def __init__(self, side):
        self.observation_space = gymnasium.spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = self.np_random.choice([-1, 1])
        self.picture = np.zeros(self.observation_space.shape, np.uint8)
        self.picture[..., self.answer + 1] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.answer), True, False, {}


@pytest.mark.parametrize(("shape", "axis"), [((40, 50, 3), 2), ((3, 40, 50), 0)])
def test_pictures_arrive_scaled_with_channels_first(shape, axis):
    space = spaces.Box(0, 255, shape, np.uint8)
    picture = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    rows = Adapter(Task(space, spaces.Discrete(2))).to_model(picture[None])
    assert (rows.shape, rows.dtype) == ((1, 3, 40, 50), np.float32)
    np.testing.assert_allclose(rows[0, 1], picture.take(1, axis) / 255, rtol=1e-6)


def test_actions_return_to_the_envs_own_form():
    observations = spaces.Box(0, 1, (2,))
    assert Adapter(Task(observations, spaces.Discrete(3, start=-1))).to_env(np.array(0)).tolist() == [-1]
    adapter = Adapter(Task(observations, spaces.Box(-1, 1, (2, 3))))
    assert (adapter.action_space.shape, adapter.to_env(np.zeros(6)).shape) == ((6,), (2, 3))


@pytest.mark.slow
@pytest.mark.parametrize(("side", "manager"), [(36, "base"), (8, "subprocess")])
def test_stock_dqn_learns_from_pictures_with_actions_from_minus_one(side, manager, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Lamp-v0", gymnasium.envs.registration.EnvSpec("Lamp-v0", Lamp))
    env = {"type": "gymnasium", "env_id": "Lamp-v0", "kwargs": {"side": side}, "collector_env_num": 2, "stop_value": 1}
    policy = {
        "type": "dqn",
        "model": {"encoder_hidden_size_list": [8, 8, 16]},
        "random_collect_size": 32,
        "learn": {"batch_size": 16, "update_per_collect": 10, "learning_rate": 3e-3},
        "collect": {"n_sample": 16},
    }
    config = {"max_env_step": 400, "eval_every": 32, "env": env, "env_manager": {"type": manager}, "policy": policy}
    assert ding_ext.train(config).eval_return_mean == 1
