"""What a policy would have shown at each step of a log, and how much each logged step says about it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import leaf_spaces
from ding_ext.core.trees import take
from ding_ext.recommenders.logs.choices import Chooser
from ding_ext.recommenders.logs.log import Log

_NUMBERS_AT_A_TIME = 2**22
_FEW_STEPS, _FEW_REWARDS = 100, 10


class Answers(NamedTuple):
    """A policy's answers to a log's observations. All [S, K]."""

    slate: np.ndarray
    agrees: np.ndarray  # the chance that it puts the logged item in this slot
    preempted: np.ndarray  # the chance that it puts an item here that the log showed in an earlier slot


def answer(log: Log, choose: Chooser, seed: int, poll: Callable[[], None]) -> Answers:
    """Plays each session to the policy, which remembers the logged responses."""
    (steps, slots), places = log.slate.shape, np.arange(log.slates.num_candidates)
    answers = Answers(np.empty_like(log.slate), np.empty((steps, slots)), np.empty((steps, slots)))
    width = sum(getattr(leaf, "n", 0) or np.prod(leaf.shape) for _, leaf in leaf_spaces(log.schema.parts["item"].space))
    at_a_time, rng = max(int(_NUMBERS_AT_A_TIME // (len(places) * (width + slots))), 1), np.random.default_rng(seed)
    for begin in range(0, len(log.starts), at_a_time):
        at, memory = log.starts[begin : begin + at_a_time], None
        while len(at):
            poll()
            if choose.is_uniform:  # its chances are known without the noise of one draw
                offered = places < log.candidates[at, None]
                slate = (rng.random(offered.shape) - offered).argsort(1)[:, :slots]
                of_logged = np.ones((len(at), slots, slots)) / log.candidates[at, None, None]
            else:
                _, slate, chances, memory = choose(log.before(at), memory)
                if (slate >= log.candidates[at, None]).any():
                    raise ConfigError(
                        "This policy picks candidates that a step did not offer. The log's steps vary in their number "
                        "of candidates, so it needs a policy that obeys their action_mask, such as slateq."
                    )
                chances = slate[..., None] == places if chances is None else chances
                of_logged = np.take_along_axis(chances, log.slate[at, None], 2)  # [B, its slot, the logged slot]
            answers.slate[at], answers.agrees[at] = slate, of_logged.diagonal(0, 1, 2)
            answers.preempted[at] = np.tril(of_logged, -1).sum(2)
            goes_on = ~log.is_last[at]
            at, memory = at[goes_on] + 1, None if memory is None else take(memory, goes_on)
    return answers


def slot_weights(answers: Answers, propensity: np.ndarray, conditional: bool) -> np.ndarray:
    """[S, K], each with a mean of 1 where the log covers the policy.

    Given the earlier slots, an item that they took has no chance. There the logged item stands in for it.
    """
    return answers.agrees / propensity + (answers.preempted if conditional else 0)


def slate_weights(by_slot: np.ndarray) -> np.ndarray:
    """[S]: the product of the slots' weights to first order, the pseudo-inverse form (Swaminathan et al. 2017).

    Its variance grows with the sum over slots, where the product's grows with the number of slates. Unlike a weight
    on each slot's own reward, it sees that the items of a slate compete for the click.
    """
    return 1 + (by_slot - 1).sum(1)


def coverage_warnings(log: Log, answers: Answers, by_slot: np.ndarray | None) -> list[str]:
    matches = answers.agrees if log.propensity is None else answers.agrees / log.propensity
    effective = (matches.sum(0) ** 2 / np.maximum((matches**2).sum(0), 1e-300)).min()
    rewarded = np.count_nonzero(matches.any(1) & (log.reward != 0))
    # Without propensities, the mark is how often a random log would agree.
    share = (matches * log.candidates[:, None] if by_slot is None else by_slot).mean(0)
    hardly, warnings = "The log hardly covers this policy's choices", []
    if share.min() < (0.5 if by_slot is None else 0.8):
        warnings.append(f"{hardly}: it shows about {share.min():.0%} of them. The estimates extrapolate.")
    elif effective < _FEW_STEPS:
        warnings.append(f"{hardly}: it is worth {effective:.0f} steps of this policy's own.")
    elif rewarded < _FEW_REWARDS:
        warnings.append(f"{hardly}: {rewarded} of the steps that agree with it earned a reward.")
    if by_slot is not None and share.max() > 1.1 + 4 * by_slot.std(0).max() / np.sqrt(len(by_slot)):
        warnings.append(
            f"A slot's weights average {share.max():.2f}, and should average 1. Check propensities and data.propensity."
        )
    return warnings
