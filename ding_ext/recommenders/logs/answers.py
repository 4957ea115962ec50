"""What a policy would have shown at each step of a log."""

from collections.abc import Callable

import numpy as np
import torch

from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import leaf_spaces
from ding_ext.core.trees import take
from ding_ext.recommenders.base import CataloguePolicy
from ding_ext.recommenders.logs.choices import Chooser
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.record import Record
from ding_ext.recommenders.serving.ranker import Rows

ABSENT = -1  # in a slate, an item that the log does not have
_NUMBERS_AT_A_TIME = 2**22
Poll = Callable[[], None]


def from_candidates(log: Log, choose: Chooser, poll: Poll) -> np.ndarray:
    """[S, K]. Plays each session to the policy, which remembers the logged responses. One that explores draws once."""
    slates = np.empty_like(log.slate)
    width = sum(getattr(leaf, "n", 0) or np.prod(leaf.shape) for _, leaf in leaf_spaces(log.schema.parts["item"].space))
    at_a_time = max(int(_NUMBERS_AT_A_TIME // (log.slates.num_candidates * (min(width, 1000) + slates.shape[1]))), 1)
    for begin in range(0, len(log.starts), at_a_time):
        at, memory = log.starts[begin : begin + at_a_time], None
        while len(at):
            poll()
            _, slates[at], _, memory = choose(log.before(at), memory)
            goes_on = ~log.is_last[at]
            at, memory = at[goes_on] + 1, None if memory is None else take(memory, goes_on)
    if (slates >= log.candidates[:, None]).any():
        raise ConfigError(
            "This policy picks candidates that a step did not offer. The log's steps vary in their number "
            "of candidates, so it needs a policy that obeys their action_mask, such as slateq."
        )
    return slates


@torch.no_grad()
def from_catalogue(log: Log, policy: CataloguePolicy, catalogue: Record, poll: Poll) -> np.ndarray:
    """[S, K]: what `recommend` picks, as indices into the log's own catalogue. Like users are ranked once."""
    ranker, (steps, slots) = policy.ranker(), log.slate.shape
    if slots > len(catalogue.ids):
        raise ConfigError(f"The log has slates of {slots}, and the run's catalogue has {len(catalogue.ids)} items.")
    users, items = Rows.of(log.schema.parts["user"].space, log.user, steps), ranker.items(catalogue.items)
    histories = policy.histories(log) if log.lengths.max() > 1 else None
    distinct = like = np.arange(steps)
    if histories is None:
        distinct, like = _distinct(np.c_[np.zeros(steps), users.codes, users.numbers])
    chosen, at_a_time = np.empty((len(distinct), slots), np.int64), max(_NUMBERS_AT_A_TIME // 4 // len(items[0]), 16)
    for begin in range(0, len(distinct), at_a_time):
        poll()
        at = distinct[begin : begin + at_a_time]
        history = None if histories is None else torch.from_numpy(histories(at))
        chosen[begin : begin + at_a_time] = ranker.choose(ranker.users(users.at(at), history), items, slots)
    places = {item: place for place, item in enumerate(log.ids)}
    return np.array([places.get(item, ABSENT) for item in catalogue.ids])[chosen[like]]


def at_random(log: Log, rng: np.random.Generator) -> np.ndarray:
    """[S, K]: distinct candidates, each as likely as any other."""
    slates = np.empty_like(log.slate)
    for slot in range(slates.shape[1]):
        slates[:, slot] = rng.integers(log.candidates - slot)
        for taken in np.sort(slates[:, :slot], 1).T:  # counts among those that are left
            slates[:, slot] += slates[:, slot] >= taken
    return slates


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One index for each distinct row, and each row's place among those."""
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]
