"""From `env.env_id` and `env.wrappers` to a Gymnasium env or vector env."""

import contextlib
import copy
import importlib.util
import inspect
import io
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper
from pydantic import field_validator

from ding_ext.core.errors import ConfigError, describe, suggest
from ding_ext.core.imports import import_module, import_object, quiet
from ding_ext.core.settings import Count, Settings
from ding_ext.envs.base import EnvSettings, OfOneTask, TaskName
from ding_ext.envs.generators import reseed_generators
from ding_ext.settings.run import ForDIEngine, SameProblem

# These register their envs only when they are imported.
_PLUGINS = "minigrid", "popgym", "gymnasium_robotics", "ale_py", "highway_env"
# How the names of such kwargs start. Not `width` and `height`, which may be those of a board.
_OF_RENDERING = "render_", "camera_", "default_camera_config", "visual_options", "max_geom"


class WrapperSettings(Settings):
    path: str  # module:Class, called with the env
    kwargs: dict[str, Any] = {}  # its other arguments


class GymnasiumSettings(EnvSettings):
    env_id: TaskName[str]  # a registered id or module:Id; or module:Class or module:function
    kwargs: OfOneTask[dict[str, Any]] = {}  # for the env's constructor
    wrappers: OfOneTask[tuple[WrapperSettings, ...]] = ()  # each module:Class or {path, kwargs}, innermost first
    max_episode_steps: OfOneTask[Count | None] = None  # None keeps the registered time limit
    terminate_on_goal: SameProblem[bool] = False  # says that a goal env without compute_terminated ends at its goal
    info_mask: ForDIEngine[bool] = False  # moves the action mask into the observation. True for our learners

    @field_validator("wrappers", mode="before")
    @classmethod
    def _a_name_will_do(cls, wrappers: Any) -> Any:
        listed = wrappers if isinstance(wrappers, list | tuple) else [wrappers]
        return [{"path": wrapper} if isinstance(wrapper, str) else wrapper for wrapper in listed]


def load_env(settings: GymnasiumSettings, for_video: bool = False) -> gymnasium.Env:
    settings = copy.deepcopy(settings)  # a video builds the env again
    env_id, limit = settings.env_id, settings.max_episode_steps
    picture = {"render_mode": "rgb_array"} if for_video else {}
    with _naming_errors(env_id):
        if is_registered(env_id) or ":" not in env_id:
            name = env_id.rpartition(":")[2]
            return _wrapped(
                gymnasium.make(name, limit, disable_env_checker=True, **settings.kwargs | picture), settings
            )
        factory = import_object(env_id, "env.env_id")
        env = factory(**settings.kwargs | (picture if _takes(factory, "render_mode") else {}))
    if not isinstance(env, gymnasium.Env):
        hint = " A function that makes one needs the parameter num_envs." if isinstance(env, VectorEnv) else ""
        raise ConfigError(f"env.env_id={env_id} gave a {type(env).__name__}, which is no gymnasium.Env.{hint}")
    if for_video:
        env.unwrapped.render_mode = "rgb_array"
    return _wrapped(env if limit is None else gymnasium.wrappers.TimeLimit(env, limit), settings)


def load_vector_env(settings: GymnasiumSettings, num_envs: int) -> VectorEnv:
    env_id, kwargs = settings.env_id, settings.kwargs
    if settings.max_episode_steps is not None:
        kwargs = kwargs | {"max_episode_steps": settings.max_episode_steps}
    with _naming_errors(env_id):
        if is_registered(env_id):
            env = gymnasium.make_vec(env_id.rpartition(":")[2], num_envs, "vector_entry_point", **kwargs)
        else:
            env = import_object(env_id, "env.env_id")(num_envs=num_envs, **kwargs)
    if not isinstance(env, VectorEnv) or env.num_envs != num_envs:
        raise ConfigError(f"env.env_id={env_id} takes num_envs, so it must give a VectorEnv of that many envs.")
    return _wrapped(env, settings)


def forms(settings: GymnasiumSettings) -> tuple[bool, bool]:
    """Whether the env can be made singly, and whether vectorised."""
    env_id = settings.env_id
    if not is_registered(env_id):
        vectorised = ":" in env_id and _takes(import_object(env_id, "env.env_id"), "num_envs")
        return not vectorised, vectorised
    spec = gymnasium.registry.get(env_id.rpartition(":")[2])  # None for an id without its version
    if spec is None or spec.vector_entry_point is None:
        return True, False
    if spec.entry_point is None:
        return False, True
    maker = spec.vector_entry_point if callable(spec.vector_entry_point) else load_env_creator(spec.vector_entry_point)
    keys = [*settings.kwargs, *(["max_episode_steps"] if settings.max_episode_steps else [])]
    return True, not (settings.wrappers or spec.additional_wrappers) and all(_takes(maker, key) for key in keys)


