"""RecSim (Ie et al. 2019): a built-in array simulator, and Google's own behind the same spaces."""

from ding_ext.recommenders.recsim.google import make_recsim_env
from ding_ext.recommenders.recsim.registered import GoogleRecSimEnv, RecSimEnv
from ding_ext.recommenders.recsim.wrappers import (
    MultiDiscreteToDiscreteActionWrapper,
    RecSimObservationSpaceWrapper,
    RecSimResetWrapper,
)

__all__ = [
    "GoogleRecSimEnv", "MultiDiscreteToDiscreteActionWrapper", "RecSimEnv", "RecSimObservationSpaceWrapper",
    "RecSimResetWrapper", "make_recsim_env",
]  # fmt: skip
