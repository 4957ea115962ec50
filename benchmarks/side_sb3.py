"""Stable-Baselines3's side of a race: TASK SEED LIMIT PRESET [JSON of settings to change].

Each preset has the network size and the settings of our config, unless it says otherwise.
"""

import json
import sys
from typing import Any

import gymnasium
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.referee import Referee, make_env
from ding_ext.policies.networks.optimizers import muon_scale, orthogonalize

_HER_20 = dict(envs=128, net=[224], train_freq=2, gradient_steps=4, batch_size=416, buffer_size=10_000, gamma=0.99)
_HER_20 |= dict(tau=1.0, learning_rate=1.2e-2, betas=(0.6, 0.99), weight_decay=0.1, init_scale=0.2, epsilon=0.11)
_HER_50 = dict(envs=32, net=[320], train_freq=50, gradient_steps=16, batch_size=256, buffer_size=30_000, gamma=0.98)
_HER_50 |= dict(tau=0.56, learning_rate=2e-3, betas=(0.65, 0.99), weight_decay=0.1, init_scale=0.15, epsilon=0.02)
_PENDULUM = dict(envs=16, net=[48, 48], learning_starts=704, train_freq=4, gradient_steps=11, batch_size=96)
_PENDULUM |= dict(learning_rate=3.5e-2, tau=0.19, gamma=0.945, n_steps=3)
_MEMORY = dict(envs=32, net=[64], n_steps=32, batch_size=512, n_epochs=4, gamma=0.97, gae_lambda=0.7, ent_coef=0.003)
PRESETS: dict[str, tuple[type, dict[str, Any]]] = {
    # Its DQN has no dueling head or target clip, and is slower or fails with all our settings. These did best.
    "her_20": (DQN, _HER_20),
    "her_20_muon": (DQN, _HER_20 | dict(muon=True, weight_decay=0.4)),
    "her_50": (DQN, _HER_50),
    "her_50_muon": (DQN, _HER_50 | dict(muon=True)),
    "ppo": (
        PPO,
        dict(
            envs=48, net=[64], n_steps=16, batch_size=384, n_epochs=4, learning_rate=2e-2, gamma=0.985, gae_lambda=0.9
        ),
    ),
    "memory": (RecurrentPPO, _MEMORY | dict(learning_rate=1e-2, max_grad_norm=1.0)),
    "sac": (SAC, _PENDULUM),
    "td3": (TD3, _PENDULUM),
}


class BitFlip(gymnasium.Env):
    """With the two aids of our config: bits as -1 and 1, and rewards of -1 and 0."""

    def __init__(self, n: int) -> None:
        bits = gymnasium.spaces.Box(-1, 1, (n,))
        self.observation_space = gymnasium.spaces.Dict(achieved_goal=bits, desired_goal=bits)
        self.action_space, self._n = gymnasium.spaces.Discrete(n), n

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return (achieved == desired).all(-1) - np.float32(1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._state, self._goal = self.np_random.choice(np.float32([-1, 1]), (2, self._n))
        self._steps = 0
        return self.reset() if (self._state == self._goal).all() else (self._observe(), {})

    def step(self, action: int) -> Any:
        self._state[action] *= -1
        self._steps += 1
        solved = bool((self._state == self._goal).all())
        return self._observe(), solved - 1.0, solved, self._steps == self._n, {}

    def _observe(self) -> dict[str, np.ndarray]:
        return {"achieved_goal": self._state.copy(), "desired_goal": self._goal}


class WithMuon(torch.optim.AdamW):
    """Our configs' optimiser, which SB3 lacks. Its networks put the hidden layer first, and these have just one."""

    def __init__(self, params: Any, **options: Any) -> None:
        self._hidden, *others = params
        super().__init__(others, **options)
        self._mean = torch.zeros_like(self._hidden)

    @torch.no_grad()
    def step(self) -> None:
        super().step()
        group, weight = self.param_groups[0], self._hidden
        direction = orthogonalize(self._mean.lerp_(weight.grad, 1 - group["betas"][0]))
        weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"] * muon_scale(weight))
        weight.grad = None


def build(task: str, seed: int, algorithm: type, settings: dict[str, Any]) -> Any:
    count, network = settings.pop("envs"), {"net_arch": settings.pop("net")}
    if algorithm is TD3:
        settings["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, 0.2))
    if not task.isdigit():
        policy, memory = ("MlpLstmPolicy", {"lstm_hidden_size": 64}) if algorithm is RecurrentPPO else ("MlpPolicy", {})
        envs = make_vec_env(lambda: make_env(task), count, seed)
        return algorithm(policy, envs, policy_kwargs=network | memory, seed=seed, **settings)
    epsilon, scale = settings.pop("epsilon"), settings.pop("init_scale")
    optimizer = WithMuon if settings.pop("muon", False) else torch.optim.AdamW
    adam = {"betas": tuple(settings.pop("betas")), "weight_decay": settings.pop("weight_decay"), "fused": True}
    model = algorithm(
        "MultiInputPolicy",
        DummyVecEnv([lambda: BitFlip(int(task))] * count),
        replay_buffer_class=HerReplayBuffer,
        learning_starts=count * int(task),
        exploration_initial_eps=epsilon,
        exploration_final_eps=epsilon,
        target_update_interval=count * settings["train_freq"],
        policy_kwargs=network | {"optimizer_class": optimizer, "optimizer_kwargs": adam},
        seed=seed,
        **settings,
    )
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter *= scale
    return model


def main(task: str, seed: int, limit: float, preset: str, changes: str = "{}") -> None:
    torch.set_num_threads(1)
    algorithm, settings = PRESETS[preset]
    model, referee = build(task, seed, algorithm, settings | json.loads(changes)), Referee(task, seed, limit)

    def act(obs: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
        if task.isdigit():
            obs = dict(zip(("achieved_goal", "desired_goal"), np.split(2 * obs - 1, 2, axis=1), strict=True))
        return model.predict(obs, memory, deterministic=True)

    torch.set_flush_denormal(True)
    referee.start()
    model.learn(10**9, callback=lambda *_: referee.check(model.num_timesteps, act) or True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), *sys.argv[4:])
