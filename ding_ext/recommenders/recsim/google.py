"""Google's RecSim simulator, from the `recsim` extra: one of its scenarios, or the user's own."""

import inspect
from collections.abc import Mapping
from typing import Any

import gym
import numpy as np

from ding_ext.core.errors import ConfigError, describe
from ding_ext.core.imports import import_object
from ding_ext.core.randomness import PrivateGlobals, draw_seed
from ding_ext.core.spaces import SlateSpace
from ding_ext.envs.base import TRUNCATED
from ding_ext.recommenders.recsim.google_scenarios import google_scenario, import_recsim
from ding_ext.recommenders.recsim.settings import SIMULATOR_KEYS, GoogleRecSimSettings, RecSimSettings
from ding_ext.recommenders.recsim.slates import check_slates
from ding_ext.recommenders.recsim.wrappers import (
    FourValueWrapper,
    MultiDiscreteToDiscreteActionWrapper,
    RecSimObservationSpaceWrapper,
    RecSimResetWrapper,
)


def make_recsim_env(config: Mapping[str, Any] | gym.Env | None = None) -> gym.Env:
    """A gym env of Google's simulator. `config` takes the settings of RecSim-v1, or is a RecSimGymEnv itself."""
    if isinstance(config, gym.Env):
        return Simulation(GoogleRecSimSettings(), _checked(config, "make_recsim_env was given"))
    settings = GoogleRecSimSettings.parse(config or {})
    env = Simulation(settings)
    return MultiDiscreteToDiscreteActionWrapper(env) if settings.convert_to_discrete_action_space else env


def _checked(env: Any, source: str) -> Any:
    if not isinstance(env, import_recsim("simulator.recsim_gym").RecSimGymEnv):
        raise ConfigError(f"{source} a {type(env).__name__}, where a RecSimGymEnv is needed.")
    if not isinstance(env.environment, import_recsim("simulator.environment").SingleUserEnvironment):
        raise ConfigError(f"{source} a simulator of several users. Use recsim's Environment, which has one.")
    return env


def _from_factory(settings: GoogleRecSimSettings) -> Any:
    """The factory gets our sizes and seed by name, or as Google's `env_config`, where it has such a parameter."""
    import_recsim("environments.interest_evolution")  # before the user's module does, to keep TensorFlow quiet
    factory = import_object(str(settings.factory), "env.factory")
    asked = {key: value for key in SIMULATOR_KEYS if (value := getattr(settings, key)) is not None}
    config = RecSimSettings().model_dump(include=set(SIMULATOR_KEYS)) | asked | {"seed": settings.seed}
    try:
        parameters = inspect.signature(factory).parameters
        needed = {name for name, parameter in parameters.items() if parameter.default is parameter.empty}
        wanted = needed | (asked.keys() & parameters.keys())
        ours = {name: value for name, value in (config | {"env_config": config}).items() if name in wanted}
        env = factory(**ours | settings.kwargs)
    except Exception as error:
        raise ConfigError(f"env.factory={settings.factory} failed. {describe(error)}") from error
    simulator = _checked(env, f"env.factory={settings.factory} returned").environment
    for key, value in asked.items():
        if (own := getattr(simulator, f"_{key}")) != value:
            raise ConfigError(
                f"env.{key}={value}, but the env of env.factory={settings.factory} has {own}. "
                f"Set env.{key}=None, or give the factory a parameter of that name."
            )
    return env


class Simulation(FourValueWrapper):
    """Puts all of the simulator's randomness under one seed, checks slates, and applies the time limit."""

    def __init__(self, settings: GoogleRecSimSettings, raw: Any = None) -> None:
        is_scenario = raw is None and settings.factory is None
        with PrivateGlobals(settings.seed):
            self._raw = google_scenario(settings) if is_scenario else raw or _from_factory(settings)
        super().__init__(RecSimObservationSpaceWrapper(RecSimResetWrapper(self._raw)))
        simulator, self._time_limit = self._raw.environment, settings.time_limit
        self.action_space = SlateSpace(simulator.num_candidates, simulator.slate_size)
        self.seed(settings.seed)
        if is_scenario:
            simulator._do_resample_documents()  # the first ones were drawn before the seed was set
        self._steps: int | None = None

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Fixed candidates, with `resample_documents=False`, stay those of the config's seed."""
        rng, simulator = np.random.default_rng(seed), self._raw.environment
        # RecSim offers no way to reseed its samplers, and would give both the same stream.
        for sampler in simulator.user_model._user_sampler, simulator._document_sampler:
            sampler._seed = draw_seed(rng)
        self._raw.reset_sampler()
        self._globals = PrivateGlobals(draw_seed(rng))  # clicks, transitions and noise come from np.random
        self.action_space.seed(draw_seed(rng))
        return [seed]

    def reset(self, *, seed: int | None = None, return_info: bool = False, options: Any = None) -> Any:  # type: ignore[override]
        if seed is not None:
            self.seed(seed)
        with self._globals:
            self._steps, obs = 0, self.env.reset()
        return (obs, {}) if return_info else obs

    def step(self, action: Any) -> Any:
        slate = np.asarray(action)
        check_slates(slate, self.action_space.num_candidates, self.action_space.shape)
        if self._steps is None:
            raise RuntimeError("No episode is in progress. Call reset() first.")
        with self._globals:
            obs, reward, terminated, _ = self.env.step(slate)
        self._steps += 1
        truncated = not terminated and self._steps == self._time_limit
        if done := bool(terminated or truncated):
            self._steps = None
        return obs, float(reward), done, {TRUNCATED: truncated}
