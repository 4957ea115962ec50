"""An env that a test describes in a few arguments, and short runs on it."""

import gymnasium
import numpy as np
import onnxruntime
from gymnasium import spaces

import ding_ext
from ding_ext.core.imports import name_of
from ding_ext.settings.overrides import merge

SMALL = {
    "type": "batched_ppo",
    "model": {"encoder_hidden_size_list": [8]},
    "collect": {"n_sample": 16},
    "normalize_observations": True,
}


class Scripted(gymnasium.Env):
    """Refuses an action outside its space. `observe(rng)` and `mask(rng)` draw; `reward(env, action)` may assert."""

    def __init__(self, observations=None, actions=None, observe=None, reward=None, mask=None, length=3):
        self.observation_space = spaces.Box(-1, 1, (2,)) if observations is None else observations
        self.action_space = spaces.Discrete(2) if actions is None else actions
        self._observe, self._reward, self._mask, self._length = observe, reward, mask, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._draw()

    def step(self, action):
        assert action in self.action_space, action
        reward = self._reward(self, action) if self._reward else self.np_random.random()
        self.steps += 1
        obs, info = self._draw()
        return obs, float(reward), self.steps == self._length, False, info

    def _draw(self):
        self.obs = self._observe(self.np_random) if self._observe else self.observation_space.sample()
        self.mask = self._mask and self._mask(self.np_random)
        return self.obs, {} if self.mask is None else {"action_mask": self.mask}


def config_of(make, policy=SMALL, steps=32, **env):
    section = {"type": "gymnasium", "env_id": name_of(make), "collector_env_num": 4, "n_evaluator_episode": 2}
    return {"max_env_step": steps, "eval_every": steps, "env": section | env, "policy": policy}


def trained(make, policy=None, steps=32, folder="r", **env):
    """The policy of a short run, as a user loads it. `policy` goes on top of SMALL."""
    ding_ext.train(config_of(make, merge(SMALL, policy or {}), steps, **env), output_dir=folder)
    return ding_ext.load_policy(folder)


def exported(folder="r"):
    """A function from the ONNX file's inputs to its outputs, both by name."""
    names = ding_ext.export(folder, f"{folder}.onnx")["outputs"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(f"{folder}.onnx", options)
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True))


def one_of(count):
    """Draws an int8 mask that allows one value."""
    return lambda rng: np.eye(count, dtype=np.int8)[rng.integers(count)]
