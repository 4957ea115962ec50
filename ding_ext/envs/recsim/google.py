"""Google's RecSim simulator, from the `recsim` extra."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import gym
import numpy as np

from ding_ext.core.imports import import_extra
from ding_ext.core.randomness import PrivateGlobals, draw_seed
from ding_ext.core.spaces import SlateSpace
from ding_ext.envs.base import TRUNCATED
from ding_ext.envs.recsim.settings import RecSimSettings
from ding_ext.envs.recsim.slates import check_slates
from ding_ext.envs.recsim.wrappers import (
    FourValueWrapper,
    MultiDiscreteToDiscreteActionWrapper,
    RecSimObservationSpaceWrapper,
    RecSimResetWrapper,
)


def make_recsim_env(config: Mapping[str, Any] | None = None) -> gym.Env:
    """A gym env of Google's simulator. `config` takes the keys of RecSimSettings."""
    settings = RecSimSettings.parse(config or {})
    env = _Simulation(settings)
    return MultiDiscreteToDiscreteActionWrapper(env) if settings.convert_to_discrete_action_space else env


@contextlib.contextmanager
def _no_stderr() -> Iterator[None]:
    """TensorFlow's C++ writes start-up notes straight to the descriptor, before it reads any log setting."""
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


@functools.cache
def import_scenario(name: str) -> ModuleType:
    with _no_stderr(), PrivateGlobals(0):
        return import_extra(f"recsim.environments.{name}", "recsim")


class _Simulation(FourValueWrapper):
    """Puts all of the simulator's randomness under one seed, checks slates, and applies the time limit."""

    def __init__(self, settings: RecSimSettings) -> None:
        self._settings = settings
        self._raw = import_scenario(settings.scenario).create_environment(settings.model_dump())
        super().__init__(RecSimObservationSpaceWrapper(RecSimResetWrapper(self._raw)))
        self.action_space = SlateSpace(settings.num_candidates, settings.slate_size)
        self.seed(settings.seed)
        self._raw.environment._do_resample_documents()  # long_term_satisfaction drew its first ones from seed 0
        self._steps: int | None = None

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Fixed candidates, with `resample_documents=False`, stay those of the config's seed."""
        rng, simulator = np.random.default_rng(seed), self._raw.environment
        # RecSim offers no way to reseed its samplers, and would give both the same stream.
        for sampler in simulator.user_model._user_sampler, simulator._document_sampler:
            sampler._seed = draw_seed(rng)
        self._raw.reset_sampler()
        self._globals = PrivateGlobals(draw_seed(rng))  # clicks and transitions come from np.random
        self.action_space.seed(draw_seed(rng))
        return [seed]

    def reset(self, *, seed: int | None = None, return_info: bool = False, options: Any = None) -> Any:  # type: ignore[override]
        if seed is not None:
            self.seed(seed)
        self._steps, obs = 0, self.env.reset()
        return (obs, {}) if return_info else obs

    def step(self, action: Any) -> Any:
        slate = np.asarray(action)
        check_slates(slate, self._settings.num_candidates, self.action_space.shape)
        if self._steps is None:
            raise RuntimeError("No episode is in progress. Call reset() first.")
        with self._globals:
            obs, reward, terminated, _ = self.env.step(slate)
        self._steps += 1
        truncated = not terminated and self._steps >= self._settings.time_limit
        if done := bool(terminated or truncated):
            self._steps = None
        return obs, float(reward), done, {TRUNCATED: truncated}
