"""Wrappers that make Google's RecSim a well-behaved gym env."""

import contextlib
from typing import Any

import gym
import numpy as np
from gym import spaces

from ding_ext.core.conversion import fit
from ding_ext.core.imports import quiet
from ding_ext.core.spaces import ordered_dict_space, space_map
from ding_ext.core.trees import Tree
from ding_ext.envs.base import discrete_action
from ding_ext.recommenders.recsim.slates import SlateNumbering


class FourValueWrapper(gym.Wrapper):
    """Passes `step` through as it is. gym's own converts between two step interfaces, and warns about it."""

    def __init__(self, env: gym.Env) -> None:
        with quiet():
            super().__init__(env)
        self.action_space = env.action_space  # RecSim builds a new one on every access, which undoes seeding

    def step(self, action: Any) -> Any:
        return self.env.step(action)

    def reset(self, **options: Any) -> Any:
        return self.env.reset(**options)


class RecSimResetWrapper(FourValueWrapper):
    """Gives reset's observation a response of zeros, and makes `close` work."""

    def reset(self, **options: Any) -> Any:
        obs = self.env.reset(**options)
        empty = space_map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), self.env.observation_space["response"])
        return {**obs, "response": empty}

    def close(self) -> None:
        with contextlib.suppress(NotImplementedError):
            self.env.close()


class RecSimObservationSpaceWrapper(FourValueWrapper):
    """Keys the documents "0" to "n-1", as actions index them, and copies each observation into the space's dtypes."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        parts = dict(env.observation_space.spaces)
        documents = {str(index): space for index, space in enumerate(parts["doc"].spaces.values())}
        self.observation_space = ordered_dict_space(parts | {"doc": ordered_dict_space(documents)})

    def observation(self, obs: Tree) -> Tree:
        space = self.observation_space
        # Action i means the i-th document in the observation's own order, whatever its id.
        obs = {**obs, "doc": {str(index): document for index, document in enumerate(obs["doc"].values())}}
        if obs["response"] is None:
            obs["response"] = space_map(lambda leaf: np.zeros(leaf.shape), space["response"])
        return fit(space, obs)

    def reset(self, **options: Any) -> Any:
        return self.observation(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        obs, *rest = self.env.step(action)
        return self.observation(obs), *rest


class MultiDiscreteToDiscreteActionWrapper(FourValueWrapper):
    """Discrete(product), with the first slot as the least significant digit."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        if not isinstance(env.action_space, spaces.MultiDiscrete):
            raise ValueError(f"The action space must be MultiDiscrete, but is {env.action_space}.")
        self._numbering = SlateNumbering(env.action_space)
        self.action_space = self._numbering.space

    def action(self, action: Any) -> np.ndarray:
        return self._numbering.slates(discrete_action(action, self.action_space))

    def step(self, action: Any) -> Any:
        return self.env.step(self.action(action))
