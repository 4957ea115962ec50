"""Wrappers that give a task other units."""

import gymnasium
import numpy as np
from gymnasium.wrappers import RescaleAction, TransformObservation, TransformReward


def large_observations(env: gymnasium.Env) -> gymnasium.Env:
    old = env.observation_space
    space = gymnasium.spaces.Box(old.low * 1000 + 5000, old.high * 1000 + 5000)
    return TransformObservation(env, lambda obs: obs * 1000 + 5000, space)


def tiny_rewards(env: gymnasium.Env) -> gymnasium.Env:
    return TransformReward(env, lambda reward: reward * 0.001)


def huge_rewards(env: gymnasium.Env) -> gymnasium.Env:
    return TransformReward(env, lambda reward: reward * 1000)


def other_actions(env: gymnasium.Env) -> gymnasium.Env:
    return RescaleAction(env, np.float32(100), np.float32(900))
