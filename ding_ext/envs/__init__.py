"""The envs. Importing this package registers them in DI-engine's ENV_REGISTRY."""

import importlib
from typing import Any

from ding_ext.core.imports import quiet

with quiet():
    # dizoo registers `bitflip` too, and fails if the name is taken. Loading it first lets ours replace it,
    # whichever of the two a program imports first.
    import dizoo.bitflip.envs  # noqa: F401

from ding_ext.envs.base import Env
from ding_ext.envs.bitflip import BitFlipEnv
from ding_ext.envs.dm.adapter import DMEnv
from ding_ext.envs.dm.registered import BsuiteEnv, DMControlEnv, DMFactoryEnv
from ding_ext.envs.gymnasium.registered import GymnasiumEnv

__all__ = ["BitFlipEnv", "BsuiteEnv", "DMControlEnv", "DMEnv", "DMFactoryEnv", "Env", "GymnasiumEnv"]

# RecSim is a plug-in that builds on this package, and is found by name.
_RECSIM = importlib.import_module("ding_ext.recommenders.recsim")


def __getattr__(name: str) -> Any:
    """`make_recsim_env` and RecSim's wrappers, where RLlib's users look for them."""
    if name not in getattr(globals().get("_RECSIM"), "__all__", ()):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_RECSIM, name)
