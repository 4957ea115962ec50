"""The bridge to DI-engine's own pipelines. Importing it registers `random` and `explore_dqn` as their policies."""

from ding_ext.core.imports import quiet

with quiet():
    import ding.policy  # noqa: F401

from ding_ext import envs  # noqa: F401
from ding_ext.stock.explore_dqn import ExploreDQNPolicy
from ding_ext.stock.random import StockRandomPolicy

__all__ = ["ExploreDQNPolicy", "StockRandomPolicy"]
