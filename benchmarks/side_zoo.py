"""The tuned peer's side of a race: TASK SEED LIMIT.

Each task has the algorithm that scores best on it in RL Zoo, with the settings that rl_zoo3 2.9.2 ships for it.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Discrete
from sb3_contrib import QRDQN, TQC, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.referee import Referee, make_env


class Preset(NamedTuple):
    algorithm: type
    steps: float  # the Zoo's budget, over which its schedules run
    settings: dict[str, Any]
    envs: int = 1
    normalize: bool = False
    policy: str = "MlpPolicy"


def _falling(start: float) -> Any:
    return lambda remaining: start * max(remaining, 0)


_WIDE = {"net_arch": [256, 256]}
_SHORT_ROLLOUTS = dict(n_steps=32, batch_size=256, gae_lambda=0.8, gamma=0.98, n_epochs=20)
_SHORT_ROLLOUTS |= dict(learning_rate=_falling(1e-3), clip_range=_falling(0.2))
_ACROBOT = dict(learning_rate=6.3e-4, batch_size=128, buffer_size=50_000, learning_starts=0, train_freq=4)
_ACROBOT |= dict(target_update_interval=250, gradient_steps=-1, exploration_fraction=0.12, exploration_final_eps=0.1)
_CAR = dict(learning_rate=4e-3, batch_size=128, buffer_size=10_000, learning_starts=1000, gamma=0.98, train_freq=16)
_CAR |= dict(target_update_interval=600, gradient_steps=8, exploration_fraction=0.2, exploration_final_eps=0.07)
_SMOOTH_CAR = dict(buffer_size=50_000, batch_size=512, ent_coef=0.1, train_freq=32, gradient_steps=32, gamma=0.9999)
_SMOOTH_CAR |= dict(tau=0.01, learning_starts=0, use_sde=True)
_SMOOTH_CAR |= dict(policy_kwargs=dict(log_std_init=-3.67, net_arch=[64, 64], use_expln=True))
_LANDER = dict(n_steps=1024, batch_size=64, gae_lambda=0.98, gamma=0.999, n_epochs=4, ent_coef=0.01)
_HINDSIGHT = dict(gamma=0.95, learning_rate=1e-3, replay_buffer_class=HerReplayBuffer)
_REACH = _HINDSIGHT | dict(learning_starts=1000, policy_kwargs=dict(net_arch=[64, 64], n_critics=1))
_PUSH = _HINDSIGHT | dict(batch_size=2048, tau=0.05, policy_kwargs=dict(net_arch=[512, 512, 512]))
_LSTM = dict(ortho_init=False, activation_fn=torch.nn.ReLU, lstm_hidden_size=64, net_arch=dict(pi=[64], vf=[64]))
PRESETS = {
    "CartPole-v1": Preset(PPO, 1e5, _SHORT_ROLLOUTS, envs=8),
    "Pendulum-v1": Preset(TQC, 2e4, dict(learning_rate=1e-3)),
    "Acrobot-v1": Preset(QRDQN, 1e5, _ACROBOT | dict(policy_kwargs=_WIDE | {"n_quantiles": 25})),
    "MountainCar-v0": Preset(DQN, 1.2e5, _CAR | dict(policy_kwargs=_WIDE)),
    "MountainCarContinuous-v0": Preset(SAC, 5e4, _SMOOTH_CAR),
    "Taxi-v4": Preset(PPO, 1e6, {}),  # the Zoo has no settings for it
    "LunarLander-v3": Preset(PPO, 1e6, _LANDER, envs=16),
    "Hopper-v5": Preset(TQC, 1e6, dict(learning_starts=10_000, top_quantiles_to_drop_per_net=5)),
    "HalfCheetah-v5": Preset(TQC, 1e6, dict(learning_starts=10_000)),
    "FetchReach-v4": Preset(TQC, 2e4, _REACH, normalize=True, policy="MultiInputPolicy"),
    "FetchPush-v4": Preset(TQC, 1e6, _PUSH, policy="MultiInputPolicy"),
    # The Zoo has none for popgym. These are its recurrent settings for CartPole without velocities.
    "popgym-RepeatPreviousEasy-v0": Preset(
        RecurrentPPO, 1e6, _SHORT_ROLLOUTS | dict(policy_kwargs=_LSTM), 8, True, "MlpLstmPolicy"
    ),
}


def main(task: str, seed: int, limit: float) -> None:
    torch.set_num_threads(1)
    preset = PRESETS[task]
    envs = make_vec_env(lambda: make_env(task), preset.envs, seed)
    if preset.normalize:
        gamma = preset.settings["gamma"]
        envs = VecNormalize(envs, norm_obs=not isinstance(envs.observation_space, Discrete), gamma=gamma)
    model, referee = preset.algorithm(preset.policy, envs, seed=seed, **preset.settings), Referee(task, seed, limit)

    def act(obs: Any, memory: Any) -> tuple[np.ndarray, Any]:
        return model.predict(envs.normalize_obs(obs) if preset.normalize else obs, memory, deterministic=True)

    torch.set_flush_denormal(True)
    referee.start()
    model.learn(int(preset.steps), callback=lambda *_: referee.check(model.num_timesteps, act) or True)
    referee.give_up(model.num_timesteps)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
