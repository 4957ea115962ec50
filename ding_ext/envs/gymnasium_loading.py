"""From `env.env_id` and `env.wrappers` to a Gymnasium env."""

import contextlib
import importlib.util
import inspect
import io
from collections.abc import Sequence
from typing import Any

import gymnasium

from ding_ext.core.errors import ConfigError, describe, suggest
from ding_ext.core.imports import import_module, import_object, quiet
from ding_ext.core.settings import Settings

# These register their envs only when they are imported.
_PLUGINS = "minigrid", "popgym", "gymnasium_robotics", "ale_py", "highway_env"


class WrapperSettings(Settings):
    path: str  # module:Class, called with the env
    kwargs: dict[str, Any] = {}  # its other arguments


def load_env(env_id: str, kwargs: dict[str, Any], time_limit: int | None, filmed: bool) -> gymnasium.Env:
    picture = {"render_mode": "rgb_array"} if filmed else {}
    try:
        with quiet():
            if is_registered(env_id) or ":" not in env_id:
                return gymnasium.make(
                    env_id.rpartition(":")[2], time_limit, disable_env_checker=True, **kwargs | picture
                )
            factory = import_object(env_id, "env.env_id")
            takes_mode = "render_mode" in inspect.signature(factory).parameters
            env = factory(**kwargs | (picture if takes_mode else {}))
    except gymnasium.error.UnregisteredEnv:
        raise ConfigError(
            f"env.env_id={env_id} is not registered. {suggest(env_id, gymnasium.registry)} A package that registers it "
            "goes in env.import_names. For the robots and mazes, run in the ding_ext checkout: "
            'pip install ".[robotics]"'
        ) from None
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise ConfigError(f"env.env_id={env_id} cannot be made. {describe(error)}") from error
    if not isinstance(env, gymnasium.Env):
        raise ConfigError(f"env.env_id={env_id} gave a {type(env).__name__}, which is no gymnasium.Env.")
    if filmed:
        env.unwrapped.render_mode = "rgb_array"
    return env if time_limit is None else gymnasium.wrappers.TimeLimit(env, time_limit)


def wrapped(env: gymnasium.Env, wrappers: Sequence[WrapperSettings]) -> gymnasium.Env:
    for wrapper in wrappers:
        wrap = import_object(wrapper.path, "env.wrappers")
        try:
            with quiet():
                env = wrap(env, **wrapper.kwargs)
        except Exception as error:
            raise ConfigError(f"env.wrappers: {wrapper.path} failed. {describe(error)}") from error
        if not isinstance(env, gymnasium.Env):
            raise ConfigError(f"env.wrappers: {wrapper.path} gave a {type(env).__name__}, which is no gymnasium.Env.")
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
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def _in_registry(name: str) -> bool:
    return name in gymnasium.registry or any(known.startswith(f"{name}-v") for known in gymnasium.registry)
