"""A recommender for large catalogues, which learns embeddings of users and items from a log."""

from ding_ext.recommenders.two_tower.policy import TwoTowerPolicy

__all__ = ["TwoTowerPolicy"]
