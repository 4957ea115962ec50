"""DI-engine's own algorithms and configs, under our supervisor."""

from ding_ext import envs  # noqa: F401
from ding_ext.core.imports import quiet

with quiet():
    import ding.policy  # noqa: F401
