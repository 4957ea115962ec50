"""How far a learned policy may leave the log's behaviour: as far as the evidence carries it, and else not at all.

This uses only the episodes that the run learns from, so the held-out ones still give an honest estimate.
"""

import functools

import numpy as np

from ding_ext.control_logs.log import ControlLog, Steps
from ding_ext.control_logs.rollouts import LogModel
from ding_ext.control_logs.support import MOST_UNFAMILIAR, MOST_UNTRIED, support
from ding_ext.policies.iql import IQLPolicy

_REACHES = 1.0, 2.0, 3.0, np.inf
_SHOWN, _CLEARLY = 2.0, 2.5  # standard errors: of a gain that counts as evidence, and of a loss in the model
_MORE_UNFAMILIAR = 0.03  # than the clone's steps, where a rough model finds many of those unfamiliar too


def settle_reach(policy: IQLPolicy, log: ControlLog, checks: Steps, seed: int) -> None:
    """`checks` are steps of the log that the critics did not learn from."""
    greedy, surprise = policy.for_evaluation(seed, noise=False), policy.td_errors(checks)

    def within(reach: float) -> IQLPolicy:
        policy.reach.deviations = np.array(reach)
        return greedy

    def is_shown(reach: float) -> bool:
        """Whether the steps went better where the log happened to act more like the policy."""
        found = support(policy, checks, within(reach).compute_actions(checks["obs"])[0])
        gains = found.likeness * (surprise - surprise.mean())
        return found.untried.any(1).mean() <= MOST_UNTRIED / 2 and _exceeds(gains, _SHOWN)

    if log.confounder or not (shown := list(filter(is_shown, _REACHES))):
        within(0.0)
        return
    model = LogModel(log, policy.task, seed)
    play = functools.cache(lambda reach: model.play(within(reach)))

    def loses(reach: float, to: float) -> bool:
        return _exceeds(play(to).returns - play(reach).returns, _CLEARLY)

    limit = max(MOST_UNFAMILIAR / 2, play(0.0).unfamiliar + _MORE_UNFAMILIAR)
    sound = [0.0, *(reach for reach in shown if play(reach).unfamiliar <= limit)]
    best = max(sound, key=lambda reach: play(reach).returns.mean())
    reach = max(reach for reach in sound if not loses(reach, to=best))
    # Where the critics lead over a cliff, the model may misplace its edge.
    within(min(reach, _REACHES[-2]) / 2 if loses(np.inf, to=0.0) else reach)


def _exceeds(values: np.ndarray, errors: float) -> bool:
    """Whether their mean is above 0 by so many standard errors."""
    return bool(len(values) > 10 and values.mean() > errors * values.std() / np.sqrt(len(values)))
