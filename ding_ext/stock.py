"""For a DI-engine config's `import_names`: registers `random` and `explore_dqn` as DI-engine's policies."""

from ding_ext.di_engine import explore_dqn, random

__all__ = ["explore_dqn", "random"]
