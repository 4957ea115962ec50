"""What a policy gives in order to learn from a whole log at once, and to rank its catalogue."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ding_ext.core.protocols import Task
from ding_ext.policies.base import Policy, Weights
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.serving.ranker import Ranker
from ding_ext.recommenders.serving.recommender import Recommender

_NOT_FROM_A_LOG = "recommend needs a run that learned from a log, loaded with load_policy. Use act or compute_actions."


class CataloguePolicy(Policy):
    needs_updates = True
    recommender: Recommender | None = None

    @abstractmethod
    def ranker(self) -> Ranker: ...

    @abstractmethod
    def learn_from(self, log: Log) -> None:
        """From now on, `update` draws from the log."""

    @abstractmethod
    def widened(self, weights: Mapping[str, np.ndarray], earlier: Task) -> Weights:
        """The weights of a policy that knew fewer categories. A new one starts as the unseen one was."""

    def histories(self, log: Log) -> Callable[[np.ndarray], np.ndarray] | None:
        """From steps to what it remembers of their sessions before them. None for a policy without memory."""
        return None

    def recommend(self, user: Mapping[str, Any], k: int, candidates: Iterable[Any] | None = None) -> list[str]:
        """A session's first `k` ids, best first. `candidates` are ids or rows of item columns, else the catalogue."""
        if self.recommender is None:
            raise ValueError(_NOT_FROM_A_LOG)
        return self.recommender.recommend(user, k, candidates)