def reward_threshold(env: Any, settings: GymnasiumSettings) -> float | None:
    """It is in the units of the env as it was registered, so it holds only for that."""
    altered = settings.wrappers or settings.max_episode_steps
    altered = altered or any(not name.startswith(_OF_RENDERING) for name in settings.kwargs)
    return None if altered or env.spec is None or not is_registered(settings.env_id) else env.spec.reward_threshold


def _takes(function: Any, parameter: str) -> bool:
    try:
        return parameter in inspect.signature(function).parameters
    except (TypeError, ValueError):  # calling it will say what is wrong
        return False


@contextlib.contextmanager
def _naming_errors(env_id: str) -> Iterator[None]:
    try:
        with quiet():
            yield
    except gymnasium.error.UnregisteredEnv:
        raise ConfigError(
            f"env.env_id={env_id} is not registered. {suggest(env_id, gymnasium.registry)} A package that registers it "
            "goes in env.import_names. For the robots and mazes, run in the ding_ext checkout: "
            'pip install ".[robotics]"'
        ) from None
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise ConfigError(f"env.env_id={env_id} cannot be made. {describe(error)}") from error


def _wrapped(env: Any, settings: GymnasiumSettings) -> Any:
    kind = VectorEnv if isinstance(env, VectorEnv) else gymnasium.Env
    for wrapper in settings.wrappers:
        wrap = import_object(wrapper.path, "env.wrappers")
        try:
            with quiet():
                env = wrap(env, **wrapper.kwargs)
        except Exception as error:
            raise ConfigError(f"env.wrappers: {wrapper.path} failed. {describe(error)}") from error
        if not isinstance(env, kind):
            name = kind.__name__
            raise ConfigError(
                f"env.wrappers: {wrapper.path} gave a {type(env).__name__}, which is no gymnasium.{name}."
            )
    return env


def is_registered(env_id: str) -> bool:
    """Imports the module of a `module:Id`, or else whichever installed package has the id."""
    module, _, name = env_id.rpartition(":")
    if module:  # a class of the user's may be called Pendulum too
        has_attribute = hasattr(import_module(module, "env.env_id"), name)
        return name in gymnasium.registry if has_attribute else _in_registry(name)
    candidates = [plugin for plugin in _PLUGINS if importlib.util.find_spec(plugin)]
    while not _in_registry(name):
        if not candidates:
            return False
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):  # their banners
            import_module(candidates.pop(0), "env.env_id")
    return True


def layers(env: gymnasium.Env) -> list[gymnasium.Env]:
    """The wrappers, outermost first, and then the env itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper | VectorWrapper) else [env]


def reseed(env: Any, seed: int) -> None:
    """`reset(seed=...)` reaches only `np_random`, and only if the env passes it on."""
    with contextlib.suppress(AttributeError):  # a vector env that only gathers others has no generator
        env.unwrapped.np_random = np.random.default_rng(seed)
    reseed_generators(layers(env), np.random.default_rng([seed, 1]))


def time_limit(env: Any) -> int | None:
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]
    if gathered_have(env, "_max_episode_steps"):
        limits.append(max(env.unwrapped.get_attr("_max_episode_steps")))
    return min(limits, default=getattr(env.spec, "max_episode_steps", None) if isinstance(env, VectorEnv) else None)


def inner_envs(env: Any) -> list[gymnasium.Env]:
    """Those that a vector env gathers in this process, as a SyncVectorEnv does."""
    gathered = getattr(env.unwrapped, "envs", ()) if isinstance(env, VectorEnv) else ()
    return [each for each in gathered if isinstance(each, gymnasium.Env)]


def gathered_have(env: Any, name: str) -> bool:
    """Whether it is a vector env of single ones, in whatever process, which all have that attribute."""
    is_gathering = isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
    return is_gathering and all(env.unwrapped.call("has_wrapper_attr", name))


def _in_registry(name: str) -> bool:
    return name in gymnasium.registry or any(known.startswith(f"{name}-v") for known in gymnasium.registry)
