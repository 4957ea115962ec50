"""A log in memory: arrays with a row for each step, in the order of sessions and time."""

import dataclasses
import functools

import numpy as np

from ding_ext.core.protocols import Task
from ding_ext.core.spaces import ACTION_MASK, SlateSpace
from ding_ext.core.trees import Tree, take, tree_map
from ding_ext.recommenders.logs.fingerprints import Fingerprints
from ding_ext.recommenders.logs.schema import CLICK, Schema
from ding_ext.recommenders.observations import SHOWN


@dataclasses.dataclass(frozen=True)
class Log:
    """S steps, each a slate of K out of at most N candidates."""

    schema: Schema
    lengths: np.ndarray  # [sessions]: the steps of each
    time: np.ndarray | None  # [sessions]: when each began
    person: np.ndarray | None  # [sessions]: a number for the user of each
    user: Tree  # [S, ...]
    id_column: str
    ids: list[str]  # the catalogue, as the log spells it
    latest: np.ndarray  # [len(ids)]: each id's last row among `items`
    items: Tree  # [items, ...], where a step's candidates lie side by side
    item_id: np.ndarray  # [items]: an index into `ids`
    offers_catalogue: bool  # no candidates were logged, so every step offers all `ids`, which are the first `items`
    first_item: np.ndarray  # [S]
    candidates: np.ndarray  # [S]: how many
    slate: np.ndarray  # [S, K]: the candidates that were shown
    shown: np.ndarray  # [S, K]: their rows among `items`, with the features that they had at that step
    response: Tree  # [S, K, ...]
    slot_reward: np.ndarray  # [S, K]
    propensity: np.ndarray | None  # [S, K]
    is_conditional: bool  # whether a propensity is given the slots before it
    fingerprints: Fingerprints
    notes: tuple[str, ...]  # how the file was understood, where it left room for doubt
    weight: np.ndarray | None = None  # [S, K] float32: how much each shown item counts. The last is its whole slate's

    @functools.cached_property
    def reward(self) -> np.ndarray:
        """[S]."""
        return self.slot_reward.sum(1)

    @functools.cached_property
    def earned(self) -> np.ndarray:
        """[S, K] bool: a click, or a reward without one."""
        return (self.response[CLICK] != 0) | (self.slot_reward != 0)

    @functools.cached_property
    def is_exclusive(self) -> bool:
        """Whether the items of a slate compete for a single click."""
        return self.slate.shape[1] > 1 and bool(self.earned.sum(1).max() == 1)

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

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """So many steps, each as often as its weight says."""
        if self.weight is None:
            return rng.integers(len(self.reward), size=count)
        return self._weight_so_far.searchsorted(self._weight_so_far[-1] * rng.random(count))

    @functools.cached_property
    def _weight_so_far(self) -> np.ndarray:
        return np.asarray(self.weight)[:, -1].cumsum(dtype=np.float64)

    def goes_on(self, task: Task) -> np.ndarray:
        """[S] bool. A session that was cut at the simulator's time limit had a future. Any other end is the user's."""
        return ~self.is_last | (self.elapsed + 1 == task.time_limit)

    def of_sessions(self, chosen: np.ndarray) -> "Log":
        """chosen: [sessions] bool."""
        steps, parts = chosen[self.session], dict[str, Tree]()
        by_step = "user", "first_item", "candidates", "slate", "shown", "response", "slot_reward", "propensity"
        for rows, names in (steps, (*by_step, "weight")), (chosen, ("lengths", "time", "person")):
            parts |= {name: take(part, rows) for name in names if (part := getattr(self, name)) is not None}
        kept = dataclasses.replace(self, fingerprints=self.fingerprints.at(steps), **parts)
        vars(kept).update(slates=self.slates, is_ragged=self.is_ragged, is_exclusive=self.is_exclusive)  # of the whole
        return kept

    def before(self, steps: np.ndarray) -> Tree:
        """The observation that each step's slate answered."""
        obs, later = self._observation(steps, steps - 1), self.elapsed[steps] > 0
        return obs | {"response": tree_map(lambda leaf: (leaf.T * later).T, obs["response"])}

    def after(self, steps: np.ndarray) -> Tree:
        """The observation that followed. A log holds none after a session, so there only the response is new."""
        return self._observation(steps + ~self.is_last[steps], steps)

    def responses(self, steps: np.ndarray) -> tuple[Tree, ...]:
        """One for each slot, as an observation has them."""
        response = take(self.response, steps)
        return tuple(take(response, np.s_[:, slot]) for slot in range(self.slates.slate_size))

    def _observation(self, steps: np.ndarray, answered: np.ndarray) -> Tree:
        places, count = np.arange(self.slates.num_candidates)[:, None], self.candidates[steps]
        documents = take(self.items, self.first_item[steps] + np.minimum(places, count - 1))
        slots = range(self.slates.slate_size)
        obs = {
            "doc": {str(index): take(documents, index) for index in range(len(places))},
            "response": self.responses(answered),
            SHOWN: tuple(take(self.items, self.shown[answered, slot]) for slot in slots),
            "user": take(self.user, steps),
        }
        return obs | {ACTION_MASK: (places < count).T.astype(np.int8)} if self.is_ragged else obs
