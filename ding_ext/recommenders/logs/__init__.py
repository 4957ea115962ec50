"""Logs of a recommender: writing them, learning from them, and estimating a policy's value from them."""

from ding_ext.recommenders.logs.envs import LogSpaces

__all__ = ["LogSpaces"]
