"""A run builds an env many times, and takes the copies to be alike and independent. These check that they are."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from ding_ext.core.errors import ConfigError, describe
from ding_ext.envs.gymnasium.loading import layers

_WHY = "A run builds the env several times: to read its spaces, for each env that trains, and for evaluation."


class Copies:
    """Counts those of one env."""

    def __init__(self) -> None:
        self.built = 0
        self._in_use: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if not self.built or _WHY in str(error):
                raise
            raise ConfigError(
                f"The env started once, but copy {self.built + 1} of it failed. {describe(error)} {_WHY} "
                "Give each copy a port, a file or a licence of its own."
            ) from error
        self.built += 1

    def check_new(self, env: Any) -> None:
        simulator = getattr(env, "unwrapped", env)
        if self._in_use.get(id(simulator)) is simulator:
            raise ConfigError(f"The env's factory gave the same object twice. {_WHY} Make a new one on each call.")
        self._in_use[id(simulator)] = simulator


def check_no_statistics(env: Any) -> None:
    """Each copy would keep its own, so evaluation and an export would see other values than training did."""
    inner = [layer for each in getattr(getattr(env, "unwrapped", None), "envs", ()) for layer in layers(each)]
    for layer in *layers(env), *inner:
        for statistics, ours in ("obs_rms", "normalize_observations"), ("return_rms", "normalize_rewards"):
            if statistics in getattr(layer, "__dict__", ()) and getattr(layer, "_update_running_mean", True):
                raise ConfigError(
                    f"{type(layer).__name__} keeps running statistics in the env, which the policy cannot take along. "
                    f"Remove it. policy.{ours}=True does the same inside the policy, and `auto` needs neither."
                )
