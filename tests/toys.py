"""Small envs, strategies and helpers. Configs name this module in `import_names`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gym import spaces

import ding_ext.envs
from ding_ext.core.protocols import Task, Transitions, VectorEnv

from ding.envs import BaseEnv, BaseEnvTimestep  # isort: skip
from ding.utils import ENV_REGISTRY  # isort: skip

ROOT = Path(__file__).parents[1]
TINY = {
    "env.n_bits": 6,
    "env.collector_env_num": 8,
    "env.n_evaluator_episode": 16,
    "env.stop_value": None,
    "max_env_step": 400,
    "eval_every": 200,
    "policy.model.encoder_hidden_size_list": [16],
    "policy.learn.batch_size": 16,
    "policy.collect.n_sample": 24,
}


def arguments(overrides):
    return [f"{key}={value}" for key, value in overrides.items()]


def _set_signals():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # even if the tests run under nohup


def start(*command, **options):
    """Starts Python, able to import the tests, in a group of its own and with SIGINT ignored, as `&` leaves it."""
    env = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    options |= {"start_new_session": True, "preexec_fn": _set_signals}
    return subprocess.Popen([sys.executable, *map(str, command)], env=env, **pipes, **options)


def finish(process):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, out, err


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def metrics(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def weights(folder, name="last.pt"):
    return ding_ext.load_policy(Path(folder, "ckpt", name)).get_weights()


def same_weights(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def toy_config(env, policy, steps, **more):
    return {
        "max_env_step": steps,
        "eval_every": steps,
        "env": {"import_names": ["tests.toys"], "collector_env_num": 4, "n_evaluator_episode": 8, **env},
        "policy": policy,
        **more,
    }


@ENV_REGISTRY.register("toy")
class ToyEnv(BaseEnv):
    """A user's env: action 1 pays 1. It reuses its array, and can be told to misbehave at a step of its life."""

    def __init__(self, cfg):
        self.cfg, self._obs, self._life, self._seed = cfg, np.zeros(2, np.float32), 0, 0
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Box(-1, 1, (1,)) if cfg.get("continuous") else spaces.Discrete(2)
        self.reward_space = spaces.Box(0, 1, (1,))

    def seed(self, seed, dynamic_seed=True):
        self._seed = seed

    def reset(self):
        np.random.seed(self._seed)  # as dizoo's envs do
        self._obs[:] = 0, np.random.rand() * self.cfg.get("noise", 1)
        return self._obs

    def step(self, action):
        self._obs[0] += 1
        self._life += 1
        reward = 1.0 if self.cfg.get("constant") else float(action.item())
        if self._life == self.cfg.get("at"):
            fault = self.cfg["fault"]
            if fault == "raise":
                raise KeyError("the simulator broke")
            if fault == "die" and not Path(self.cfg.get("once", "")).is_file():
                if "once" in self.cfg:
                    Path(self.cfg["once"]).touch()
                os._exit(3)
            reward = {"reward": np.nan, "huge": 3e38}.get(fault, reward)
            self._obs[1] = np.nan if fault == "observation" else self._obs[1]
        done = self._obs[0] == self.cfg.get("length", 5)
        info = {"TimeLimit.truncated": done and self.cfg.get("truncate", False)}
        self._return = reward + (self._return if self._obs[0] > 1 else 0)
        info["eval_episode_return"] = self._return
        if "discount" in self.cfg:
            info["discount"] = self.cfg["discount"]
        obs = self._obs * 0 if self.cfg.get("constant") else self._obs
        return BaseEnvTimestep(obs, np.array([reward], np.float32), done, info)

    def close(self):
        pass

    def __repr__(self):
        return "ToyEnv"


@ENV_REGISTRY.register("toy_twin")
class ToyWithTwin(ToyEnv):
    def make_twin(self, num_envs):
        return DriftArrays(Task(self.observation_space, self.action_space, num_envs))


class DriftArrays(VectorEnv):
    """Continuous actions and a state that can be saved, which no built-in env combines."""

    saved = ("obs", "rng")

    def __init__(self, task):
        self.task = task

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.obs = self.rng.standard_normal((self.task.num_envs, 2), np.float32)

    def step(self, actions):
        obs, after = self.obs, self.obs + actions
        done = self.rng.random(len(obs)) < 0.2
        self.obs = np.where(done[:, None], self.rng.standard_normal(obs.shape, np.float32), after)
        return Transitions(obs, actions, -abs(after[:, 0]), after, np.ones(len(obs), np.float32), done, {})


class Reach(gymnasium.Env):
    """Gymnasium's goal convention: move a point to within 0.1 of a goal."""

    def __init__(self):
        box = gymnasium.spaces.Box(-1, 1, (2,), np.float64)
        self.observation_space = gymnasium.spaces.Dict(observation=box, achieved_goal=box, desired_goal=box)
        self.action_space = gymnasium.spaces.Box(-0.25, 0.25, (2,))

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) < 0.1) - 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        return self._obs(), {}

    def step(self, action):
        self.at = (self.at + action).clip(-1, 1)
        reward = self.compute_reward(self.at, self.goal, {})
        return self._obs(), reward, reward == 0, False, {"is_success": reward == 0}

    def _obs(self):
        return {"observation": self.at, "achieved_goal": self.at, "desired_goal": self.goal}


class Cue(gymnasium.Env):
    """One step: name the bright half of a picture. A third action pays most, and is masked."""

    def __init__(self):
        self.action_space = gymnasium.spaces.Discrete(3, start=5)
        self.observation_space = gymnasium.spaces.Dict(
            picture=gymnasium.spaces.Box(0, 255, (8, 8, 1), np.uint8), action_mask=gymnasium.spaces.MultiBinary(3)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.integers(2)
        picture = np.zeros((8, 8, 1), np.uint8)
        picture[4 * self.side : 4 * self.side + 4] = 255
        self.obs = {"picture": picture, "action_mask": np.array([1, 1, 0], np.int8)}
        return self.obs, {}

    def step(self, action):
        if action == 7:
            raise ValueError("a masked action was taken")
        return self.obs, float(action - 5 == self.side), True, False, {}


class Careless(Reach):
    def compute_reward(self, achieved, desired, info):
        return np.random.rand()


gymnasium.register("Careless-v0", Careless)
gymnasium.register("Reach-v0", Reach, max_episode_steps=15)
gymnasium.register("Cue-v0", Cue)


class Gallery(gymnasium.Env):
    """Episodes of 3 steps that show a picture, and with `mixed` a number beside it."""

    def __init__(self, mixed=False, continuous=False):
        picture, self.mixed = gymnasium.spaces.Box(0, 255, (8, 8, 1), np.uint8), mixed
        both = gymnasium.spaces.Dict(clock=gymnasium.spaces.Box(0, 3, (1,)), picture=picture)
        self.observation_space = both if mixed else picture
        self.action_space = gymnasium.spaces.Box(-2, 4, (2,)) if continuous else gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self._obs(), {}

    def step(self, action):
        self.clock += 1
        return self._obs(), float(np.sum(action)), False, self.clock == 3, {}

    def _obs(self):
        picture = self.np_random.integers(256, size=(8, 8, 1), dtype=np.uint8)
        return {"clock": np.float32([self.clock]), "picture": picture} if self.mixed else picture


gymnasium.register("Gallery-v0", Gallery)
