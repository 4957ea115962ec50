"""A log in memory: arrays with a row for each step, in the order of sessions and time."""

import dataclasses
import functools

import numpy as np

from ding_ext.core.spaces import ACTION_MASK, SlateSpace
from ding_ext.core.trees import Tree, take, tree_map
from ding_ext.recommenders.logs.schema import Schema
from ding_ext.recommenders.slateq.features import SHOWN


@dataclasses.dataclass(frozen=True)
class Log:
    """S steps, each a slate of K out of at most N candidates."""

    schema: Schema
    lengths: np.ndarray  # [sessions]: the steps of each
    user: Tree  # [S, ...]
    items: Tree  # [items, ...], where a step's candidates lie side by side
    first_item: np.ndarray  # [S]
    candidates: np.ndarray  # [S]: how many
    slate: np.ndarray  # [S, K]: the candidates that were shown
    response: Tree  # [S, K, ...]
    reward: np.ndarray  # [S]
    propensity: np.ndarray | None  # [S, K]
    is_conditional: bool  # whether a propensity is given the slots before it
    notes: tuple[str, ...]  # what this log lacks, and what that costs

    @functools.cached_property
    def slates(self) -> SlateSpace:
        return SlateSpace(int(self.candidates.max()), self.slate.shape[1])

    @functools.cached_property
    def is_ragged(self) -> bool:
        return bool(self.candidates.min() < self.candidates.max())

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """[sessions]: the first step of each."""
        return np.cumsum(self.lengths) - self.lengths

    @functools.cached_property
    def session(self) -> np.ndarray:
        """[S]."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @functools.cached_property
    def elapsed(self) -> np.ndarray:
        """[S]: the steps before each in its session."""
        return np.arange(len(self.session)) - self.starts[self.session]

    @functools.cached_property
    def is_last(self) -> np.ndarray:
        """[S]."""
        return self.elapsed == self.lengths[self.session] - 1

    def of_sessions(self, chosen: np.ndarray) -> "Log":
        """chosen: [sessions] bool."""
        by_step = "user", "first_item", "candidates", "slate", "response", "reward", "propensity"
        parts = {
            name: take(part, chosen[self.session]) for name in by_step if (part := getattr(self, name)) is not None
        }
        kept = dataclasses.replace(self, lengths=self.lengths[chosen], **parts)
        vars(kept).update(slates=self.slates, is_ragged=self.is_ragged)  # the spaces stay those of the whole log
        return kept

    def before(self, steps: np.ndarray) -> Tree:
        """The observation that each step's slate answered."""
        obs, later = self._observation(steps, steps - 1), self.elapsed[steps] > 0
        return obs | {"response": tree_map(lambda leaf: (leaf.T * later).T, obs["response"])}

    def after(self, steps: np.ndarray) -> Tree:
        """The observation that followed. A log holds none after a session, so there only the response is new."""
        return self._observation(steps + ~self.is_last[steps], steps)

    def _observation(self, steps: np.ndarray, answered: np.ndarray) -> Tree:
        places, count = np.arange(self.slates.num_candidates)[:, None], self.candidates[steps]
        documents = take(self.items, self.first_item[steps] + np.minimum(places, count - 1))
        response, slots = take(self.response, answered), range(self.slates.slate_size)
        obs = {
            "doc": {str(index): take(documents, index) for index in range(len(places))},
            "response": tuple(take(response, np.s_[:, slot]) for slot in slots),
            SHOWN: tuple(take(self.items, self.first_item[answered] + self.slate[answered, slot]) for slot in slots),
            "user": take(self.user, steps),
        }
        return obs | {ACTION_MASK: (places < count).T.astype(np.int8)} if self.is_ragged else obs
