"""A run builds an env many times, and takes the copies to be alike and independent. These check that they are."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from ding_ext.core.errors import ConfigError, describe
from ding_ext.envs.gymnasium.loading import gathered_have, inner_envs, layers

_WHY = "A run builds the env several times: to read its spaces, for each env that trains, and for evaluation."
_STATISTICS = (
    ("obs_rms", "NormalizeObservation", "normalize_observations"),
    ("return_rms", "NormalizeReward", "normalize_rewards"),
)
_UPDATES = "_update_running_mean"


class Copies:
    """Counts those of one env."""

    def __init__(self) -> None:
        self.built = 0
        self._in_use: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned process goes on with the count, and has none of these objects."""
        return Copies, (), {"built": self.built}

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
        for each in env, *inner_envs(env):
            simulator = each.unwrapped
            if self._in_use.get(id(simulator)) is simulator:
                raise ConfigError(f"The env's factory gave the same object twice. {_WHY} Make a new one on each call.")
            self._in_use[id(simulator)] = simulator


def check_no_statistics(env: Any) -> None:
    """Each copy would keep its own, so evaluation and an export would see other values than training did."""
    for statistics, wrapper, ours in _STATISTICS:
        updating = [vars(layer).get(_UPDATES, True) for layer in layers(env) if statistics in vars(layer)]
        if gathered_have(env, statistics):
            updating += env.unwrapped.get_attr(_UPDATES) if gathered_have(env, _UPDATES) else [True]
        if any(updating):
            raise ConfigError(
                f"{wrapper}, or a wrapper like it, keeps running statistics in the env, which the policy cannot take "
                f"along. Remove it. policy.{ours}=True does the same inside the policy, and `auto` needs neither."
            )
