"""The envs. Importing this package registers them in DI-engine's ENV_REGISTRY."""

from ding_ext.core.imports import quiet

with quiet():
    # dizoo registers `bitflip` too, and fails if the name is taken. Loading it first lets ours replace it,
    # whichever of the two a program imports first.
    import dizoo.bitflip.envs  # noqa: F401

from ding_ext.envs.base import Env
from ding_ext.envs.bitflip import BitFlipEnv
from ding_ext.envs.dm.adapter import DMEnv
from ding_ext.envs.dm.registered import BsuiteEnv, DMControlEnv, DMFactoryEnv
from ding_ext.envs.gymnasium import GymnasiumEnv
from ding_ext.envs.recsim.google import make_recsim_env
from ding_ext.envs.recsim.registered import GoogleRecSimEnv, RecSimEnv
from ding_ext.envs.recsim.wrappers import (
    MultiDiscreteToDiscreteActionWrapper,
    RecSimObservationSpaceWrapper,
    RecSimResetWrapper,
)

__all__ = [
    "BitFlipEnv", "BsuiteEnv", "DMControlEnv", "DMEnv", "DMFactoryEnv", "Env", "GoogleRecSimEnv", "GymnasiumEnv",
    "MultiDiscreteToDiscreteActionWrapper", "RecSimEnv", "RecSimObservationSpaceWrapper", "RecSimResetWrapper",
    "make_recsim_env",
]  # fmt: skip
