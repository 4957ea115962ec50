"""SlateQ, its slate optimisation, and its reading of RecSim-style observations."""

from ding_ext.recommenders.slateq.policy import SlateQPolicy

__all__ = ["SlateQPolicy"]
